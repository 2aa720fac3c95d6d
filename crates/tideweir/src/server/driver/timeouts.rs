//! Everything that a connection does because time has passed. It all shares one timer, which is seldom reset.

use std::fmt::Display;
use std::pin::Pin;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::host::Host;
use super::progress::THAW_AFTER;
use super::turn::{Turn, poll_io};
use crate::flow::SMALL;
use crate::stats::Close;

/// How often a connection that cannot count on being woken looks around.
const TICK: Duration = Duration::from_millis(250);
/// A peer that moves less than [`SMALL`] in this time counts as stalled when memory is short.
const SLUGGISH: Duration = Duration::from_millis(500);
/// How long a connection that is closing waits for the rest of a call, or for a first one.
const CLOSING_PATIENCE: Duration = Duration::from_secs(1);

/// How well a peer that we are waiting for is getting on.
pub(super) struct Pace {
    pub(super) moved_at: Instant,
    brisk_at: Instant,
    moved_since_brisk: usize,
}

impl Pace {
    fn track(pace: &mut Option<Self>, is_waiting: bool, moved: usize, now: Instant) {
        if !is_waiting {
            *pace = None;
            return;
        }
        let pace = pace.get_or_insert(Self { moved_at: now, brisk_at: now, moved_since_brisk: 0 });
        pace.moved_since_brisk += moved;
        if moved > 0 {
            pace.moved_at = now;
        }
        if pace.moved_since_brisk >= SMALL {
            (pace.brisk_at, pace.moved_since_brisk) = (now, 0);
        }
    }
}

/// Finds the earliest of the times that are still to come.
struct Alarm {
    now: Instant,
    next: Option<Instant>,
}

impl Alarm {
    #[inline]
    fn has_come(&mut self, time: Instant) -> bool {
        if time > self.now && self.next.is_none_or(|next| time < next) {
            self.next = Some(time);
        }
        time <= self.now
    }

    fn tick(&mut self) {
        self.has_come(self.now + TICK);
    }
}

impl<S: Host> Turn<'_, '_, S> {
    /// Runs after the turn's I/O, so that our own lateness is never taken for the peer's.
    #[inline(always)]
    pub(super) fn watch_clocks(&mut self, timer: Pin<&mut Sleep>) {
        let (work, rang) = (&mut *self.work, timer.deadline() <= self.now);
        let was_stalled = work.stalled_read.is_some() || work.stalled_write.is_some();
        let is_plain = work.stop_at.is_none() && work.pause.is_none() && self.connection.outbox().is_none();
        if self.read > 0 && work.is_idle() && is_plain && !was_stalled && !rang {
            // The timer is never set past the idle timeout, so it needs no change.
            (*self.idle_since, work.shed_at, work.frozen_since) = (Some(self.now), None, None);
        } else {
            self.watch_all(timer, rang);
        }
    }

    #[inline(never)]
    fn watch_all(&mut self, mut timer: Pin<&mut Sleep>, rang: bool) {
        let mut alarm = Alarm { now: self.now, next: Some(self.now + self.server.settings.idle_timeout) };
        self.watch_stalls(&mut alarm);
        self.watch_idleness(&mut alarm);
        if self.work.waiting.is_some() || self.work.calls.len() > 0 || self.work.pause.is_some() {
            self.watch_calls(&mut alarm, rang);
        } else {
            (self.work.shed_at, self.work.frozen_since) = (None, None);
        }
        if let Some(next) = alarm.next.filter(|next| rang || *next < timer.deadline()) {
            timer.as_mut().reset(next);
            self.unfinished |= poll_io(self.cx, |cx| timer.as_mut().poll(cx)).is_ready();
        }
    }

    fn watch_idleness(&mut self, alarm: &mut Alarm) {
        let is_closing = self.work.stop_at.is_some();
        let is_subscribed = !is_closing && self.connection.outbox().is_some_and(|outbox| outbox.has_pushers());
        let is_idle = self.work.is_idle() && !self.work.input_ended && !is_subscribed;
        if !is_idle || self.read + self.written > 0 {
            *self.idle_since = None;
        }
        let patience = if is_closing { CLOSING_PATIENCE } else { self.server.settings.idle_timeout };
        // A paused connection may have calls waiting in the kernel.
        if is_idle && alarm.has_come(*self.idle_since.get_or_insert(self.now) + patience) && self.starved {
            if !is_closing {
                self.server.recorder.closed(Close::Idle);
            }
            self.end_input();
        }
    }

    fn watch_stalls(&mut self, alarm: &mut Alarm) {
        let (work, timeout) = (&mut *self.work, self.server.settings.stall_timeout);
        Pace::track(&mut work.stalled_write, self.blocked, self.written, self.now);
        Pace::track(&mut work.stalled_read, self.starved && !work.input.is_empty(), self.read, self.now);
        let mut is_sluggish =
            |pace: &Option<Pace>| pace.as_ref().is_some_and(|it| alarm.has_come(it.brisk_at + SLUGGISH));
        let (slow_write, slow_read) = (is_sluggish(&work.stalled_write), is_sluggish(&work.stalled_read));
        self.account.set_stalled(slow_write || slow_read);

        let read_timeout = if work.stop_at.is_some() { timeout.min(CLOSING_PATIENCE) } else { timeout };
        let (unsent, received) = (work.replies.unsent(), work.input.len());
        if work.stalled_write.as_ref().is_some_and(|pace| alarm.has_come(pace.moved_at + timeout)) {
            self.close_for(Close::StalledWrite, format_args!("it has taken none of {unsent} bytes for {timeout:?}"));
            self.lose_peer();
        } else if work.stalled_read.as_ref().is_some_and(|pace| alarm.has_come(pace.moved_at + read_timeout)) {
            let why = format_args!("it sent {received} bytes of a message and nothing more for {read_timeout:?}");
            self.close_for(Close::StalledRead, why);
            self.end_input();
        } else if self.account.must_make_room() {
            let held = self.account.charged();
            self.close_for(Close::Memory, format_args!("it has stalled holding {held} bytes, and memory is short"));
            if slow_read {
                self.end_input();
            }
            if slow_write {
                self.lose_peer();
            }
        } else if slow_write || slow_read {
            alarm.tick();
        }
    }

    fn watch_calls(&mut self, alarm: &mut Alarm, rang: bool) {
        let timeout = self.server.settings.stall_timeout;
        if let Some(start_by) = self.work.waiting.as_ref().and_then(|call| call.plan.start_by) {
            self.unfinished |= alarm.has_come(start_by);
        }
        if self.work.shed_at.is_some_and(|time| alarm.has_come(time)) {
            let pools = self.server.pools.iter();
            self.work.shed_at = pools.filter_map(|pool| pool.shed_overdue(self.connection.id(), self.now)).min();
            self.work.shed_at.inspect(|time| _ = alarm.has_come(*time));
        }

        // A socket that is not being read reports no reset.
        if self.work.pause.is_some() || self.work.input_ended {
            alarm.tick();
            if rang && !self.work.lost && self.stream.is_reset() {
                self.lose_peer();
                self.unfinished = true;
            }
        }

        self.work.frozen_since = self.frozen.then(|| self.work.frozen_since.unwrap_or(self.now));
        if let Some(since) = self.work.frozen_since {
            alarm.tick();
            alarm.has_come(since + THAW_AFTER);
            if self.now - since >= timeout && self.account.is_past_limit() && !self.work.lost {
                self.close_for(Close::Memory, format_args!("its calls have waited {timeout:?} for memory"));
                self.lose_peer();
            }
        }

        if self.work.cut_at.is_some_and(|time| alarm.has_come(time + timeout)) {
            for slot in self.work.calls.abandonable() {
                self.work.calls.vacate(slot);
                self.work.calls.handler(slot).clear();
                self.unfinished = true;
            }
        }
    }

    /// Counts and logs a close. The caller does the closing, and another turn settles it.
    #[cold]
    pub(super) fn close_for(&mut self, cause: Close, why: impl Display) {
        self.server.recorder.closed(cause);
        self.server.warn(Some(self.connection.peer()), format_args!("closing a connection: {why}"));
        self.unfinished = true;
    }
}
