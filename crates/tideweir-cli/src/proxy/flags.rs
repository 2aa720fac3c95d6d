//! The command line, which stands for a file with one group of backends.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, ValueHint};
use tideweir::net::Address;
use tideweir_thrift::{Protocol, Transport};
use toml::Spanned;

use super::config::{BackendTls, Config, File, GroupConfig, List, ListenTls, Parsed, Time};
use super::table::Table;
use crate::connect::{protocols, transports};
use crate::daemon::DaemonArgs;
use crate::terminal::misuse;

#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("source").required(true).args(["backend", "config"])),
    override_usage = "tideweir proxy --listen <ADDR> --backend <ADDR>... [--share] [OPTIONS]
       tideweir proxy --config <FILE> [--check]",
    after_help = "\
Signals:
  SIGHUP   reloads the file, the IDL and the certificates
  SIGUSR2  hands the sockets to a new process, and drains
  SIGTERM  drains and exits

Examples:
  tideweir proxy --listen 127.0.0.1:10000 --backend hive-1:10000 hive-2:10000
  tideweir proxy --listen 127.0.0.1:9090 --backend calc:9090 --share --idl calc.thrift \\
    --max-in-flight 8 --max-wait 50ms
  tideweir proxy --config proxy.toml --check"
)]
pub struct Args {
    /// Take the settings, and any routes, from this TOML file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, conflicts_with = "Flags")]
    config: Option<PathBuf>,

    /// Check the settings and the files that they name, and exit
    #[arg(long)]
    pub check: bool,

    /// Write the process's id here, once it is serving
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub pid_file: Option<PathBuf>,

    #[command(flatten)]
    pub daemon: DaemonArgs,

    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args, Clone)]
struct Flags {
    /// Where to listen: host:port or unix:/path (repeatable)
    #[arg(long, value_name = "ADDR")]
    listen: Vec<Address>,

    /// The servers: addresses, DNS names, file:PATH or etcd://HOST:PORT/PREFIX
    #[arg(long, value_name = "ADDR", num_args = 1..)]
    backend: Vec<String>,

    /// Balance each call over pooled connections; only for servers that keep no state on a connection
    #[arg(long)]
    share: bool,

    /// The backends' transport [default: each client's own, or framed with --share]
    #[arg(short, long, value_parser = transports(), ignore_case = true)]
    transport: Option<Transport>,

    /// Refuse calls in any other protocol than this one [default: pass all]
    #[arg(short, long, value_parser = protocols())]
    protocol: Option<Protocol>,

    /// After a restart, how long the old process keeps connections that are not shared [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    linger: Option<Duration>,

    /// Learn from this IDL file which methods are oneway, and count each method's calls (repeatable)
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    idl: Vec<PathBuf>,

    /// Look here for the IDL's includes (repeatable)
    #[arg(short = 'I', long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    include: Vec<PathBuf>,

    /// The methods that are oneway, for clients that send them as ordinary calls, as Go's does
    #[arg(long, value_name = "METHOD", value_delimiter = ',', num_args = 1..)]
    oneway: Vec<String>,

    /// The most calls in flight to each backend; the rest wait, and clients take turns [default: no limit]
    #[arg(long, value_name = "N", requires = "share", help_heading = SHARING)]
    max_in_flight: Option<NonZeroUsize>,

    /// Refuse a call that has waited this long for a backend, such as 50ms [default: wait]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, requires = "share", help_heading = SHARING)]
    max_wait: Option<Duration>,

    /// How long a call may take, with all its waiting [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, requires = "share", help_heading = SHARING)]
    timeout: Option<Duration>,

    /// The methods that may safely run twice, and so be retried or hedged; `get_*` matches a prefix
    #[arg(long, value_name = "METHOD", value_delimiter = ',', num_args = 1.., requires = "share", help_heading = SHARING)]
    idempotent: Vec<String>,

    /// Send a second copy of an idempotent call that is slower than 95% of others
    #[arg(long, requires = "idempotent", help_heading = SHARING)]
    hedge: bool,

    /// Accept only TLS, with the certificate in this PEM file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = TLS)]
    tls_cert: Option<PathBuf>,

    /// Its key, if that is in another file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "tls_cert", help_heading = TLS)]
    tls_key: Option<PathBuf>,

    /// Admit only clients with a certificate from the authorities in this file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "tls_cert", help_heading = TLS)]
    tls_client_ca: Option<PathBuf>,

    /// Use TLS to the backends, and verify them against the system's authorities; the flags below imply it
    #[arg(long, help_heading = TLS)]
    backend_tls: bool,

    /// Trust the authorities in this file instead
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = TLS)]
    backend_ca: Option<PathBuf>,

    /// Present this certificate to the backends
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = TLS)]
    backend_cert: Option<PathBuf>,

    /// Its key, if that is in another file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "backend_cert", help_heading = TLS)]
    backend_key: Option<PathBuf>,

    /// Expect this name in the backends' certificates, in place of the address's host
    #[arg(long, value_name = "NAME", help_heading = TLS)]
    backend_server_name: Option<String>,
}

const SHARING: &str = "With --share";
const TLS: &str = "TLS";

impl Args {
    /// Reads the settings and all the files that they name. Groups that are as they were in `old` keep their pools.
    pub(super) fn load(&self, old: Option<&Table>) -> anyhow::Result<Table> {
        match &self.config {
            Some(path) => {
                let file = File::read(path)?;
                let table = file.parse().and_then(|config| Table::new(config, file.folder(), old));
                table.map_err(|mistake| file.point_at(&mistake))
            }
            None => Table::new(self.flags.clone().into(), Path::new(""), old).map_err(|mistake| misuse(mistake.text)),
        }
    }
}

impl From<Flags> for Config {
    fn from(flags: Flags) -> Self {
        let tls = BackendTls {
            ca: flags.backend_ca,
            cert: flags.backend_cert,
            key: flags.backend_key,
            server_name: flags.backend_server_name,
        };
        let group = GroupConfig {
            addresses: Some(nowhere(List(flags.backend))),
            transport: flags.transport.map(Parsed).map(nowhere),
            protocol: flags.protocol.map(Parsed),
            max_in_flight: flags.max_in_flight.map(nowhere),
            max_wait: flags.max_wait.map(Time).map(nowhere),
            timeout: flags.timeout.map(Time).map(nowhere),
            idempotent: (!flags.idempotent.is_empty()).then(|| nowhere(List(flags.idempotent))),
            hedge: flags.hedge.then(|| nowhere(true)),
            tls: (flags.backend_tls || tls != BackendTls::default()).then(|| nowhere(tls)),
            ..GroupConfig::default()
        };
        let (key, client_ca) = (flags.tls_key, flags.tls_client_ca);
        Self {
            listen: List(flags.listen.into_iter().map(Parsed).collect()),
            share: flags.share,
            linger: flags.linger.map(Time),
            idl: Some(nowhere(List(flags.idl))),
            include: List(flags.include),
            oneway: List(flags.oneway),
            tls: flags.tls_cert.map(|cert| nowhere(ListenTls { cert, key, client_ca })),
            backends: [(nowhere("default".to_owned()), group)].into(),
            ..Self::default()
        }
    }
}

fn nowhere<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}
