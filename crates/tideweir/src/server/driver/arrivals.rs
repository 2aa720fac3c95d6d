use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// How often a paused connection may ask the kernel what has come, and how many of the answers it keeps.
const GLANCE_EVERY: Duration = Duration::from_millis(100);
const MOST_BATCHES: usize = 128;

/// Works out when the bytes of each read arrived, so that waiting in the kernel counts as waiting.
///
/// While a connection keeps up, that is the time of the read. Once it has looked away, whatever is in the kernel when
/// it looks again is dated from its last look, the earliest that it can have come. It glances at the kernel during a
/// long pause, so that a call which comes late in one is not taken to be as old as the pause.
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
    /// What glances found past that: the offset at which each batch ends, and its date.
    batches: VecDeque<(u64, Instant)>,
    /// Bytes past all those came after this.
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

    /// How much the next read may take, if bytes with another date may follow.
    #[inline]
    pub(super) fn of_one_date(&self) -> Option<u64> {
        let backlog = self.backlog.as_ref()?;
        let mut ends = [backlog.dated_until].into_iter().chain(backlog.batches.iter().map(|(end, _)| *end));
        ends.find(|end| *end > self.received).map(|end| end - self.received)
    }

    /// Notes a read of `len` bytes. `unread` asks the kernel how many more it has.
    #[inline]
    pub(super) fn read(&mut self, len: usize, now: Instant, unread: impl FnOnce() -> u64) {
        let start = self.received;
        self.received += len as u64;
        match &mut self.backlog {
            None => self.latest = Some(now),
            Some(backlog) if start >= backlog.dated_until => {
                let unseen = || (self.received + unread(), std::mem::replace(&mut backlog.looked_at, now));
                let (end, date) = backlog.batches.pop_front().unwrap_or_else(unseen);
                (backlog.dated_until, self.latest) = (end, Some(date));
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
    pub(super) fn look_away(&mut self, now: Instant, unread: impl FnOnce() -> Option<u64>) {
        if !self.timed {
            return;
        }
        let backlog = self.backlog.get_or_insert(Backlog {
            dated_until: self.received,
            batches: VecDeque::new(),
            looked_at: now,
        });
        if now - backlog.looked_at >= GLANCE_EVERY
            && backlog.batches.len() < MOST_BATCHES
            && let Some(end) = unread().map(|unread| self.received + unread)
        {
            if end > backlog.batches.back().map_or(backlog.dated_until, |(end, _)| *end).max(self.received) {
                backlog.batches.push_back((end, backlog.looked_at));
            }
            backlog.looked_at = now;
        }
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.backlog.is_none()
    }
}
