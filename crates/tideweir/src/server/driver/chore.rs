//! Having a codec's slow work done on another thread. Its connection reads nothing meanwhile.

use std::ops::ControlFlow::{Break, Continue};
use std::task::Poll;

use super::host::Host;
use super::intake::Next;
use super::turn::Turn;
use crate::codec::Chore;
use crate::flow::Pressure;
use crate::server::shared::RunningChore;
use crate::stats::{Close, Pause};

/// How far a chore has got.
pub(super) enum Errand {
    AwaitingMemory(Chore),
    Started(usize, RunningChore),
}

impl Errand {
    /// The memory that is set aside for it.
    #[inline]
    pub(super) fn memory(&self) -> usize {
        if let Self::Started(memory, _) = self { *memory } else { 0 }
    }
}

impl<S: Host> Turn<'_, '_, S> {
    /// Continues once there is no chore left to wait for.
    #[cold]
    pub(super) fn attend_to_chore(&mut self) -> Next {
        if let Some(Errand::AwaitingMemory(chore)) = &self.work.errand {
            let memory = chore.memory();
            self.account.update(self.memory());
            if memory > 0 && !self.account.allows(memory, Pressure::Free, self.cx.waker()) {
                return Break(Some(Pause::Memory));
            }
        }
        let (memory, mut running) = match self.work.errand.take() {
            Some(Errand::AwaitingMemory(chore)) => (chore.memory(), self.server.start_chore(chore)),
            Some(Errand::Started(memory, running)) => (memory, running),
            None => return Continue(()),
        };
        match running.as_mut().poll(self.cx) {
            Poll::Ready(Ok(())) => return Continue(()),
            Poll::Ready(Err(error)) => {
                self.close_for(Close::Protocol, error);
                self.end_input();
            }
            Poll::Pending => {
                self.work.errand = Some(Errand::Started(memory, running));
                self.account.update(self.memory());
            }
        }
        Break(None)
    }
}
