//! Size classes of reusable memory.
//!
//! A buffer may come back while `Bytes` cut from it are still alive. It stays on its shelf, and is handed out again
//! only once they are gone.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Deref;

use bytes::{Buf, Bytes, BytesMut};
use parking_lot::Mutex;

const SMALLEST: usize = 64;
/// Classes up to this size are kept by each thread; larger ones by the process.
pub(super) const LARGEST_LOCAL: usize = 64 << 10;
pub(super) const LARGEST_SHARED: usize = 16 << 20;
const LOCAL_BYTES_PER_CLASS: usize = 512 << 10;
const SHARED_BYTES: usize = 32 << 20;
const LOCAL_CLASSES: usize = class(LARGEST_LOCAL) + 1;

thread_local! {
    static LOCAL: [Shelf; LOCAL_CLASSES] = const { [const { Shelf::new() }; _] };
}

/// Large blocks, the most recently returned last.
static SHARED: Mutex<VecDeque<Spare>> = Mutex::new(VecDeque::new());

struct Spare {
    block: Box<Block>,
    /// Whether the block has lain here since the last call of [`release_idle`].
    is_idle: bool,
}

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
        Self(Some(Block::take(round_up(capacity))))
    }

    /// Like `new`, but only if the pool already has the memory.
    pub(super) fn reuse(capacity: usize) -> Option<Self> {
        take(round_up(capacity)).map(|block| Self(Some(block)))
    }

    /// Makes room for `capacity` bytes in all, and keeps the contents.
    pub(super) fn enlarge(&mut self, capacity: usize) {
        let size = round_up(capacity);
        match &mut self.0 {
            // Memory that the pool does not keep is fresh from the kernel, and costs more to touch than to copy. The
            // allocator can move such pages without touching them.
            Some(block) if block.size.min(size) > LARGEST_SHARED => {
                let mut bytes = Vec::from(std::mem::take(&mut block.bytes));
                bytes.reserve_exact(size - bytes.len());
                ask_for_huge_pages(bytes.as_mut_ptr(), bytes.capacity());
                **block = Block { size: bytes.capacity(), bytes: Bytes::from(bytes).into() };
            }
            _ => self.move_to(Self::new(size)),
        }
    }

    pub(super) fn move_to(&mut self, mut other: Self) {
        other.put(self);
        *self = other;
    }

    /// The size of the whole allocation, however much of it has been cut off.
    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        self.0.as_ref().map_or(0, |block| block.size)
    }

    #[inline(always)]
    pub(super) fn room(&self) -> usize {
        self.0.as_ref().map_or(0, |block| block.bytes.capacity() - block.bytes.len())
    }

    /// Appends `bytes` if there is room for them, and says whether there was.
    #[inline(always)]
    #[allow(
        unsafe_code,
        reason = "`extend_from_slice` is not inlined, which costs a small call a twentieth of its time"
    )]
    pub(super) fn try_put(&mut self, bytes: &[u8]) -> bool {
        let Some(held) = self.bytes_mut() else { return false };
        let len = held.len() + bytes.len();
        let Some(room) = held.spare_capacity_mut().get_mut(..bytes.len()) else { return false };
        room.write_copy_of_slice(bytes);
        // SAFETY: the bytes from the old length up to `len` lie within the capacity, and have just been written.
        unsafe { held.set_len(len) };
        true
    }

    /// Appends `bytes`, for which there is room.
    #[inline(always)]
    pub(super) fn put(&mut self, bytes: &[u8]) {
        assert!(self.try_put(bytes) || bytes.is_empty());
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, len: usize) {
        self.0.iter_mut().for_each(|block| block.bytes.advance(len));
    }

    /// Cuts off the first `len` bytes, without a copy.
    #[inline(always)]
    pub(super) fn split_to(&mut self, len: usize) -> Bytes {
        self.0.as_mut().map(|block| block.bytes.split_to(len).freeze()).unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn split(&mut self) -> Bytes {
        self.split_to(self.len())
    }

    #[inline(always)]
    pub(super) fn bytes_mut(&mut self) -> Option<&mut BytesMut> {
        self.0.as_mut().map(|block| &mut block.bytes)
    }
}

impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(block) = self.0.take() {
            give_back(block);
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |block| &block.bytes)
    }
}

#[inline(always)]
pub(super) fn copy(bytes: &[u8]) -> Bytes {
    if bytes.is_empty() { Bytes::new() } else { copy_mut(bytes).freeze() }
}

#[inline(never)]
fn copy_mut(bytes: &[u8]) -> BytesMut {
    let mut block = Block::take(round_up(bytes.len()));
    block.bytes.extend_from_slice(bytes);
    let copy = block.bytes.split();
    shelve(block);
    copy
}

impl Block {
    #[inline(always)]
    fn take(size: usize) -> Box<Self> {
        take(size).unwrap_or_else(|| Self::new(size))
    }

    #[cold]
    fn new(size: usize) -> Box<Self> {
        let mut bytes = BytesMut::with_capacity(size);
        if size > LARGEST_SHARED {
            ask_for_huge_pages(bytes.as_mut_ptr(), size);
        }
        Box::new(Self { bytes, size })
    }

    #[inline(always)]
    fn reclaim(&mut self) -> bool {
        self.bytes.try_reclaim(self.size)
    }
}

#[inline(always)]
fn take(size: usize) -> Option<Box<Block>> {
    if size > LARGEST_LOCAL {
        return take_shared(size);
    }
    LOCAL.try_with(|shelves| shelves[class(size)].take()).ok()?
}

#[inline(never)]
fn give_back(mut block: Box<Block>) {
    block.bytes.clear();
    shelve(block);
}

#[inline(always)]
fn shelve(block: Box<Block>) {
    if block.size > LARGEST_LOCAL {
        return give_back_shared(block);
    }
    // A thread that is ending has no shelves, and simply frees the memory.
    let _ = LOCAL.try_with(|shelves| shelves[class(block.size)].put(block));
}

#[inline(never)]
fn take_shared(size: usize) -> Option<Box<Block>> {
    let mut shared = SHARED.lock();
    let free = shared.iter_mut().rposition(|spare| spare.block.size == size && spare.block.reclaim())?;
    shared.remove(free).map(|spare| spare.block)
}

#[inline(never)]
fn give_back_shared(block: Box<Block>) {
    if block.size <= LARGEST_SHARED {
        let mut shared = SHARED.lock();
        shared.push_back(Spare { block, is_idle: false });
        while shared.iter().map(|spare| spare.block.size).sum::<usize>() > SHARED_BYTES {
            shared.pop_front();
        }
    }
}

/// Frees the large spare buffers that have not been used since the last call of this function.
///
/// The pool keeps up to 32 MiB of them, and has no timer. A program that should shrink when it is quiet can call this
/// every second or so, which leaves alone the buffers that steady traffic reuses.
pub fn release_idle() {
    SHARED.lock().retain_mut(|spare| !std::mem::replace(&mut spare.is_idle, true));
}

/// Faults on small pages take most of the time of receiving a very large message.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn ask_for_huge_pages(allocation: *mut u8, size: usize) {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "filling 64 MiB of fresh memory takes 7 ms on huge pages, and 47 ms on small ones")]
    {
        let offset = allocation.addr() % rustix::param::page_size();
        let start = allocation.wrapping_sub(offset).cast();
        // SAFETY: these are the pages that hold the allocation, and this advice changes neither contents nor access.
        let _ = unsafe { rustix::mm::madvise(start, offset + size, rustix::mm::Advice::LinuxHugepage) };
    }
}

/// Blocks of one size.
struct Shelf {
    /// The one returned last, which is free again if its call ended at once.
    newest: Cell<Option<Box<Block>>>,
    /// The others, oldest first.
    older: RefCell<VecDeque<Box<Block>>>,
}

impl Shelf {
    const fn new() -> Self {
        Self { newest: Cell::new(None), older: RefCell::new(VecDeque::new()) }
    }

    #[inline(always)]
    fn take(&self) -> Option<Box<Block>> {
        let mut newest = self.newest.take();
        if newest.as_mut().is_some_and(|block| block.reclaim()) { newest } else { self.take_older(newest) }
    }

    /// The youngest is the likeliest to be in the cache, and the oldest to be free.
    #[inline(never)]
    fn take_older(&self, in_use: Option<Box<Block>>) -> Option<Box<Block>> {
        self.newest.set(in_use);
        let mut older = self.older.borrow_mut();
        let free = older.pop_back_if(|block| block.reclaim()).or_else(|| older.pop_front_if(|block| block.reclaim()));
        if free.is_none() && !older.is_empty() {
            older.rotate_left(1);
        }
        free
    }

    #[inline(always)]
    fn put(&self, block: Box<Block>) {
        if let Some(displaced) = self.newest.replace(Some(block)) {
            self.put_older(displaced);
        }
    }

    #[inline(never)]
    fn put_older(&self, block: Box<Block>) {
        let mut older = self.older.borrow_mut();
        if older.len() * block.size >= LOCAL_BYTES_PER_CLASS {
            older.pop_front();
        }
        older.push_back(block);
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
