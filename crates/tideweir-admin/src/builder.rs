use std::fmt;
use std::io::{self, ErrorKind};

use tideweir::net::Listen;
use tideweir::{Handle, client};

use crate::Page;

type Source<T> = Box<dyn Fn() -> T + Send + Sync>;

/// What an admin page shows.
///
/// Its closures run on the page's thread for each request, so they should be quick.
///
/// ```no_run
/// # fn run<C: tideweir::codec::ClientCodec>(
/// #     server: tideweir::Running, stock: tideweir::client::Client<C>,
/// # ) -> std::io::Result<()> {
/// # fn open_baskets() -> f64 { 0.0 }
/// let _page = tideweir_admin::Admin::new("shop")
///     .server("public", server.handle())
///     .client("stock", move || stock.stats())
///     .gauge("shop_open_baskets", "Baskets that have not been paid for.", open_baskets)
///     .bind("127.0.0.1:9091")?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct Admin {
    pub(crate) title: String,
    pub(crate) servers: Vec<(String, Handle)>,
    pub(crate) clients: Vec<Source<Vec<(String, client::Stats)>>>,
    #[cfg(feature = "monitor")]
    pub(crate) fleet: Option<tideweir_monitor::Fleet>,
    pub(crate) numbers: Vec<(Meaning, Source<f64>)>,
    pub(crate) conditions: Vec<Source<bool>>,
    pub(crate) hosts: Vec<String>,
}

/// What one of the program's own numbers stands for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Meaning {
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
    pub(crate) is_counter: bool,
}

impl Admin {
    /// A page with this title, and nothing on it yet.
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            servers: Vec::new(),
            clients: Vec::new(),
            #[cfg(feature = "monitor")]
            fleet: None,
            numbers: Vec::new(),
            conditions: Vec::new(),
            hosts: Vec::new(),
        }
    }

    /// Shows a server, with `name` as its `server` label. `/readyz` fails once it begins to shut down.
    pub fn server(mut self, name: impl Into<String>, server: Handle) -> Self {
        self.servers.push((name.into(), server));
        self
    }

    /// Shows a client's backends, with `name` as its `client` label.
    pub fn client(self, name: impl Into<String>, stats: impl Fn() -> client::Stats + Send + Sync + 'static) -> Self {
        let name = name.into();
        self.clients(move || vec![(name.clone(), stats())])
    }

    /// Like [`client`](Self::client), for a set that changes.
    pub fn clients(mut self, current: impl Fn() -> Vec<(String, client::Stats)> + Send + Sync + 'static) -> Self {
        self.clients.push(Box::new(current));
        self
    }

    /// Shows a monitor's fleet. `/readyz` fails while it is not probing. Needs the cargo feature `monitor`.
    #[cfg(feature = "monitor")]
    pub fn monitor(self, fleet: tideweir_monitor::Fleet) -> Self {
        let probing = fleet.clone();
        Self { fleet: Some(fleet), ..self }.ready_when(move || probing.is_probing())
    }

    /// Shows a count that only grows. Its metric is `name` with `_total` at the end.
    pub fn counter(
        mut self,
        name: &'static str,
        help: &'static str,
        read: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Self {
        let name = name.strip_suffix("_total").unwrap_or(name);
        self.numbers.push((Meaning { name, help, is_counter: true }, Box::new(move || read() as f64)));
        self
    }

    /// Shows a number that rises and falls.
    pub fn gauge(
        mut self,
        name: &'static str,
        help: &'static str,
        read: impl Fn() -> f64 + Send + Sync + 'static,
    ) -> Self {
        self.numbers.push((Meaning { name, help, is_counter: false }, Box::new(read)));
        self
    }

    /// Makes `/readyz` also fail while `condition` does not hold.
    pub fn ready_when(mut self, condition: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.conditions.push(Box::new(condition));
        self
    }

    /// Lets a page on loopback answer to this host name, as it must behind a reverse proxy.
    ///
    /// Otherwise it answers only to `localhost` and IP addresses, so that no web site can read it by pointing a name
    /// of its own at the operator's machine.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.hosts.push(name.into());
        self
    }

    /// Starts to serve. It needs no runtime.
    pub fn bind(self, on: impl Listen) -> io::Result<Page> {
        self.check().map_err(|problem| io::Error::new(ErrorKind::InvalidInput, problem))?;
        Page::start(self, on.listen()?)
    }

    /// Prometheus rejects a whole scrape for one bad line.
    fn check(&self) -> Result<(), String> {
        for (position, (Meaning { name, help, .. }, _)) in self.numbers.iter().enumerate() {
            let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_word || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
                return Err(format!("{name:?} is not a metric name: use letters, digits and underscores"));
            }
            if help.contains(['\n', '\\']) {
                return Err(format!("the help of {name} has a line break or a backslash"));
            }
            if self.numbers[..position].iter().any(|(earlier, _)| earlier.name == *name) {
                return Err(format!("there are two metrics called {name}"));
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").field("title", &self.title).finish_non_exhaustive()
    }
}
