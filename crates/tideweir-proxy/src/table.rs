//! The settings once they are checked, and the choice of a route.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tideweir::client::Options;
use tideweir::codec::Headers;
use tideweir::net::Address;
use tideweir::net::tls::ServerTls;
use tideweir_thrift::{ApplicationException, Call, ExceptionKind, Methods, Request};
use toml::Spanned;

use crate::config::{ListenTls, RouteConfig, Time};
use crate::group::Group;
use crate::methods::{self, Patterns};
use crate::mistake::Mistake;
use crate::settings::Settings;

/// The header in which TTHeader names the service.
pub const SERVICE_HEADER: &str = "isn";

pub struct Table {
    pub fixed: Fixed,
    pub share: bool,
    pub linger: Duration,
    pub tls: Option<ServerTls>,
    pub methods: Methods,
    pub groups: BTreeMap<String, Arc<Group>>,
    routes: Vec<Route>,
    knows_oneways: bool,
    /// What the options of every group start from.
    options: Options,
}

/// The settings that only a restart changes.
#[derive(PartialEq)]
pub struct Fixed {
    pub listen: Vec<Address>,
    pub idle_timeout: Duration,
    pub max_message_size: usize,
    pub memory_budget: usize,
}

impl Fixed {
    /// Replies have memory of their own. If they waited behind calls, a backend that is full of replies would take no
    /// more calls, and neither could move.
    pub fn reply_budget(&self) -> usize {
        self.memory_budget / 2
    }
}

pub struct Route {
    pub group: Arc<Group>,
    service: Option<String>,
    methods: Option<Patterns>,
    headers: BTreeMap<String, String>,
    strip_service: bool,
}

impl Table {
    pub fn new(settings: Settings, old: Option<&Self>) -> Result<Self, Mistake> {
        let Settings { config, ref folder, default_memory_budget, change_options } = settings;
        if let Some(place) = config.idle_timeout.as_ref().filter(|_| !config.share) {
            return Err(Mistake::at(
                place,
                "`idle_timeout` needs share = true: otherwise only the two ends close a connection",
            ));
        }
        let fixed = Fixed {
            listen: config.listen.0.iter().map(|address| address.0.clone()).collect(),
            idle_timeout: Time::positive(&config.idle_timeout)?.unwrap_or(Duration::from_secs(600)),
            max_message_size: usize::from(config.max_message_mib.map_or(100, u16::from)) << 20,
            memory_budget: config.memory_budget_mib.map_or(default_memory_budget, |mib| usize::from(mib.get()) << 20),
        };
        let (methods, knows_oneways) = methods::load(&config, folder, old.map(|old| &old.methods))?;
        let tls = config.tls.as_ref().map(|tls| server_tls(tls, folder)).transpose()?;
        let options = match old {
            Some(old) => old.options.clone(),
            None => change_options(Options::new().memory_budget(fixed.reply_budget())),
        };

        let (mut groups, mut names) = (BTreeMap::new(), Vec::new());
        for (name, group) in config.backends {
            let group = Group::new(&name, group, options.clone(), fixed.max_message_size, config.share, folder)?;
            let same = old.and_then(|old| old.groups.get(name.get_ref())).filter(|old| old.is_like(&group));
            groups.insert(name.get_ref().clone(), same.cloned().unwrap_or_else(|| Arc::new(group)));
            names.push(name);
        }
        let routes = match (&config.routes[..], &names[..]) {
            (_, []) => return Err(Mistake::new(None, "there are no backends: add a [backends.NAME] table")),
            ([], [only]) => vec![Route::everything(groups[only.get_ref()].clone())],
            ([], [.., last]) => {
                return Err(Mistake::at(last, "there are several groups of backends, so add [[routes]] to choose"));
            }
            (routes, _) => Route::all(routes, &groups)?,
        };
        let linger = config.linger.map_or(Duration::from_secs(3600), |time| time.0);
        Ok(Self { fixed, share: config.share, linger, tls, methods, groups, routes, knows_oneways, options })
    }

    /// The first route that the call matches, or the exception that answers it.
    #[inline]
    pub fn route(&self, request: &Request, headers: &Headers) -> Result<&Route, ApplicationException> {
        let Some(route) = self.routes.iter().find(|route| route.matches(request.name(), headers)) else {
            let message = format!("the proxy has no route for '{}'", request.name().escape_debug());
            return Err(ApplicationException::new(ExceptionKind::UNKNOWN_METHOD, message));
        };
        match route.group.protocol {
            Some(protocol) if protocol != request.protocol() => {
                let message = format!("the server uses the {protocol} protocol, not {}", request.protocol());
                Err(ApplicationException::new(ExceptionKind::INVALID_PROTOCOL, message))
            }
            _ => Ok(route),
        }
    }

    /// Where a connection goes whose calls cannot be seen.
    pub fn fallback(&self) -> Option<&Group> {
        self.routes.last().filter(|route| route.takes_everything()).map(|route| &*route.group)
    }

    /// Where every call goes, if none needs to be looked at.
    pub fn only_group(&self) -> Option<&Group> {
        let is_plain = matches!(&self.routes[..], [only] if !only.strip_service && only.group.protocol.is_none());
        self.fallback().filter(|_| is_plain)
    }

    /// How many descriptors one client may need: its own, and those of its connections to backends.
    pub fn descriptors_per_client(&self) -> usize {
        1 + if self.share { 1 } else { self.groups.len() }
    }

    pub fn announce(&self) {
        tracing::info!("{self}");
        if self.share && !self.knows_oneways {
            tracing::warn!(
                "with --share, a oneway call that is sent as an ordinary call, as Go's client sends it, holds up its \
                 connection and puts it out of step; if the service has oneway methods, give --idl or --oneway"
            );
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = if self.share { "clients share backend connections" } else { "each client has its own connection" };
        let count = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        write!(f, "{} to {} of backends; {mode}", count(self.routes.len(), "route"), count(self.groups.len(), "group"))
    }
}

impl Route {
    /// The call as this route's backends get it.
    #[inline]
    pub fn call(&self, request: Request) -> Call {
        match self.strip_service.then(|| request.name().split_once(':')).flatten() {
            Some((_, method)) => Call::new(method, request.protocol(), request.arguments().clone().into()),
            None => request.into(),
        }
    }

    fn everything(group: Arc<Group>) -> Self {
        Self { group, service: None, methods: None, headers: BTreeMap::new(), strip_service: false }
    }

    fn all(written: &[Spanned<RouteConfig>], groups: &BTreeMap<String, Arc<Group>>) -> Result<Vec<Self>, Mistake> {
        let mut routes: Vec<Self> = Vec::new();
        for place in written {
            if routes.last().is_some_and(Self::takes_everything) {
                return Err(Mistake::at(place, "no call gets here: the route above it takes them all"));
            }
            let RouteConfig { service, method, headers, strip_service, to } = place.get_ref();
            let group = groups.get(to.get_ref()).ok_or_else(|| {
                let hint = tideweir_idl::closest(to.get_ref(), groups.keys()).map(|name| format!("; try {name:?}"));
                Mistake::at(to, format!("there is no [backends.{to}]{}", hint.unwrap_or_default()))
            })?;
            routes.push(Self {
                group: group.clone(),
                service: service.clone(),
                methods: method.as_ref().map(Patterns::new).transpose()?,
                headers: headers.clone(),
                strip_service: *strip_service,
            });
        }
        Ok(routes)
    }

    #[inline]
    fn takes_everything(&self) -> bool {
        self.service.is_none() && self.methods.is_none() && self.headers.is_empty()
    }

    #[inline]
    fn matches(&self, name: &str, headers: &Headers) -> bool {
        if self.takes_everything() {
            return true;
        }
        let (service, method) = match name.split_once(':') {
            Some((label, method)) => (label.as_bytes(), method),
            None => (headers.get(SERVICE_HEADER).map_or(&[][..], |service| service), name),
        };
        let has = |(name, value): (&String, &String)| {
            headers.iter().any(|sent| sent.0.eq_ignore_ascii_case(name.as_bytes()) && sent.1 == value)
        };
        self.service.as_ref().is_none_or(|wanted| wanted.as_bytes() == service)
            && self.methods.as_ref().is_none_or(|wanted| wanted.matches(method))
            && self.headers.iter().all(has)
    }
}

fn server_tls(place: &Spanned<ListenTls>, folder: &Path) -> Result<ServerTls, Mistake> {
    let ListenTls { cert, key, client_ca } = place.get_ref();
    let builder = ServerTls::builder(folder.join(cert), folder.join(key.as_ref().unwrap_or(cert)));
    let builder = client_ca.iter().fold(builder, |builder, ca| builder.require_clients(folder.join(ca)));
    builder.build().map_err(|error| Mistake::at(place, error))
}
