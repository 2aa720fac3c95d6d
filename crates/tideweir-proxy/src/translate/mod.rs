//! Carries one client's calls to connections of its own, message by message, to change their framing or route them.
//!
//! The engine's server reads the client and its client talks to each backend, so both budgets apply as they do when
//! sharing. What this adds is order: calls go out as they came, and only one group at a time owes the client replies.

mod inbound;
mod ledger;
mod link;
mod outbound;

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tideweir::client::{CallOptions, Error, ErrorKind};
use tideweir::codec::ProtocolError;
use tideweir::{Connection, Context, Pusher, Service};
use tideweir_thrift::{ApplicationException, ExceptionKind, Response, ServerCodec, Transport};
use tokio::sync::{Mutex, RwLock};
use tokio::task::JoinSet;
use tokio::task::coop::unconstrained;

use self::inbound::{Inbound, Incoming, Outcome};
use self::link::Link;
use self::outbound::Origin;
use crate::group::Group;
use crate::state::State;
use crate::table::{SERVICE_HEADER, Table};

/// The service for one client.
pub struct Translate {
    table: Arc<Table>,
    /// It also keeps the connection from counting as idle.
    client: Pusher,
    /// Calls take turns with this lock, in the order that they came, until each has its place on a link.
    links: Mutex<Links>,
    /// Each call that awaits a reply holds this for reading, so taking it for writing waits for them all.
    awaited: RwLock<()>,
    /// A call is lost, so none that follows it may be sent.
    is_broken: AtomicBool,
    _closer: JoinSet<()>,
}

#[derive(Default)]
struct Links {
    open: Vec<Arc<Link>>,
    /// The group of the latest call that is answered.
    latest: Option<Arc<Group>>,
}

impl Translate {
    pub fn new(client: &Connection, table: Arc<Table>, state: Arc<State>) -> Self {
        // The backends may hold a session for the client, so a shutdown alone does not close it.
        client.delay_drain(true);
        let (mut closer, connection) = (JoinSet::new(), client.clone());
        closer.spawn(async move {
            state.closing().await;
            connection.delay_drain(false);
        });
        let (links, awaited, is_broken) = Default::default();
        Self { table, client: client.pusher(), links, awaited, is_broken, _closer: closer }
    }

    async fn link(
        &self,
        links: &mut Links,
        group: &Arc<Group>,
        transport: Transport,
    ) -> Result<Arc<Link>, ProtocolError> {
        links.open.retain(|link| !link.is_spent());
        if let Some(link) = links.open.iter().find(|link| link.leads_to(group)) {
            return Ok(link.clone());
        }
        let link = Arc::new(Box::pin(Link::open(group, transport, self.client.clone())).await?);
        links.open.push(link.clone());
        Ok(link)
    }

    /// Closes the connection, since the client cannot be told that one call is lost.
    fn lost(&self, why: impl Display) -> Outcome {
        self.is_broken.store(true, Relaxed);
        self.client.connection().warn(format_args!("closing a connection: {why}"));
        self.client.connection().close();
        Outcome::Lost
    }
}

impl Service for Translate {
    type Codec = Inbound;

    fn codec(&self, connection: &Connection) -> Inbound {
        Inbound(ServerCodec::new(&self.table.methods, connection))
    }

    async fn call(&self, cx: &Context, Incoming { request, tag, timeout }: Incoming) -> Outcome {
        // When a task has used up its share of the thread, `lock` yields without joining the queue.
        let mut links = unconstrained(self.links.lock()).await;
        let is_oneway = request.is_oneway();
        let route = match self.table.route(&request, cx.headers()) {
            Ok(route) => route,
            Err(why) if is_oneway => return self.lost(format_args!("a oneway call is lost: {why}")),
            Err(exception) => return Outcome::Reply(Response::exception(exception)),
        };
        let (group, transport) = (&route.group, route.group.transport.unwrap_or(request.transport()));

        // HTTP carries one call at a time, and answers even a oneway call.
        let is_http = transport == Transport::Http;
        if is_http || (!is_oneway && links.latest.as_ref().is_none_or(|latest| !Arc::ptr_eq(latest, group))) {
            drop(self.awaited.write().await);
            links.latest = Some(group.clone());
        }
        if self.is_broken.load(Relaxed) {
            return Outcome::Lost;
        }
        let link = match self.link(&mut links, group, transport).await {
            Ok(link) => link,
            Err(error) => return self.lost(error),
        };
        let _awaited = if is_http || !is_oneway { Some(self.awaited.read().await) } else { None };

        let call = route.call(request);
        let method = group.answered.key(cx.headers().get(SERVICE_HEADER).map(|name| &name[..]), call.name());
        let (origin, options) = (Origin { tag, method, timeout }, CallOptions::new().headers(cx.headers().clone()));
        if is_oneway {
            return match link.send(call, origin, &options, links).await {
                Ok(()) => Outcome::Nothing,
                Err(error) => self.lost(error),
            };
        }
        let sent = match link.submit(call, origin, &options).await {
            Ok(sent) => sent,
            Err(error) if error.kind() == ErrorKind::Invalid => return unsendable(&error),
            Err(error) => return self.lost(error),
        };
        drop(links);
        match link.reply(sent).await {
            Ok(answer) => answer.map_or(Outcome::Nothing, |answer| Outcome::Reply(answer.response)),
            Err(error) => self.lost(error),
        }
    }
}

/// The answer to a call that the backend's transport cannot carry.
fn unsendable(error: &Error) -> Outcome {
    let why = error.cause().map_or_else(|| error.to_string(), ToString::to_string);
    Outcome::Reply(Response::exception(ApplicationException::new(ExceptionKind::PROTOCOL_ERROR, why)))
}
