//! What all connections share: the current table, and whether the proxy is closing.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use tokio::sync::watch;

use crate::table::Table;

/// How long a stream that is closing waits for its peer to take what was written.
pub const GOODBYE: Duration = Duration::from_secs(30);
/// How long a proxy that is stopping waits for a client that may be about to speak.
pub const QUIET: Duration = Duration::from_secs(1);

pub struct State {
    table: RwLock<Arc<Table>>,
    closing: watch::Sender<bool>,
}

impl State {
    pub fn new(table: Table) -> Self {
        Self { table: RwLock::new(Arc::new(table)), closing: watch::Sender::new(false) }
    }

    #[inline]
    pub fn table(&self) -> Arc<Table> {
        self.table.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn replace(&self, table: Table) {
        if table.fixed != self.table().fixed {
            tracing::warn!(
                "`listen`, `idle_timeout`, `max_message_mib` and `memory_budget_mib` need a restart: send SIGUSR2"
            );
        }
        table.groups.values().for_each(|group| group.reload_certificates());
        *self.table.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(table);
        self.table().announce();
    }

    /// Tells the connections that are not shared to close as soon as they have no call in flight.
    pub fn close_connections(&self) {
        self.closing.send_replace(true);
    }

    pub async fn closing(&self) {
        let _ = self.closing.subscribe().wait_for(|closing| *closing).await;
    }
}
