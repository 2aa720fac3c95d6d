//! What all connections share, and what is decided for each when it opens.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use tideweir::{Intercepted, MemoryBudget};
use tideweir_thrift::Transport;
use tokio::sync::watch;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use super::table::Table;
use super::{relay, translate};

/// How long a stream that is closing waits for its peer to take what was written.
pub const GOODBYE: Duration = Duration::from_secs(30);
/// How long a proxy that is stopping waits for a client that may be about to speak.
pub const QUIET: Duration = Duration::from_secs(1);

pub struct Proxy {
    table: RwLock<Arc<Table>>,
    closing: watch::Sender<bool>,
    /// For replies that are translated.
    pub replies: MemoryBudget,
}

impl Proxy {
    pub fn new(table: Table) -> Self {
        let replies = MemoryBudget::new(table.fixed.reply_budget());
        Self { table: RwLock::new(Arc::new(table)), closing: watch::Sender::new(false), replies }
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
        tracing::info!("reloaded");
    }

    /// Tells the connections that are not shared to close as soon as they have no call in flight.
    pub fn close_connections(&self) {
        self.closing.send_replace(true);
    }

    pub async fn closing(&self) {
        let _ = self.closing.subscribe().wait_for(|closing| *closing).await;
    }

    /// Carries a connection to its end, or gives it back to the server, which shares its calls out.
    pub async fn receive(self: Arc<Self>, mut client: Intercepted) -> Option<Intercepted> {
        let table = self.table();
        if let Some(tls) = &table.tls {
            client.stream = match Box::pin(tls.accept(client.stream)).await {
                Ok(stream) => stream,
                // Health checks connect and close all the time.
                Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
                    return None;
                }
                Err(error) => {
                    client.connection.warn(format_args!("the TLS handshake failed: {error}"));
                    return None;
                }
            };
        }
        let only = table.only_group().filter(|_| !table.share);
        let group = match only {
            Some(group) if matches!(group.transport, None | Some(Transport::Sasl)) => group,
            _ => match (self.detect(&mut client, &table).await?, only) {
                (Transport::Sasl, _) => table.fallback().or_else(|| {
                    client.connection.warn("a SASL client needs a route that takes every call, and there is none");
                    None
                })?,
                _ if table.share => return Some(client),
                (transport, Some(group)) if group.transport == Some(transport) => group,
                (transport, _) => {
                    Box::pin(translate::run(client, transport, &table, &self)).await;
                    return None;
                }
            },
        };
        match group.client.tunnel().await {
            Ok(backend) => relay::run(client, backend, &self).await,
            Err(error) => client.connection.warn(format_args!("closing a connection: {error}")),
        }
        None
    }

    /// Reads enough to tell the client's transport, unless the client leaves or has to.
    async fn detect(&self, client: &mut Intercepted, table: &Table) -> Option<Transport> {
        let detecting = async {
            loop {
                // The codec will tell the client, and the log, what is wrong with bytes that are not Thrift.
                if let Some(transport) = Transport::detect(&client.input).unwrap_or(Some(Transport::Framed)) {
                    return Some(transport);
                }
                poll_fn(|cx| client.poll_read(cx, 0)).await.ok().filter(|len| *len > 0)?;
            }
        };
        let patience = if table.share { table.fixed.idle_timeout } else { Duration::MAX };
        let quiet = async {
            self.closing().await;
            sleep(QUIET).await;
            // If this process was stalled, a call may have come without the runtime having looked yet.
            yield_now().await;
        };
        tokio::select! {
            biased;
            detected = timeout(patience, detecting) => detected.ok()?,
            () = quiet => None,
        }
    }
}
