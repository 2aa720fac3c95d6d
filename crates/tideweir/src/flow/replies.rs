use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;

use super::memory::Charge;
use crate::buffer::WriteBuf;

/// A connection's replies, as bytes: those that may leave, and those held back behind an unfinished call.
#[derive(Default)]
pub(crate) struct Replies {
    /// What may be written to the socket.
    ready: WriteBuf,
    written: u64,
    /// An entry for each reserved place, from the oldest that is unfinished.
    reserved: VecDeque<Reserved>,
    first: u64,
    held_len: usize,
    held_memory: usize,
    cut: bool,
    discarded: WriteBuf,
    /// The reservations of ready replies, each with the count of written bytes at which its reply has left.
    leaving: VecDeque<(u64, Cover)>,
    /// The reservations of held replies, by the value of `first` at which they are released.
    waiting: BTreeMap<u64, Vec<Cover>>,
    covered: usize,
}

/// Bytes of the buffers that are paid for by `charge`, or else by their owner.
struct Cover {
    bytes: usize,
    charge: Option<Box<Charge>>,
}

/// Where a reply goes in the order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// Ahead of all that is held back.
    Front,
    /// After the replies of all calls so far.
    Back,
    Reserved(u64),
}

#[derive(Default)]
struct Reserved {
    reply: WriteBuf,
    /// What was written at the back before the next place was reserved.
    after: WriteBuf,
    finished: bool,
    is_end: bool,
}

impl Replies {
    /// Keeps a place at the back for a call that has not finished.
    pub(crate) fn reserve(&mut self) -> Place {
        if self.cut {
            return Place::Front;
        }
        self.reserved.push_back(Reserved::default());
        Place::Reserved(self.first + self.reserved.len() as u64 - 1)
    }

    /// Whether bytes written to `place` could leave at once.
    #[inline]
    pub(crate) fn is_due(&self, place: Place) -> bool {
        match place {
            Place::Front => true,
            Place::Back => self.reserved.is_empty(),
            Place::Reserved(number) => number == self.first || self.cut,
        }
    }

    /// The buffer for `place`. [`close`](Self::close) must follow.
    #[inline(always)]
    pub(crate) fn open(&mut self, place: Place) -> &mut WriteBuf {
        if self.is_plain() { &mut self.ready } else { self.open_elsewhere(place) }
    }

    /// Counts what was written since [`open`](Self::open).
    #[inline(always)]
    pub(crate) fn close(&mut self, place: Place) {
        if !self.is_plain() {
            self.close_elsewhere(place);
        }
    }

    /// Keeps `charge`, which pays for the last `bytes` that were written to `place`, until those have been sent.
    pub(crate) fn cover(&mut self, place: Place, bytes: usize, charge: Option<Box<Charge>>) {
        let cover = Cover { bytes, charge };
        match place {
            _ if self.cut => return,
            _ if self.is_due(place) => self.leaving.push_back((self.written + self.ready.len() as u64, cover)),
            Place::Reserved(number) => self.waiting.entry(number).or_default().push(cover),
            _ => self.waiting.entry(self.first + self.reserved.len() as u64).or_default().push(cover),
        }
        self.covered += bytes;
    }

    /// Writes once to `io`, and frees the reservations of the replies that have left.
    #[inline]
    pub(crate) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        io: &mut (impl AsyncWrite + Unpin),
    ) -> Poll<io::Result<usize>> {
        let len = ready!(self.ready.poll_write(cx, io))?;
        self.written += len as u64;
        self.uncover_sent();
        Poll::Ready(Ok(len))
    }

    /// Says that nothing more goes to `place`, and releases whatever waited only for that.
    #[inline(always)]
    pub(crate) fn finish(&mut self, place: Place) {
        if let (Place::Reserved(number), false) = (place, self.cut) {
            self.release(number);
        }
    }

    /// Ends the replies at `place`: what is before it still leaves, and nothing after it does.
    pub(crate) fn end_at(&mut self, place: Place) {
        match if place == Place::Back { self.reserve() } else { place } {
            place @ Place::Reserved(number) if !self.cut => {
                self.reserved[(number - self.first) as usize].is_end = true;
                self.finish(place);
            }
            _ => self.cut(),
        }
    }

    /// Drops everything, now and from now on.
    pub(crate) fn abandon(&mut self) {
        self.cut();
        (self.ready, self.leaving, self.covered) = Default::default();
    }

    /// Whether replies can no longer be delivered.
    #[inline]
    pub(crate) fn is_cut(&self) -> bool {
        self.cut
    }

    /// The bytes that have not been written, held back or not.
    #[inline]
    pub(crate) fn unsent(&self) -> usize {
        self.ready.len() + self.held_len
    }

    /// The bytes that may be written now.
    #[inline]
    pub(crate) fn ready(&self) -> usize {
        self.ready.len()
    }

    /// The bytes that have ever been written.
    #[inline]
    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    /// The memory that no [cover](Self::cover) pays for.
    #[inline]
    pub(crate) fn uncovered(&self) -> usize {
        (self.ready.memory() + self.held_memory).saturating_sub(self.covered)
    }

    /// Whether others wait for memory that its replies hold.
    pub(crate) fn is_wanted(&self) -> bool {
        let covers = self.leaving.iter().map(|(_, cover)| cover).chain(self.waiting.values().flatten());
        covers.flat_map(|cover| &cover.charge).any(|charge| charge.is_wanted())
    }

    #[inline]
    fn uncover_sent(&mut self) {
        while let Some((_, cover)) = self.leaving.pop_front_if(|(end, _)| *end <= self.written) {
            self.covered -= cover.bytes;
        }
    }

    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.reserved.is_empty() && !self.cut
    }

    #[inline(never)]
    fn open_elsewhere(&mut self, place: Place) -> &mut WriteBuf {
        match self.held(place).map(|held| (held.len(), held.memory())) {
            Some((len, memory)) => {
                (self.held_len, self.held_memory) = (self.held_len - len, self.held_memory - memory);
                self.held(place).expect("found above")
            }
            None if self.cut => &mut self.discarded,
            None => &mut self.ready,
        }
    }

    #[inline(never)]
    fn close_elsewhere(&mut self, place: Place) {
        let (len, memory) = self.held(place).map_or((0, 0), |held| (held.len(), held.memory()));
        (self.held_len, self.held_memory) = (self.held_len + len, self.held_memory + memory);
        self.discarded = WriteBuf::new();
    }

    /// The buffer for `place`, if what is written there is held back.
    fn held(&mut self, place: Place) -> Option<&mut WriteBuf> {
        match place {
            _ if self.is_due(place) => None,
            Place::Reserved(number) => Some(&mut self.reserved[(number - self.first) as usize].reply),
            _ => self.reserved.back_mut().map(|last| &mut last.after),
        }
    }

    fn cut(&mut self) {
        (self.cut, self.held_len, self.held_memory) = (true, 0, 0);
        self.reserved.clear();
        self.covered -= std::mem::take(&mut self.waiting).values().flatten().map(|cover| cover.bytes).sum::<usize>();
    }

    #[inline(never)]
    fn release(&mut self, finished: u64) {
        self.reserved[(finished - self.first) as usize].finished = true;
        while let Some(Reserved { after, is_end, .. }) = self.reserved.pop_front_if(|oldest| oldest.finished) {
            if is_end {
                return self.cut();
            }
            self.first += 1;
            let next = self.reserved.front_mut().map(|next| std::mem::take(&mut next.reply));
            for bytes in [after].into_iter().chain(next) {
                self.held_len -= bytes.len();
                self.held_memory -= bytes.memory();
                if !bytes.is_empty() {
                    self.ready.append(bytes);
                }
            }
            if !self.waiting.is_empty() {
                self.release_covers();
            }
        }
    }

    #[cold]
    fn release_covers(&mut self) {
        for mut cover in self.waiting.remove(&self.first).into_iter().flatten() {
            if let Some(charge) = &mut cover.charge {
                charge.work.set_ready();
            }
            self.leaving.push_back((self.written + self.ready.len() as u64, cover));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_buffer_that_stayed_empty_is_no_longer_counted_once_released() {
        let mut replies = Replies::default();
        let oldest = replies.reserve();
        replies.open(Place::Back).room(1);
        replies.close(Place::Back);
        assert!(replies.uncovered() > 0);
        replies.finish(oldest);
        assert_eq!(replies.uncovered(), 0);
    }
}
