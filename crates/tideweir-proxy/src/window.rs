//! Keeps one client from asking for more large replies at once than it may turn out to read.
//!
//! A reply cannot be left unread on a shared connection without holding up others. So each call first reserves, from
//! its client's window, as much as its method's replies have lately taken.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use tideweir::Connection;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

const WINDOW: u32 = 32 << 20;
/// What is assumed of a method that has had no reply yet.
const UNKNOWN: u32 = 2 << 20;
/// All the calls that a connection may have in flight fit in the window if their replies are no larger.
const SMALL: u32 = WINDOW / 1024;
const BUCKETS: usize = 64;

/// Methods that share a bucket are judged together.
pub struct ReplySizes([ReplySize; BUCKETS]);

impl ReplySizes {
    #[inline]
    pub fn of(&self, method: &str) -> &ReplySize {
        &self.0[method.bytes().fold(0, |hash: usize, byte| hash.wrapping_mul(31) ^ usize::from(byte)) % BUCKETS]
    }
}

impl Default for ReplySizes {
    fn default() -> Self {
        Self([const { ReplySize(AtomicU32::new(UNKNOWN + 1)) }; BUCKETS])
    }
}

/// A peak that fades. It is odd until a reply has been seen.
pub struct ReplySize(AtomicU32);

impl ReplySize {
    #[inline]
    pub fn is_small(&self) -> bool {
        self.0.load(Relaxed) <= SMALL
    }

    #[inline]
    pub fn observe(&self, len: usize) {
        let (known, len) = (self.0.load(Relaxed), len.min(WINDOW as usize) as u32);
        if known.max(len) > SMALL {
            let faded = if known % 2 == 1 { 0 } else { known - known / 8 };
            self.0.store(len.max(faded) & !1, Relaxed);
        }
    }

    pub async fn reserve(&self, client: &Connection) -> Option<OwnedSemaphorePermit> {
        let window = client.state::<Window>();
        // Waiting in line first lets a call go by what the replies to those before it have shown.
        let _turn = window.line.lock().await;
        window.room.clone().acquire_many_owned(self.0.load(Relaxed) & !1).await.ok()
    }
}

struct Window {
    line: Mutex<()>,
    room: Arc<Semaphore>,
}

impl Default for Window {
    fn default() -> Self {
        Self { line: Mutex::default(), room: Arc::new(Semaphore::new(WINDOW as usize)) }
    }
}
