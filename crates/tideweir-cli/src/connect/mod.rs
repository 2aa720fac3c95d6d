//! The flags of commands that connect to a Thrift server.

mod destination;
mod sasl;
mod tls;

use std::time::Duration;

use anyhow::anyhow;
use clap::builder::{PossibleValue, TypedValueParser};
use tideweir::client::{CallOptions, ErrorKind, Options};
use tideweir::codec::Headers;
use tideweir_thrift::{Client, ClientBuilder, ClientError, Protocol, Transport};

pub use self::destination::Destination;
use self::sasl::SaslArgs;
use self::tls::TlsArgs;
use crate::terminal::{misuse, one_of, printable};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectArgs {
    /// How the server delimits messages [default: framed; sasl with a login, http with a URL or --path]
    #[arg(short, long, value_parser = transports(), ignore_case = true)]
    transport: Option<Transport>,

    /// The path to post to, on the http transport [default: the URL's, or /]
    #[arg(long)]
    path: Option<String>,

    /// How the server encodes values
    #[arg(short, long, default_value_t, value_parser = protocols())]
    pub protocol: Protocol,

    /// The service's label on a server that multiplexes several
    #[arg(long, value_name = "LABEL", visible_alias = "multiplex")]
    pub service: Option<String>,

    /// Send a header with every call, on a transport that has them (repeatable)
    #[arg(short = 'H', long = "header", value_name = "NAME:VALUE", value_parser = header)]
    headers: Vec<(String, String)>,

    /// How long a call may take
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = timeout)]
    pub timeout: Duration,

    /// Compress calls, on the header transport
    #[arg(long)]
    zlib: bool,

    /// The size of the largest reply, in MiB
    #[arg(long, default_value_t = 100, value_name = "MIB", value_parser = clap::value_parser!(u16).range(1..=1023))]
    max_reply: u16,

    #[command(flatten)]
    sasl: SaslArgs,

    #[command(flatten)]
    tls: TlsArgs,
}

impl ConnectArgs {
    /// A client's settings, with those of the destination if there is only one. It may ask for a password.
    pub fn builder(&self, destination: Option<&Destination>) -> anyhow::Result<ClientBuilder> {
        let url = destination.and_then(|destination| destination.url.clone());
        let transport = self.transport(destination);
        let is_http = transport == Transport::Http;
        for (given, flag, works, needs) in [
            (!self.headers.is_empty(), "--header", transport.has_headers(), "header, ttheader or http"),
            (url.is_some(), "a URL", is_http, "http"),
            (self.path.is_some(), "--path", is_http, "http"),
            (self.sasl.is_kerberos(), "--kerberos", transport == Transport::Sasl, "sasl"),
            (self.zlib, "--zlib", transport == Transport::Header, "header"),
            (self.sasl.is_given(), "a login", transport == Transport::Sasl || is_http, "sasl or http"),
        ] {
            if given && !works {
                return Err(misuse(format!("{flag} needs --transport {needs}, not {transport}")));
            }
        }
        let mut builder = Client::builder()
            .transport(transport)
            .protocol(self.protocol)
            .zlib(self.zlib)
            .max_message_size(usize::from(self.max_reply) << 20)
            .options(|options| options.timeout(self.timeout).connect_timeout(self.timeout));
        if let Some(label) = &self.service {
            builder = builder.service(label);
        }
        if let Some(tls) = self.tls.build()? {
            builder = builder.options(|options| options.tls(tls));
        }
        if let Some(url) = url {
            builder = builder.http(|http| http.url(url));
        }
        if let Some(path) = &self.path {
            builder = builder.http(|http| http.path(path));
        }
        if is_http && let Some((user, password)) = self.sasl.credentials()? {
            builder = builder.http(|http| http.basic_auth(user, &password));
        } else if let Some(sasl) = self.sasl.login()? {
            builder = builder.sasl(sasl);
        }
        Ok(builder)
    }

    /// The one that was named, or else the one that the other flags imply.
    pub fn transport(&self, destination: Option<&Destination>) -> Transport {
        match self.transport {
            Some(transport) => transport,
            None if destination.is_some_and(|it| it.url.is_some()) || self.path.is_some() => Transport::Http,
            None if self.sasl.is_given() => Transport::Sasl,
            None => Transport::Framed,
        }
    }

    /// The settings that apply to a plain connection.
    pub fn options(&self) -> anyhow::Result<Options> {
        Ok(self.tls.build()?.into_iter().fold(Options::new(), Options::tls))
    }

    /// The settings that apply to HTTP that carries no Thrift. It may ask for a password.
    pub fn http_builder(&self) -> anyhow::Result<tideweir_http::ClientBuilder> {
        let options = self.options()?;
        let builder = tideweir_http::Client::builder().options(|_| options);
        let builder = builder.max_message_size(usize::from(self.max_reply) << 20);
        Ok(self.sasl.credentials()?.into_iter().fold(builder, |it, (user, password)| it.basic_auth(user, &password)))
    }

    /// The headers of every call.
    pub fn headers(&self) -> Headers {
        self.headers.iter().cloned().collect()
    }

    /// What goes with every call.
    pub fn call_options(&self) -> CallOptions {
        CallOptions::new().headers(self.headers())
    }
}

/// A failure that ends a command. It is misuse if the flags are to blame.
pub fn failure(error: ClientError) -> anyhow::Error {
    match &error {
        ClientError::Call(cause) if cause.kind() == ErrorKind::Invalid => misuse(explain(&error)),
        _ => anyhow!(explain(&error)),
    }
}

/// A failure as one line that is safe to print, with the library's settings called by their flags.
pub fn explain(error: &ClientError) -> String {
    let mut text = with_flags(&printable(error));
    if matches!(error, ClientError::UnknownMethod(_)) {
        text += "; the server may be older than the IDL, or --service may be missing or wrong";
    }
    text
}

/// The library's text, with its settings called by their flags.
pub fn with_flags(text: &str) -> String {
    let mut text = text.replace("connect_timeout", "--timeout").replace("max_message_size", "--max-reply");
    if text.contains("bytes is over the limit of") && text.starts_with("bad reply") {
        text += "; raise --max-reply";
    }
    for setting in ["transport", "protocol", "tls"] {
        text = text.replace(&format!("`{setting}`"), &format!("--{setting}"));
    }
    text
}

pub fn transports() -> impl TypedValueParser<Value = Transport> {
    let names = [
        PossibleValue::new("framed").help("Most servers"),
        PossibleValue::new("buffered").alias("unframed").help("No frames: Hive's metastore, Impala, HBase"),
        PossibleValue::new("header").help("Apache's THeader"),
        PossibleValue::new("ttheader").help("Kitex and Volo"),
        PossibleValue::new("sasl").help("HiveServer2, and anything behind Kerberos"),
        PossibleValue::new("http").help("A POST for each call; ADDR may be a URL"),
    ];
    one_of(names)
}

pub fn protocols() -> impl TypedValueParser<Value = Protocol> {
    one_of(["binary", "compact", "json"])
}

fn timeout(text: &str) -> anyhow::Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    anyhow::ensure!(!timeout.is_zero(), "every call would time out; to wait long, write a time such as 24h");
    Ok(timeout)
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once([':', '=']) {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), value.trim().into())),
        _ => Err("write NAME:VALUE"),
    }
}
