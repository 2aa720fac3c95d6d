//! The system's allocator, or mimalloc if `WIDE_MIMALLOC` is set, so that one binary times both.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CStr;
use std::sync::LazyLock;

use mimalloc::MiMalloc;

pub const VARIABLE: &CStr = c"WIDE_MIMALLOC";

#[global_allocator]
static ALLOCATOR: Chosen = Chosen;

// SAFETY: the name ends in a zero, and nothing changes the environment. Unlike `std::env`, this does not allocate.
static USES_MIMALLOC: LazyLock<bool> = LazyLock::new(|| unsafe { !libc::getenv(VARIABLE.as_ptr()).is_null() });

struct Chosen;

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        unsafe fn $name(&self, $($argument: $type),*) -> $result {
            // SAFETY: the caller's promises are passed on.
            unsafe { if *USES_MIMALLOC { MiMalloc.$name($($argument),*) } else { System.$name($($argument),*) } }
        }
    )*};
}

// SAFETY: the choice never changes, so memory returns to the allocator that it came from.
unsafe impl GlobalAlloc for Chosen {
    forward! {
        alloc(layout: Layout) -> *mut u8;
        alloc_zeroed(layout: Layout) -> *mut u8;
        realloc(memory: *mut u8, layout: Layout, size: usize) -> *mut u8;
        dealloc(memory: *mut u8, layout: Layout) -> ();
    }
}
