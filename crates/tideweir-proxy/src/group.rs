//! A group of backends that stand in for each other, and the library's client for it.

use std::error::Error;
use std::panic::resume_unwind;
use std::path::Path;
use std::thread;
use std::time::Duration;

use tideweir::client::{self, Backends, Client, Options, Tunnel, etcd};
use tideweir::net::tls::ClientTls;
use tideweir_thrift::{ClientBuilder, ClientCodec, Protocol, Transport, Url};
use tokio::runtime::Builder;
use toml::Spanned;

use crate::answered::Answered;
use crate::config::{BackendTls, GroupConfig, Time};
use crate::descriptors;
use crate::methods::Patterns;
use crate::mistake::Mistake;
use crate::protocols::Protocols;

pub struct Group {
    pub client: Client<ClientCodec>,
    /// For the codecs of translated connections, and for their options, which leave TLS to the tunnel.
    pub builder: ClientBuilder,
    pub plain_options: Options,
    pub transport: Option<Transport>,
    pub protocol: Option<Protocol>,
    pub idempotent: Patterns,
    /// How long a shared call may take.
    pub timeout: Duration,
    pub protocols: Protocols,
    pub answered: Answered,
    certificates: Vec<ClientTls>,
    written: (GroupConfig, bool),
}

impl Group {
    pub fn new(
        name: &Spanned<String>,
        config: GroupConfig,
        plain_options: Options,
        max_message_size: usize,
        share: bool,
        folder: &Path,
    ) -> Result<Self, Mistake> {
        check_mode(&config, share)?;
        let tls = config.tls.as_ref().map(|tls| client_tls(tls, folder)).transpose()?;
        let etcd_tls = config.etcd_tls.as_ref().map(|tls| client_tls(tls, folder)).transpose()?;
        let (backends, url) = backends(name, &config, etcd_tls.clone(), folder)?;

        let written = config.transport.as_ref().map(|transport| transport.get_ref().0);
        let transport = url.as_ref().map(|_| Transport::Http).or(written);
        if let Some(place) = config.transport.as_ref().filter(|_| written != transport) {
            return Err(Mistake::at(place, "the address is a URL, so the transport must be http"));
        }
        if let Some(place) = config.http_path.as_ref().filter(|_| transport != Some(Transport::Http)) {
            return Err(Mistake::at(place, "`http_path` needs transport = \"http\""));
        }
        // A cookie that one client is given must not go out with another's calls.
        let mut builder = tideweir_thrift::Client::builder().max_message_size(max_message_size).http(|http| {
            let http = url.into_iter().fold(http.cookies(false), |http, url| http.url(url));
            config.http_path.iter().fold(http, |http, path| http.path(path.get_ref()))
        });
        let limits = limits(&config, share)?;
        builder = builder.transport(transport.unwrap_or_default());
        builder = builder.options(|_| tls.clone().into_iter().fold(limits(plain_options.clone()), Options::tls));

        Ok(Self {
            client: builder.build(backends).map_err(|error| Mistake::at(name, error))?.engine().clone(),
            builder,
            plain_options,
            transport,
            protocol: config.protocol.map(|protocol| protocol.0),
            idempotent: config.idempotent.as_ref().map(Patterns::new).transpose()?.unwrap_or_default(),
            timeout: Time::positive(&config.timeout)?.unwrap_or(Duration::from_secs(30)),
            protocols: Protocols::default(),
            answered: Answered::new(),
            certificates: tls.into_iter().chain(etcd_tls).collect(),
            written: (config, share),
        })
    }

    /// Opens a stream to one of the backends, for one client alone.
    pub async fn tunnel(&self) -> Result<Tunnel, client::Error> {
        loop {
            match self.client.tunnel().await {
                Err(error) if descriptors::ran_out(&error) => descriptors::wait().await,
                outcome => return outcome,
            }
        }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.written == other.written
    }

    pub fn reload_certificates(&self) {
        for error in self.certificates.iter().filter_map(|tls| tls.reload().err()) {
            tracing::error!("keeping the old certificates for backends: {error}");
        }
    }
}

/// A setting that would do nothing is an error.
fn check_mode(config: &GroupConfig, share: bool) -> Result<(), Mistake> {
    fn needs_share<T>(setting: &Option<Spanned<T>>, name: &str) -> Result<(), Mistake> {
        let problem = || format!("`{name}` needs share = true: otherwise the proxy does not manage single calls");
        setting.as_ref().map_or(Ok(()), |place| Err(Mistake::at(place, problem())))
    }
    // Passing over this would leave the way to etcd in the clear.
    if let Some(place) = config.etcd_tls.as_ref().filter(|_| config.etcd.is_none()) {
        return Err(Mistake::at(place, "`etcd_tls` needs the `etcd` key"));
    }
    if !share {
        needs_share(&config.max_in_flight, "max_in_flight")?;
        needs_share(&config.max_wait, "max_wait")?;
        needs_share(&config.timeout, "timeout")?;
        needs_share(&config.retries, "retries")?;
        needs_share(&config.idempotent, "idempotent")?;
        return needs_share(&config.hedge, "hedge");
    }
    if let Some(place) = config.transport.as_ref().filter(|transport| transport.get_ref().0 == Transport::Sasl) {
        return Err(Mistake::at(place, "SASL ties a login to its connection, so such a backend cannot be shared"));
    }
    match config.hedge.as_ref().filter(|hedge| *hedge.get_ref() && config.idempotent.is_none()) {
        Some(place) => Err(Mistake::at(place, "only idempotent calls are hedged: list them in `idempotent`")),
        None => Ok(()),
    }
}

fn limits(config: &GroupConfig, share: bool) -> Result<impl FnOnce(Options) -> Options, Mistake> {
    let connect_timeout = Time::positive(&config.connect_timeout)?;
    let (max_wait, timeout) = (Time::positive(&config.max_wait)?, Time::positive(&config.timeout)?);
    let max_connections = config.max_connections.map(usize::from).or((!share).then_some(usize::MAX));
    let max_in_flight = config.max_in_flight.as_ref().map(|limit| limit.get_ref().get());
    let retries = config.retries.as_ref().map(|retries| *retries.get_ref());
    Ok(move |mut options: Options| {
        options = connect_timeout.into_iter().fold(options, Options::connect_timeout);
        options = max_wait.into_iter().fold(options, Options::max_wait);
        options = timeout.into_iter().fold(options, Options::timeout);
        options = max_connections.into_iter().fold(options, Options::max_connections);
        options = max_in_flight.into_iter().fold(options, Options::max_in_flight);
        options = retries.into_iter().fold(options, Options::retries);
        options = config.eject_after.into_iter().fold(options, Options::eject_after);
        options.hedging(config.hedge.as_ref().is_some_and(|hedge| *hedge.get_ref()))
    })
}

fn backends(
    name: &Spanned<String>,
    config: &GroupConfig,
    etcd_tls: Option<ClientTls>,
    folder: &Path,
) -> Result<(Backends, Option<Url>), Mistake> {
    let mut url = None;
    let backends = match (&config.addresses, &config.file, &config.etcd) {
        (Some(place), None, None) => match &place.get_ref().0[..] {
            [] => return Err(Mistake::at(place, "the list is empty")),
            [only] if Url::is_meant(only) => {
                let parsed: Url = only.parse().map_err(|error| Mistake::at(place, error))?;
                Backends::list([url.insert(parsed).address().clone()])
            }
            [only] if only.starts_with("file:") => return from_file(place, &folder.join(&only[5..]), config),
            list if list.len() > 1 && list.iter().any(|it| it.starts_with("file:") || it.contains("://")) => {
                return Err(Mistake::at(place, "a file, etcd or a URL cannot be one of several backends"));
            }
            list => list.join(",").parse().map_err(|error| Mistake::at(place, error))?,
        },
        (None, Some(place), None) => return from_file(place, &folder.join(place.get_ref()), config),
        (None, None, Some(place)) => {
            let service: etcd::Service = place.get_ref().parse().map_err(|error| Mistake::at(place, error))?;
            Backends::etcd(etcd_tls.into_iter().fold(service, |service, tls| service.options(Options::new().tls(tls))))
        }
        _ => return Err(Mistake::at(name, "give one of `addresses`, `file` and `etcd`")),
    };
    Ok((refreshed(backends, config)?, url))
}

fn from_file<T>(place: &Spanned<T>, path: &Path, config: &GroupConfig) -> Result<(Backends, Option<Url>), Mistake> {
    let read = || -> Result<(), Box<dyn Error + Send + Sync>> {
        Builder::new_current_thread().enable_time().build()?.block_on(Backends::file(path).watch().next())?;
        Ok(())
    };
    // A reload comes here on a runtime's thread, where another runtime cannot be run.
    let outcome = thread::scope(|scope| scope.spawn(read).join().unwrap_or_else(|panic| resume_unwind(panic)));
    outcome.map_err(|error| Mistake::at(place, error))?;
    Ok((refreshed(Backends::file(path), config)?, None))
}

fn refreshed(backends: Backends, config: &GroupConfig) -> Result<Backends, Mistake> {
    Ok(Time::positive(&config.refresh)?.into_iter().fold(backends, Backends::interval))
}

fn client_tls(place: &Spanned<BackendTls>, folder: &Path) -> Result<ClientTls, Mistake> {
    let BackendTls { ca, cert, key, server_name } = place.get_ref();
    let mut builder = ca.iter().fold(ClientTls::builder(), |builder, ca| builder.trust(folder.join(ca)));
    match (cert, key) {
        (Some(cert), _) => builder = builder.identity(folder.join(cert), folder.join(key.as_ref().unwrap_or(cert))),
        (None, Some(_)) => return Err(Mistake::at(place, "`key` needs its `cert`")),
        (None, None) => {}
    }
    let builder = server_name.iter().fold(builder, |builder, name| builder.server_name(name));
    builder.build().map_err(|error| Mistake::at(place, error))
}
