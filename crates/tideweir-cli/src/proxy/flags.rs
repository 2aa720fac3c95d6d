//! The command line, which stands for a file with one group of backends.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::anyhow;
use clap::{ArgGroup, ValueHint};
use tideweir::net::Address;
use tideweir_proxy::{Mistake, OneGroup, Settings};
use tideweir_thrift::{Protocol, Transport};

use crate::connect::{protocols, transports};
use crate::daemon::{self, DaemonArgs};
use crate::file;
use crate::terminal::misuse;

const LARGEST_FILE_MIB: usize = 16;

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
    /// Reads the settings and gives them to `apply`. A mistake that either finds is shown with its place in the file.
    pub(super) fn load<T>(&self, apply: impl FnOnce(Settings) -> Result<T, Mistake>) -> anyhow::Result<T> {
        // Finding the default logs a line, which would mislead if the file overrode it, or after a reload.
        static BUDGET: LazyLock<usize> = LazyLock::new(daemon::default_memory_budget);
        let apply = |settings: Settings| match settings.has_memory_budget() {
            true => apply(settings),
            false => apply(settings.default_memory_budget(*BUDGET)),
        };
        let Some(path) = &self.config else { return apply(self.flags.clone().into()).map_err(misuse) };
        let text = file::read_text(path, LARGEST_FILE_MIB)?;
        let applied = text.parse().and_then(|settings: Settings| apply(settings.folder(path.parent().unwrap_or(path))));
        applied.map_err(|mistake| point_at(&mistake, path, &text))
    }
}

impl From<Flags> for Settings {
    fn from(flags: Flags) -> Self {
        let mut group = OneGroup::default();
        group.listen = flags.listen;
        group.backend = flags.backend;
        group.share = flags.share;
        group.transport = flags.transport;
        group.protocol = flags.protocol;
        group.linger = flags.linger;
        group.idl = flags.idl;
        group.include = flags.include;
        group.oneway = flags.oneway;
        group.max_in_flight = flags.max_in_flight;
        group.max_wait = flags.max_wait;
        group.timeout = flags.timeout;
        group.idempotent = flags.idempotent;
        group.hedge = flags.hedge;
        group.tls_cert = flags.tls_cert;
        group.tls_key = flags.tls_key;
        group.tls_client_ca = flags.tls_client_ca;
        group.backend_tls = flags.backend_tls;
        group.backend_ca = flags.backend_ca;
        group.backend_cert = flags.backend_cert;
        group.backend_key = flags.backend_key;
        group.backend_server_name = flags.backend_server_name;
        group.into()
    }
}

fn point_at(mistake: &Mistake, path: &Path, text: &str) -> anyhow::Error {
    let path = path.display();
    let Some(before) = mistake.span().and_then(|span| text.get(..span.start)) else {
        return anyhow!("{path}: {mistake}");
    };
    let (number, start) = (before.matches('\n').count() + 1, before.rfind('\n').map_or(0, |at| at + 1));
    let line: String = text[start..].lines().next().unwrap_or_default().chars().take(200).collect();
    let column = before[start..].chars().count() + 1;
    anyhow!("{path}:{number}:{column}: {mistake}\n{number:>5} | {}", line.replace('\t', " "))
}
