use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tideweir::codec::Chore;

use crate::WireError;
use crate::transport::zlib::{self, Inflated};

/// The most that is inflated on the I/O thread, which is as much as one read brings.
const INLINE: usize = 64 << 10;

/// Inflates replies. A large one takes two chores: one measures it, so that the other can reserve its exact size.
#[derive(Default)]
pub(super) struct Inflation {
    /// Whoever drives the codec has asked for chores, and so will run them.
    may_defer: bool,
    deferred: Option<Box<Deferred>>,
}

struct Deferred {
    chore: Option<Chore>,
    outcome: Arc<OnceLock<Result<Inflated, WireError>>>,
}

impl Inflation {
    #[inline]
    pub(super) fn chore(&mut self) -> Option<Chore> {
        self.may_defer = true;
        self.deferred.as_mut()?.chore.take()
    }

    /// Inflates `deflated`, which starts at `offset` in the input, or returns `None` until a chore has done that.
    #[inline(never)]
    pub(super) fn inflate(&mut self, deflated: &[u8], offset: usize, limit: usize) -> Result<Option<Bytes>, WireError> {
        let room = match self.deferred.as_ref().map(|deferred| deferred.outcome.get()) {
            None if !self.may_defer || limit <= INLINE => return zlib::inflate(deflated, limit).map(Some),
            None => match zlib::inflate(deflated, INLINE) {
                Err(WireError::TooLarge { .. }) => 0,
                inflated => return inflated.map(Some),
            },
            Some(None) => return Ok(None),
            Some(Some(Err(error))) => return Err(error.clone()),
            Some(Some(Ok(Inflated::Needs(size)))) => *size,
            Some(Some(Ok(Inflated::Whole(message)))) => {
                let message = message.clone();
                self.deferred = None;
                return Ok(Some(message));
            }
        };
        let (outcome, range) = (Arc::new(OnceLock::new()), offset..offset + deflated.len());
        let slot = outcome.clone();
        let work =
            move |input: &[u8]| _ = slot.set(zlib::inflate_within(input.get(range).unwrap_or_default(), room, limit));
        self.deferred = Some(Box::new(Deferred { chore: Some(Chore::compute(room, work)), outcome }));
        Ok(None)
    }
}
