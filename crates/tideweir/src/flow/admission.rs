use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;

use super::{Ticket, Waiters, Watermarks};
use crate::sync::AtomicU64;

/// The watermarks on the calls in flight on a whole server.
///
/// The count never passes the high watermark. Just below it the server is *crowded* until the count is back at the
/// low one, and what room is left goes only to connections that hold less than an even share of that room. So greedy
/// connections are paused while modest ones carry on.
pub(crate) struct Admission {
    marks: Watermarks,
    load: AtomicU64,
    /// Connections with calls in flight, which are paused until the low watermark.
    greedy: Waiters,
    /// Connections with none, which need only one free permit.
    starved: Waiters,
}

/// One word, so that its parts change together.
#[derive(Clone, Copy)]
struct Load {
    calls: usize,
    connections: usize,
    crowded: bool,
}

impl Load {
    fn unpack(word: u64) -> Self {
        Self { calls: word as u32 as usize, connections: (word << 1 >> 33) as usize, crowded: word >> 63 == 1 }
    }

    fn pack(self) -> u64 {
        self.calls as u64 | (self.connections as u64) << 32 | u64::from(self.crowded) << 63
    }
}

impl Admission {
    pub(crate) fn new(marks: Watermarks) -> Self {
        Self { marks, load: AtomicU64::new(0), greedy: Waiters::default(), starved: Waiters::default() }
    }

    pub(crate) fn in_flight(&self) -> usize {
        Load::unpack(self.load.load(SeqCst)).calls
    }

    fn grant(&self, held: usize, exempt: bool) -> bool {
        let Watermarks { high, low } = self.marks;
        let crowded_from = (high - high / 16).max(low.saturating_add(1)).min(high);
        let grant = |word| {
            let Load { calls, connections, crowded } = Load::unpack(word);
            let room = high.saturating_sub(calls);
            let modest = || held == 0 || held < room / (connections + 1);
            (exempt || (room > 0 && (!crowded || modest()))).then(|| {
                let crowded = crowded || calls + 1 >= crowded_from;
                Load { calls: calls + 1, connections: connections + usize::from(held == 0), crowded }.pack()
            })
        };
        self.load.fetch_update(SeqCst, SeqCst, grant).is_ok()
    }

    fn give_back(&self, count: usize, was_last: bool) {
        let mut still_crowded = false;
        let _ = self.load.fetch_update(SeqCst, SeqCst, |word| {
            let Load { calls, connections, crowded } = Load::unpack(word);
            let (calls, connections) = (calls - count, connections - usize::from(was_last));
            still_crowded = crowded && calls > self.marks.low;
            Some(Load { calls, connections, crowded: still_crowded }.pack())
        });
        if still_crowded {
            self.starved.wake(count);
        } else {
            self.starved.wake_all();
            self.greedy.wake_all();
        }
    }
}

/// The permits that one connection holds, one for each call in flight. Dropping it gives them all back.
///
/// A call that ends at once leaves its permit to the next, so a whole batch touches the shared count twice.
pub(crate) struct Permits {
    admission: Arc<Admission>,
    held: usize,
    greedy: Ticket,
    starved: Ticket,
}

impl Permits {
    pub(crate) fn new(admission: Arc<Admission>) -> Self {
        Self { admission, held: 0, greedy: Ticket::default(), starved: Ticket::default() }
    }

    /// Makes sure of a permit for one call beyond those in flight, or arranges for `waker` to be woken.
    #[inline]
    pub(crate) fn acquire(&mut self, in_flight: usize, exempt: bool, waker: &Waker) -> bool {
        self.held > in_flight || self.acquire_another(exempt, waker)
    }

    fn acquire_another(&mut self, exempt: bool, waker: &Waker) -> bool {
        let admission = &*self.admission;
        if !admission.grant(self.held, exempt) {
            match self.held {
                0 => admission.starved.join(&mut self.starved, waker),
                _ => admission.greedy.join(&mut self.greedy, waker),
            }
            if !admission.grant(self.held, exempt) {
                return false;
            }
        }
        self.held += 1;
        admission.greedy.leave(&mut self.greedy);
        admission.starved.leave(&mut self.starved);
        true
    }

    /// Gives back all but the permits of the calls in flight.
    #[inline]
    pub(crate) fn settle(&mut self, in_flight: usize) {
        if self.held > in_flight {
            self.admission.give_back(self.held - in_flight, in_flight == 0);
            self.held = in_flight;
        }
    }

    /// Gives back spare permits if the server is crowded, so that a greedy connection cannot just reuse its own.
    ///
    /// Returns whether they are meant for connections that have none, which must then run before this one asks again.
    pub(crate) fn share(&mut self, in_flight: usize) -> bool {
        if self.held <= in_flight || !Load::unpack(self.admission.load.load(SeqCst)).crowded {
            return false;
        }
        let is_wanted = !self.admission.starved.is_empty();
        self.settle(in_flight);
        is_wanted
    }

    #[inline]
    pub(crate) fn stop_waiting(&mut self) {
        self.admission.greedy.leave(&mut self.greedy);
        // A permit may have been freed for this connection alone.
        if self.admission.starved.leave(&mut self.starved) {
            self.admission.starved.wake(1);
        }
    }
}

impl Drop for Permits {
    fn drop(&mut self) {
        self.stop_waiting();
        self.settle(0);
    }
}
