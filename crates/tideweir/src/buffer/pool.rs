//! Size classes of reusable memory.
//!
//! A buffer may come back while `Bytes` cut from it are still alive. It stays on its shelf, and is handed out again
//! only once they are gone.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::ops::{Deref, DerefMut};

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;

const SMALLEST: usize = 64;
/// Classes up to this size are kept by each thread; larger ones by the process.
pub(super) const LARGEST_LOCAL: usize = 64 << 10;
const LARGEST_SHARED: usize = 16 << 20;
const LOCAL_BYTES_PER_CLASS: usize = 512 << 10;
const SHARED_BYTES: usize = 32 << 20;
const LOCAL_CLASSES: usize = class(LARGEST_LOCAL) + 1;

thread_local! {
    static LOCAL: RefCell<[Shelf; LOCAL_CLASSES]> = const { RefCell::new([const { Shelf(VecDeque::new()) }; _]) };
}

/// Large buffers with their sizes, the most recently returned last.
static SHARED: Mutex<VecDeque<(usize, BytesMut)>> = Mutex::new(VecDeque::new());

/// Memory on loan from the pool, returned when dropped.
#[derive(Default)]
pub(super) struct Buffer {
    bytes: BytesMut,
    size: usize,
}

impl Buffer {
    /// An empty buffer with room for at least `capacity` bytes.
    #[inline]
    pub(super) fn new(capacity: usize) -> Self {
        let size = round_up(capacity);
        Self::reuse(size).unwrap_or_else(|| Self { bytes: BytesMut::with_capacity(size), size })
    }

    /// Like `new`, but only if the pool already has the memory.
    #[inline]
    pub(super) fn reuse(capacity: usize) -> Option<Self> {
        let size = round_up(capacity);
        let bytes = if size <= LARGEST_LOCAL {
            LOCAL.try_with(|shelves| shelves.borrow_mut()[class(size)].take(size)).ok()??
        } else {
            take_shared(size)?
        };
        Some(Self { bytes, size })
    }

    /// The size of the whole allocation, however much of it has been cut off.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub(super) fn room(&self) -> usize {
        self.bytes.capacity() - self.bytes.len()
    }

    fn give_back(&mut self) {
        let (mut bytes, size) = (mem::take(&mut self.bytes), self.size);
        bytes.clear();
        if size <= LARGEST_LOCAL {
            // A thread that is ending has no shelves, and simply frees the memory.
            let _ = LOCAL.try_with(|shelves| shelves.borrow_mut()[class(size)].put(bytes, size));
        } else if size <= LARGEST_SHARED {
            let mut shared = SHARED.lock();
            shared.push_back((size, bytes));
            while shared.iter().map(|(size, _)| size).sum::<usize>() > SHARED_BYTES {
                shared.pop_front();
            }
        }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.size != 0 {
            self.give_back();
        }
    }
}

impl Deref for Buffer {
    type Target = BytesMut;

    #[inline]
    fn deref(&self) -> &BytesMut {
        &self.bytes
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut BytesMut {
        &mut self.bytes
    }
}

pub(super) fn copy(bytes: &[u8]) -> Bytes {
    if bytes.is_empty() {
        return Bytes::new();
    }
    let mut buffer = Buffer::new(bytes.len());
    buffer.extend_from_slice(bytes);
    buffer.split().freeze()
}

/// Buffers of one size, the most recently returned last.
struct Shelf(VecDeque<BytesMut>);

impl Shelf {
    /// The newest buffer is free if its call ended at once; otherwise the oldest is the likeliest to be.
    #[inline]
    fn take(&mut self, size: usize) -> Option<BytesMut> {
        if self.0.back_mut()?.try_reclaim(size) {
            return self.0.pop_back();
        }
        if self.0.front_mut()?.try_reclaim(size) {
            return self.0.pop_front();
        }
        self.0.rotate_left(1);
        None
    }

    #[inline]
    fn put(&mut self, bytes: BytesMut, size: usize) {
        if self.0.len() * size >= LOCAL_BYTES_PER_CLASS {
            self.0.pop_front();
        }
        self.0.push_back(bytes);
    }
}

fn take_shared(size: usize) -> Option<BytesMut> {
    let mut shared = SHARED.lock();
    let free = shared.iter_mut().rposition(|(held, bytes)| *held == size && bytes.try_reclaim(size))?;
    shared.remove(free).map(|(_, bytes)| bytes)
}

/// Small classes double. Large ones go in four steps to the next power of two, to waste at most a fifth.
#[inline]
pub(super) fn round_up(capacity: usize) -> usize {
    let power = capacity.max(SMALLEST).next_power_of_two();
    if power <= LARGEST_LOCAL { power } else { capacity.next_multiple_of(power / 8) }
}

const fn class(size: usize) -> usize {
    (size / SMALLEST).trailing_zeros() as usize
}
