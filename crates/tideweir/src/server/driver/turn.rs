use std::fmt::Display;
use std::future::poll_fn;
use std::ops::ControlFlow;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::task::coop;
use tokio::time::Instant;

use super::host::Host;
use crate::Connection;
use crate::flow::Permits;
use crate::net::Stream;
use crate::server::Shared;
use crate::stats::{Close, Pause};

/// A turn ends after this long or this many steps, so that a busy connection cannot starve the others.
const LONGEST_TURN: Duration = Duration::from_micros(500);
const MOST_STEPS: u32 = 2048;

/// Whether to take in more calls and, if not, the cause of the pause if there is one.
pub(super) type Next = ControlFlow<Option<Pause>>;

/// What the parts of a connection borrow for one poll of its task.
pub(super) struct Turn<'a, 'w, S: Host> {
    pub(super) server: &'a Shared,
    pub(super) connection: &'a Connection,
    pub(super) host: &'a S,
    pub(super) stream: &'a mut Stream,
    pub(super) codec: &'a mut S::Codec,
    pub(super) permits: &'a mut Permits,
    /// The peer has sent a whole call.
    pub(super) has_called: &'a mut bool,
    pub(super) cx: &'a mut Context<'w>,
    pub(super) clock: Clock,
}

impl<S: Host> Turn<'_, '_, S> {
    /// Counts and logs a close. The caller does the closing, and another turn settles it.
    #[cold]
    pub(super) fn close_for(&mut self, cause: Close, why: impl Display) {
        self.server.recorder.closed(cause);
        self.server.warn(Some(self.connection.peer()), format_args!("closing a connection: {why}"));
        self.clock.run_again();
    }
}

/// The time within a turn, and when the next turn is needed.
pub(super) struct Clock {
    now: Instant,
    began: Instant,
    steps: u32,
    /// There is more to do at once, after other connections have had a turn.
    is_unfinished: bool,
    alarm: Option<Instant>,
}

impl Clock {
    #[inline]
    pub(super) fn start() -> Self {
        let now = Instant::now();
        Self { now, began: now, steps: 0, is_unfinished: false, alarm: None }
    }

    /// The time when the clock was last read.
    #[inline]
    pub(super) fn now(&self) -> Instant {
        self.now
    }

    #[inline]
    pub(super) fn read(&mut self) -> Instant {
        self.now = Instant::now();
        self.now
    }

    /// Counts one step of work, and says whether the turn is over.
    #[inline]
    pub(super) fn step(&mut self) -> bool {
        self.steps += 1;
        // The clock is read early, in case handlers are slow, and then seldom.
        if self.steps >= 4 && (self.steps.is_power_of_two() || self.steps.is_multiple_of(32)) {
            let is_long = self.read() - self.began >= LONGEST_TURN || self.steps >= MOST_STEPS;
            self.is_unfinished |= is_long || !coop::has_budget_remaining();
        }
        self.is_unfinished
    }

    #[inline]
    pub(super) fn run_again(&mut self) {
        self.is_unfinished = true;
    }

    #[inline]
    pub(super) fn is_unfinished(&self) -> bool {
        self.is_unfinished
    }

    /// Whether `time` has come. If not, the connection has another turn by then.
    #[inline]
    pub(super) fn has_come(&mut self, time: Instant) -> bool {
        if time > self.now && self.alarm.is_none_or(|alarm| time < alarm) {
            self.alarm = Some(time);
        }
        time <= self.now
    }

    /// The earliest time that was asked about and has not come.
    pub(super) fn alarm(&self) -> Option<Instant> {
        self.alarm
    }
}

/// Polls the socket outside tokio's budget, which is left to handlers: a turn has limits of its own.
#[inline]
pub(super) fn poll_io<T>(cx: &mut Context<'_>, poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    pin!(coop::unconstrained(poll_fn(poll))).poll(cx)
}
