use tokio::time::Instant;

/// Works out when the bytes of each read arrived, so that waiting in the kernel counts as waiting.
///
/// While a connection keeps up, that is the time of the read. Once it has looked away, whatever is in the kernel when
/// it looks again is dated from its last look, the earliest that it can have come.
#[derive(Default)]
pub(super) struct Arrivals {
    received: u64,
    latest: Option<Instant>,
    backlog: Option<Backlog>,
    /// Whether any call is timed. If none is, asking the kernel is not worth a system call.
    timed: bool,
}

struct Backlog {
    /// The offset up to which bytes are dated `latest`.
    dated_until: u64,
    /// Bytes past that offset came after this.
    looked_at: Instant,
}

impl Arrivals {
    /// How many bytes have been read.
    #[inline]
    pub(super) fn received(&self) -> u64 {
        self.received
    }

    /// When the bytes of the latest read arrived.
    #[inline]
    pub(super) fn latest(&self) -> Option<Instant> {
        self.latest
    }

    #[inline]
    pub(super) fn set_timed(&mut self) {
        self.timed = true;
    }

    /// Notes a read of `len` bytes. `unread` asks the kernel how many more it has.
    #[inline]
    pub(super) fn read(&mut self, len: usize, now: Instant, unread: impl FnOnce() -> u64) {
        let start = self.received;
        self.received += len as u64;
        match &mut self.backlog {
            None => self.latest = Some(now),
            Some(backlog) if start >= backlog.dated_until => {
                self.latest = Some(backlog.looked_at);
                *backlog = Backlog { dated_until: self.received + unread(), looked_at: now };
            }
            Some(_) => {}
        }
    }

    /// Notes that the kernel had nothing more.
    #[inline]
    pub(super) fn caught_up(&mut self) {
        self.backlog = None;
    }

    /// Notes that the connection stops reading although there may be more.
    pub(super) fn look_away(&mut self, now: Instant) {
        if self.timed && self.backlog.is_none() {
            self.backlog = Some(Backlog { dated_until: self.received, looked_at: now });
        }
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.backlog.is_none()
    }
}
