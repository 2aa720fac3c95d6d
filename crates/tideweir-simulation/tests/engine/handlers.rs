//! The service: handlers that follow their call's script, or pass the call on.

use std::panic::resume_unwind;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tideweir::{Bytes, Connection, Context, Service};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{sleep, timeout};

use crate::caller::{Caller, Ending};
use crate::codec::{Codec, Request, Response};
use crate::ledger::Ledger;
use crate::protocol::status;
use crate::world::{HUGE, Kind, Lock, METHODS, Script, Venue};

/// Each pool has [`METHODS`] methods, and the last name is there to give the offload pool its settings.
pub fn methods() -> impl Iterator<Item = (String, &'static str)> {
    let on = |pool| (0..METHODS).map(move |method| (format!("{pool}{method}"), pool));
    on("first").chain(on("second")).chain([("offload".to_owned(), "offload")])
}

pub struct Handlers {
    ledger: Arc<Ledger>,
    onward: Option<Arc<Caller>>,
    permits: Semaphore,
    lock: Mutex<()>,
}

impl Handlers {
    pub fn new(ledger: Arc<Ledger>, onward: Option<Arc<Caller>>) -> Self {
        Self { ledger, onward, permits: Semaphore::new(fastrand::usize(1..4)), lock: Mutex::new(()) }
    }

    async fn handle(&self, cx: &Context, script: Script) -> u32 {
        let (ledger, id) = (&*self.ledger, cx.connection().id());
        if script.venue == Venue::Offload {
            let world = ledger.world.clone();
            cx.offload(move || world.stir()).await;
        }
        let _lock = if script.lock == Some(Lock::Mutex) { Some(self.lock.lock().await) } else { None };
        ledger.world.stir();
        let from = ledger.peer(id, |peer| peer.replies.written());
        let mut parts = Parts { ledger, cx, size: script.reply_size, sent: 0, from };
        if let Some(caller) = &self.onward {
            return match caller.call(script, Some(&mut parts)).await {
                Ending::Answered(status) => status,
                Ending::Failed => status::FAILED,
            };
        }
        if !script.takes.is_zero() {
            sleep(script.takes).await;
        }
        if let Kind::Streamed { parts: count } = script.kind {
            for _ in 0..count {
                parts.send().await;
            }
        }
        if script.panics { status::PANICKED } else { status::DONE }
    }
}

impl Service for Handlers {
    type Codec = Codec;

    fn codec(&self, connection: &Connection) -> Codec {
        self.ledger.peer(connection.id(), |peer| peer.connection = Some(connection.clone()));
        Codec::new(self.ledger.clone(), connection.id())
    }

    fn methods(&self) -> Vec<String> {
        methods().map(|(name, _)| name).collect()
    }

    /// This is the middleware, which also keeps the counts.
    async fn call(&self, cx: &Context, request: Request) -> Response {
        let (ledger, id, script) = (&self.ledger, cx.connection().id(), request.script);
        ledger.admit(id, &request);
        ledger.world.call(request.key).runs += 1;
        let started = Started::new(ledger, cx, script);
        let permit = if script.lock == Some(Lock::Semaphore) { self.permits.acquire().await.ok() } else { None };
        let status = self.handle(cx, script).await;
        drop((permit, request));

        let is_oneway = script.kind == Kind::Oneway;
        ledger.peer(id, |peer| peer.oneways_owed -= usize::from(is_oneway));
        if status == status::PANICKED {
            resume_unwind(Box::new("on purpose"));
        }
        let size = if is_oneway { 0 } else { script.reply_size };
        let bytes = ledger.allocate(id, size);
        drop(started);
        Response { status, size, bytes }
    }
}

/// Sends the parts of a reply, and checks that they do not pile up.
pub struct Parts<'a> {
    ledger: &'a Ledger,
    pub cx: &'a Context,
    size: usize,
    sent: usize,
    /// What the connection had written when the call started.
    from: usize,
}

impl Parts<'_> {
    /// Passes a backend's part on, and says whether that was done in time. The call holds that backend's connection.
    pub async fn pass_on(&mut self) -> bool {
        timeout(Duration::from_secs(120), self.send()).await.is_ok()
    }

    async fn send(&mut self) {
        static ZEROS: LazyLock<Bytes> = LazyLock::new(|| vec![0; HUGE].into());
        if self.cx.send(ZEROS.slice(..self.size)).await.is_ok() {
            self.sent += self.size;
            let written = self.ledger.peer(self.cx.connection().id(), |peer| peer.replies.written()) - self.from;
            let most = written + self.ledger.limits.unsent_bytes.high + 2 * self.size;
            self.ledger.world.check(self.sent <= most, || "a streamed reply ran ahead of its reader".to_owned());
        }
    }
}

/// Counts a call as running, with what it holds and the part that it may be sending, until it ends or is dropped.
struct Started<'a> {
    ledger: &'a Ledger,
    id: u64,
    extra: usize,
}

impl<'a> Started<'a> {
    fn new(ledger: &'a Ledger, cx: &Context, script: Script) -> Self {
        let part = if matches!(script.kind, Kind::Streamed { .. }) { script.reply_size } else { 0 };
        let (id, extra) = (cx.connection().id(), script.held + part);
        cx.hold(script.held);
        ledger.peer(id, |peer| peer.extra += extra);
        ledger.world.stir();
        Self { ledger, id, extra }
    }
}

impl Drop for Started<'_> {
    fn drop(&mut self) {
        self.ledger.world.stir();
        self.ledger.peer(self.id, |peer| (peer.running, peer.extra) = (peer.running - 1, peer.extra - self.extra));
    }
}
