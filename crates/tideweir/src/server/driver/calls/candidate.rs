//! The next call of a connection, while it reserves its memory, is unpacked, or waits for another limit.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::Poll;
use std::thread;

use super::plan::Plan;
use crate::codec::{Room, ServerCodec};
use crate::flow::{Charge, Reservation};
use crate::server::Shared;
use crate::server::driver::host::{CallOf, Host};
use crate::server::driver::turn::Turn;

pub(super) struct Candidate<S: Host> {
    pub(super) call: CallOf<S>,
    pub(super) plan: Plan,
    /// The size of its request.
    pub(super) size: usize,
    charge: Charge,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It needs its overhead, its allowance, and this much for its decoded request.
    Reserving {
        decoded: usize,
        is_slow: bool,
    },
    Reserved,
    /// Unpacking it panicked.
    Broken,
}

/// A candidate that is being unpacked on the offload pool.
pub(super) type Unpacking<S> = Pin<Box<dyn Future<Output = thread::Result<Candidate<S>>> + Send>>;

impl<S: Host> Candidate<S> {
    pub(super) fn new(call: CallOf<S>, plan: Plan, size: usize, input: Reservation) -> Self {
        let charge = Charge { input, work: Reservation::default() };
        Self { call, plan, size, charge, stage: Stage::Reserving { decoded: 0, is_slow: false } }
    }

    pub(super) fn is_reserved(&self) -> bool {
        self.stage == Stage::Reserved
    }

    pub(super) fn is_broken(&self) -> bool {
        self.stage == Stage::Broken
    }

    /// Whether it can do without reservations of its own, if its connection's tab has room for it.
    pub(super) fn is_plain(&self) -> bool {
        !self.call.packed && self.charge.input.is_empty()
    }

    /// What it holds that no reservation pays for.
    pub(super) fn on_tab(&self) -> usize {
        if self.is_reserved() { 0 } else { self.plan.overhead }
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.charge.is_wanted()
    }

    /// Leaves the queue for memory, if it is there.
    pub(super) fn stop_reserving(&mut self) {
        if !self.is_reserved() {
            self.charge.work = Reservation::default();
        }
    }

    /// Reserves its memory and unpacks it. It gives `false` if the rest is for [`unpack_elsewhere`](Self::unpack_elsewhere).
    pub(super) fn poll_reserve(&mut self, turn: &Turn<'_, '_, S>) -> Poll<bool> {
        while let Stage::Reserving { decoded, is_slow } = self.stage {
            let needed = self.base().saturating_add(decoded);
            if !self.charge.work.poll_reserve(&turn.server.memory.work, needed, turn.cx.waker()) {
                return Poll::Pending;
            }
            // A spare can grow when it needs to, so it does not keep the doubling.
            self.charge.work.trim_spare(needed - decoded / 2);
            if is_slow {
                return Poll::Ready(false);
            }
            self.unpack(turn.server, true);
        }
        Poll::Ready(true)
    }

    pub(super) fn unpack_elsewhere(mut self, turn: &Turn<'_, '_, S>) -> Unpacking<S> {
        let connection = turn.connection.clone();
        Box::pin(turn.server.offload(move || {
            self.unpack(connection.server(), false);
            self
        }))
    }

    /// Gives up its reservations, if it has any, for the call that it becomes.
    pub(super) fn take_charge(&mut self) -> Option<Box<Charge>> {
        self.is_reserved().then(|| Box::new(mem::take(&mut self.charge)))
    }

    fn base(&self) -> usize {
        self.plan.overhead.saturating_add(self.plan.allowance)
    }

    fn unpack(&mut self, server: &Shared, is_io_thread: bool) {
        let (base, max_size) = (self.base(), server.settings.max_decoded_size);
        let (budget, reservation, max_depth) = (&server.memory.work, &mut self.charge.work, server.settings.max_depth);
        let mut room = Room { max_size, max_depth, is_io_thread, budget, reservation, base, refused: None };
        let unpack = || if self.call.packed { S::Codec::unpack(&mut self.call.request, &mut room) } else { Some(0) };
        self.stage = match (catch_unwind(AssertUnwindSafe(unpack)), room.refused) {
            (Ok(Some(decoded)), _) => {
                self.charge.work.shrink(base.saturating_add(decoded));
                Stage::Reserved
            }
            // Doubling keeps the work of all the attempts within twice that of the last.
            (Ok(None), Some(bytes)) => {
                Stage::Reserving { decoded: bytes.saturating_mul(2).min(max_size), is_slow: !is_io_thread }
            }
            (Ok(None), None) if is_io_thread => Stage::Reserving { decoded: 0, is_slow: true },
            _ => Stage::Broken,
        };
    }
}
