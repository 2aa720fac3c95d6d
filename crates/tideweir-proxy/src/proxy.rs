use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tideweir::client::Stats;
use tideweir::net::Address;
use tideweir::{Server, Service};

use crate::front;
use crate::mistake::Mistake;
use crate::settings::Settings;
use crate::share::Share;
use crate::state::State;
use crate::table::Table;

/// A proxy whose settings have been checked. Clones refer to the same proxy. It displays as a one-line summary.
#[derive(Clone)]
pub struct Proxy(Arc<State>);

impl Proxy {
    /// Checks the settings, and reads the files that they name. It needs no runtime.
    pub fn new(settings: Settings) -> Result<Self, Mistake> {
        Ok(Self(Arc::new(State::new(Table::new(settings, None)?))))
    }

    /// The server that carries this proxy's clients, to configure further and start. Leave its `intercept` hook alone.
    ///
    /// Its shutdown has no timeout. It closes shared connections once their calls are answered, and waits for the
    /// others, which may hold sessions, until they end or [`close_connections`](Self::close_connections) is called.
    pub fn server(&self) -> Server<impl Service + use<>> {
        let (table, state) = (self.0.table(), self.0.clone());
        Server::new(Share(self.0.clone()))
            .intercept(move |client| front::receive(state.clone(), client))
            .idle_timeout(table.fixed.idle_timeout)
            .max_message_size(table.fixed.max_message_size)
            .memory_budget(table.fixed.memory_budget)
            // A backend's reply cannot be left unread, so only a few of unknown size are asked for at once:
            // as many as a quarter of the budget holds if each has 16 MiB.
            .slow_start(table.fixed.memory_budget / 4 / (16 << 20))
            .descriptors_per_connection(table.descriptors_per_client())
            .shutdown_timeout(Duration::MAX)
    }

    /// Takes new settings, or keeps the old ones if there is a mistake. An unchanged group keeps its connections.
    pub fn reload(&self, settings: Settings) -> Result<(), Mistake> {
        self.0.replace(Table::new(settings, Some(&self.0.table()))?);
        Ok(())
    }

    /// During the server's shutdown, closes each unshared connection as soon as it has no call in flight.
    pub fn close_connections(&self) {
        self.0.close_connections();
    }

    /// The setting `listen`. The caller opens the sockets.
    pub fn listen_addresses(&self) -> Vec<Address> {
        self.0.table().fixed.listen.clone()
    }

    /// The setting `linger`: how long to put off [`close_connections`](Self::close_connections) after a restart.
    pub fn linger(&self) -> Duration {
        self.0.table().linger
    }

    /// The memory budget for calls, in bytes. Replies from backends have half as much again.
    pub fn memory_budget(&self) -> usize {
        self.0.table().fixed.memory_budget
    }

    /// The name of each group of backends, and a snapshot of its connections.
    pub fn backends(&self) -> Vec<(String, Stats)> {
        self.0.table().groups.iter().map(|(name, group)| (name.clone(), group.client.stats())).collect()
    }

    /// Logs the summary, and warns of settings that are often a mistake. A reload does this by itself.
    pub fn announce(&self) {
        self.0.table().announce();
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.table().fmt(f)
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Proxy").field(&format_args!("{self}")).finish()
    }
}
