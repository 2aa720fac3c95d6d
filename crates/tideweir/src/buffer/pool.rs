//! Size classes of reusable memory.
//!
//! A buffer may come back while `Bytes` cut from it are still alive. It stays on its shelf, and is handed out again
//! only once they are gone.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Deref;

use bytes::{Buf, Bytes, BytesMut};
use parking_lot::Mutex;

const SMALLEST: usize = 64;
/// Classes up to this size are kept by each thread; larger ones by the process.
pub(super) const LARGEST_LOCAL: usize = 64 << 10;
const LARGEST_SHARED: usize = 16 << 20;
const LOCAL_BYTES_PER_CLASS: usize = 512 << 10;
const SHARED_BYTES: usize = 32 << 20;
const LOCAL_CLASSES: usize = class(LARGEST_LOCAL) + 1;

thread_local! {
    static LOCAL: RefCell<[Shelf; LOCAL_CLASSES]> = const { RefCell::new([const { Shelf::new() }; _]) };
}

/// Large blocks, the most recently returned last.
static SHARED: Mutex<VecDeque<Box<Block>>> = Mutex::new(VecDeque::new());

/// Memory on loan from the pool, returned when dropped. It dereferences to its contents.
///
/// It is a single pointer because it moves several times in each call, and moving a wider value just after writing
/// one of its fields stalls the processor.
#[derive(Default)]
pub(super) struct Buffer(Option<Box<Block>>);

struct Block {
    bytes: BytesMut,
    size: usize,
}

impl Buffer {
    /// An empty buffer with room for at least `capacity` bytes.
    #[inline(always)]
    pub(super) fn new(capacity: usize) -> Self {
        let size = round_up(capacity);
        Self(Some(take(size).unwrap_or_else(|| Block::new(size))))
    }

    /// Like `new`, but only if the pool already has the memory.
    pub(super) fn reuse(capacity: usize) -> Option<Self> {
        take(round_up(capacity)).map(|block| Self(Some(block)))
    }

    /// The size of the whole allocation, however much of it has been cut off.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.0.as_ref().map_or(0, |block| block.size)
    }

    #[inline]
    pub(super) fn room(&self) -> usize {
        self.0.as_ref().map_or(0, |block| block.bytes.capacity() - block.bytes.len())
    }

    /// Appends `bytes` if there is room for them, and says whether there was.
    #[inline(always)]
    pub(super) fn try_put(&mut self, bytes: &[u8]) -> bool {
        let has_room = |block: &&mut Box<Block>| block.bytes.capacity() - block.bytes.len() >= bytes.len();
        self.0.as_mut().filter(has_room).map(|block| block.bytes.extend_from_slice(bytes)).is_some()
    }

    /// Appends `bytes`, for which there is room.
    #[inline(always)]
    pub(super) fn put(&mut self, bytes: &[u8]) {
        assert!(self.try_put(bytes) || bytes.is_empty());
    }

    #[inline]
    pub(super) fn advance(&mut self, len: usize) {
        self.0.iter_mut().for_each(|block| block.bytes.advance(len));
    }

    /// Cuts off the first `len` bytes, without a copy.
    #[inline]
    pub(super) fn split_to(&mut self, len: usize) -> Bytes {
        self.0.as_mut().map(|block| block.bytes.split_to(len).freeze()).unwrap_or_default()
    }

    #[inline]
    pub(super) fn split(&mut self) -> Bytes {
        self.split_to(self.len())
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> Option<&mut BytesMut> {
        self.0.as_mut().map(|block| &mut block.bytes)
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.0.take() {
            give_back(block);
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |block| &block.bytes)
    }
}

#[inline(always)]
pub(super) fn copy(bytes: &[u8]) -> Bytes {
    if bytes.is_empty() {
        return Bytes::new();
    }
    let mut buffer = Buffer::new(bytes.len());
    buffer.put(bytes);
    buffer.split()
}

impl Block {
    #[cold]
    fn new(size: usize) -> Box<Self> {
        Box::new(Self { bytes: BytesMut::with_capacity(size), size })
    }

    #[inline]
    fn reclaim(&mut self) -> bool {
        self.bytes.try_reclaim(self.size)
    }
}

#[inline]
fn take(size: usize) -> Option<Box<Block>> {
    if size > LARGEST_LOCAL {
        return take_shared(size);
    }
    LOCAL.try_with(|shelves| shelves.borrow_mut()[class(size)].take()).ok()?
}

#[inline]
fn give_back(mut block: Box<Block>) {
    block.bytes.clear();
    if block.size > LARGEST_LOCAL {
        return give_back_shared(block);
    }
    // A thread that is ending has no shelves, and simply frees the memory.
    let _ = LOCAL.try_with(|shelves| shelves.borrow_mut()[class(block.size)].put(block));
}

#[inline(never)]
fn take_shared(size: usize) -> Option<Box<Block>> {
    let mut shared = SHARED.lock();
    let free = shared.iter_mut().rposition(|block| block.size == size && block.reclaim())?;
    shared.remove(free)
}

#[inline(never)]
fn give_back_shared(block: Box<Block>) {
    if block.size <= LARGEST_SHARED {
        let mut shared = SHARED.lock();
        shared.push_back(block);
        while shared.iter().map(|block| block.size).sum::<usize>() > SHARED_BYTES {
            shared.pop_front();
        }
    }
}

/// Blocks of one size.
struct Shelf {
    /// The one returned last, which is free again if its call ended at once.
    newest: Option<Box<Block>>,
    /// The others, oldest first.
    older: VecDeque<Box<Block>>,
}

impl Shelf {
    const fn new() -> Self {
        Self { newest: None, older: VecDeque::new() }
    }

    #[inline]
    fn take(&mut self) -> Option<Box<Block>> {
        self.newest.take_if(|block| block.reclaim()).or_else(|| self.take_older())
    }

    /// The youngest is the likeliest to be in the cache, and the oldest to be free.
    #[inline(never)]
    fn take_older(&mut self) -> Option<Box<Block>> {
        let free = self.older.pop_back_if(|block| block.reclaim());
        let free = free.or_else(|| self.older.pop_front_if(|block| block.reclaim()));
        if free.is_none() && !self.older.is_empty() {
            self.older.rotate_left(1);
        }
        free
    }

    #[inline]
    fn put(&mut self, block: Box<Block>) {
        if let Some(displaced) = self.newest.replace(block) {
            self.put_older(displaced);
        }
    }

    #[inline(never)]
    fn put_older(&mut self, block: Box<Block>) {
        if self.older.len() * block.size >= LOCAL_BYTES_PER_CLASS {
            self.older.pop_front();
        }
        self.older.push_back(block);
    }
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
