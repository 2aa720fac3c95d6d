use std::sync::Arc;

use super::guess::Guess;
use super::lanes::{Content, SMALL};
use super::reservation::{Budget, Reservation};

/// Each method has a guess for requests under 1 KiB, and one for each doubling of that.
const SIZES: usize = 20;
/// Methods that the service does not list are told apart by this many hashes of their names.
const NAMES: usize = 256;
/// What a call reserves for its reply, at the least, before its method has had one.
const FIRST_GUESS: usize = 1 << 10;

/// A server's memory: half for reading large messages, and half for running calls and sending their replies.
///
/// A call reserves input before work, and nothing that holds work waits for input, so the two cannot deadlock.
pub(crate) struct Memory {
    pub(crate) input: Arc<Budget>,
    pub(crate) work: Arc<Budget>,
    /// The most that a connection may reserve for calls whose replies must wait for an earlier one.
    pub(crate) most_ahead: usize,
    guesses: Box<[Guess]>,
}

/// The calls whose replies are expected to be alike. The default is for calls that get no reply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct GuessKey(u32);

/// The reservations of a call that is not on its connection's [`Tab`](super::Tab). They pass on to its reply.
#[derive(Default)]
pub(crate) struct Charge {
    pub(crate) input: Reservation,
    pub(crate) work: Reservation,
}

impl Memory {
    pub(crate) fn new(bytes: usize, methods: usize) -> Arc<Self> {
        let guesses: Box<[_]> = (0..1 + (NAMES + methods) * SIZES).map(|_| Guess::default()).collect();
        guesses[0].observe(0);
        let (input, work) = (Budget::new(bytes / 2, 0), Budget::new(bytes / 2, bytes / 8));
        Arc::new(Self { input, work, most_ahead: bytes / 8, guesses })
    }

    pub(crate) fn used(&self) -> usize {
        self.input.used() + self.work.used()
    }

    #[inline(always)]
    pub(crate) fn guess(&self, key: GuessKey) -> &Guess {
        &self.guesses[key.0 as usize]
    }

    /// What to reserve for a reply, if its method has had one. That is the worst case while replies back up, and for
    /// a reply that is not due, since it would be dropped if it fitted nowhere.
    pub(crate) fn allowance(&self, key: GuessKey, is_due: bool) -> Option<usize> {
        let sizes = self.guess(key).get()?;
        Some(if sizes.peak <= SMALL || !is_due || self.work.is_backed_up() { sizes.peak } else { sizes.mean })
    }

    /// What to reserve for a reply to a request of `size` before its method has had one.
    pub(crate) fn first_allowance(size: usize) -> usize {
        size.max(FIRST_GUESS)
    }

    /// Resizes `reservation` to a reply of `bytes` that has been made, and says whether it fits in either half. One
    /// that `is_ready` to leave is counted even if it does not. Neither waits, so the halves still cannot deadlock.
    pub(crate) fn cover_reply(&self, reservation: &mut Reservation, bytes: usize, is_ready: bool) -> bool {
        let content = if is_ready { Content::ReadyReply } else { Content::HeldReply };
        let fits = [&self.work, &self.input].into_iter().any(|half| reservation.cover_reply(half, bytes, content));
        if is_ready && !fits {
            *reservation = Reservation::overflow(&self.work, bytes);
        }
        fits
    }

    /// The size of reply that the budget must be [asked about](Budget::allows_poll) before a call is polled, if any.
    #[inline(always)]
    pub(crate) fn risk(&self, key: GuessKey, allowance: usize) -> Option<usize> {
        let peak = self.peak(key);
        (peak > allowance && (peak > SMALL || !self.work.has_room())).then_some(peak)
    }

    /// Whether a reply of `size` may leave even if it fits nowhere. While another one overflows, that takes one which
    /// is small, or no larger than the [risk](Self::risk) that its poll was allowed, so each thread adds one at most.
    pub(crate) fn may_overflow(&self, key: GuessKey, size: usize) -> bool {
        !self.work.is_overflowing() || size <= self.peak(key).max(SMALL)
    }

    #[inline(always)]
    fn peak(&self, key: GuessKey) -> usize {
        self.guess(key).get().map_or(0, |sizes| sizes.peak)
    }
}

impl GuessKey {
    /// The key for a request of `size` to the service's method at that position.
    #[inline(always)]
    pub(crate) fn listed(method: u32, size: usize) -> Self {
        Self::new(NAMES + method as usize, size)
    }

    #[inline]
    pub(crate) fn named(name: &[u8], size: usize) -> Self {
        Self::new(name.iter().fold(0, |hash: usize, byte| hash.wrapping_mul(31) ^ usize::from(*byte)) % NAMES, size)
    }

    #[inline(always)]
    fn new(row: usize, size: usize) -> Self {
        let column = if size < 1 << 10 { 0 } else { (size.ilog2() as usize - 9).min(SIZES - 1) };
        Self((1 + row * SIZES + column) as u32)
    }
}

impl Charge {
    /// Whether others wait for memory that it holds.
    pub(crate) fn is_wanted(&self) -> bool {
        self.input.is_wanted() || self.work.is_wanted()
    }
}
