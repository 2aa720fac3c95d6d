use std::collections::VecDeque;

use crate::buffer::WriteBuf;

/// A connection's replies, as bytes: those that may leave, and those held back behind an unfinished call.
#[derive(Default)]
pub(crate) struct Replies {
    /// What may be written to the socket.
    pub(crate) ready: WriteBuf,
    /// An entry for each reserved place, from the oldest that is unfinished.
    reserved: VecDeque<Reserved>,
    first: u64,
    held_len: usize,
    held_memory: usize,
    cut: bool,
    discarded: WriteBuf,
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

    pub(crate) fn write<T>(&mut self, place: Place, encode: impl FnOnce(&mut WriteBuf) -> T) -> T {
        let result = encode(self.open(place));
        self.close(place);
        result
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

    /// Says that nothing more goes to `place`, and releases whatever waited only for that.
    #[inline]
    pub(crate) fn finish(&mut self, place: Place) {
        if let (Place::Reserved(number), false) = (place, self.cut) {
            self.reserved[(number - self.first) as usize].finished = true;
            self.release();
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
        self.ready = WriteBuf::new();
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

    #[inline]
    pub(crate) fn memory(&self) -> usize {
        self.ready.memory() + self.held_memory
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
    }

    fn release(&mut self) {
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
        replies.write(Place::Back, |out| _ = out.room(1));
        assert!(replies.memory() > 0);
        replies.finish(oldest);
        assert_eq!(replies.memory(), 0);
    }
}
