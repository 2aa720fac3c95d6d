use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tideweir_thrift::Protocol;
use tokio::sync::{Mutex, MutexGuard};

/// The protocols in which a group has answered.
///
/// A server drops a connection that brings it a protocol which it does not know, and with it other clients' calls.
#[derive(Default)]
pub struct Protocols {
    confirmed: AtomicU8,
    trial: Mutex<()>,
}

impl Protocols {
    #[inline]
    pub fn may_share(&self, protocol: Protocol) -> bool {
        let confirmed = self.confirmed.load(Relaxed);
        confirmed == 0 || confirmed & (1 << protocol as u8) != 0
    }

    #[inline]
    pub fn confirm(&self, protocol: Protocol) {
        if self.confirmed.load(Relaxed) & (1 << protocol as u8) == 0 {
            self.confirmed.fetch_or(1 << protocol as u8, Relaxed);
        }
    }

    /// Waits until no other call is trying a protocol that is in doubt.
    pub async fn begin_trial(&self) -> MutexGuard<'_, ()> {
        self.trial.lock().await
    }
}
