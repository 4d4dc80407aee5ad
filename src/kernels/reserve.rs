//! Address space held back, so that reaching a memory limit is an error and not an abort.
//!
//! Buffers that follow the input's size are allocated fallibly. But when one of them only just
//! fits, the next small `Vec`, or the packing buffer inside a matrix product, would fail and abort
//! the process. [`ReserveAllocator`] then gives up part of its reserve and tries again, and
//! [`reserve_shortfall`] lets the job stop before the rest has gone. The reserve is never touched,
//! so it counts against limits but occupies no memory.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use super::memory::Pages;

const PIECE_BYTES: usize = 8 << 20;
const PIECES: usize = 16;

static RESERVE: [AtomicPtr<u8>; PIECES] = [const { AtomicPtr::new(null_mut()) }; PIECES];
/// The pieces that were given up and not yet won back.
static SPENT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static MAY_FAIL: Cell<bool> = const { Cell::new(false) };
}

/// The system's allocator, falling back on the reserve.
pub struct ReserveAllocator;

impl ReserveAllocator {
    /// Sets the reserve aside, as far as there is room for it.
    pub fn prepare() {
        for _ in 0..PIECES {
            add_piece();
        }
    }
}

// SAFETY: every method forwards to `Pages`, and repeats a call only after it has failed.
unsafe impl GlobalAlloc for ReserveAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is passed on.
        persist(|| unsafe { Pages.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is passed on.
        persist(|| unsafe { Pages.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is passed on, and a failure leaves `block` as it was.
        persist(|| unsafe { Pages.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `block` came from `Pages`.
        unsafe { Pages.dealloc(block, layout) }
    }
}

/// Runs an allocation whose failure is handled, and which so has no claim on the reserve.
pub fn without_reserve<T>(allocate: impl FnOnce() -> T) -> T {
    let before = MAY_FAIL.replace(true);
    let result = allocate();
    MAY_FAIL.set(before);
    result
}

/// Wins back what it can of the reserve. Gives the bytes still missing if that is over half.
#[inline]
pub fn reserve_shortfall() -> Option<usize> {
    while SPENT.load(Ordering::Relaxed) > 0 && add_piece() {
        let _ = SPENT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1));
    }
    let spent = SPENT.load(Ordering::Relaxed);
    (spent > PIECES / 2).then_some(spent * PIECE_BYTES)
}

#[inline(always)]
fn persist(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    loop {
        let block = allocate();
        if !block.is_null() || !spend_piece() {
            return block;
        }
    }
}

#[cold]
fn spend_piece() -> bool {
    let take = |slot: &AtomicPtr<u8>| {
        Some(slot.swap(null_mut(), Ordering::AcqRel)).filter(|piece| !piece.is_null())
    };
    if !MAY_FAIL.get()
        && let Some(piece) = RESERVE.iter().find_map(take)
    {
        // SAFETY: the piece came from `map_piece`, and the swap made this its only owner.
        unsafe { unmap_piece(piece) };
        SPENT.fetch_add(1, Ordering::Relaxed);
        return true;
    }
    false
}

#[cold]
fn add_piece() -> bool {
    let Some(piece) = map_piece() else { return false };
    let placed = RESERVE.iter().any(|slot| {
        slot.compare_exchange(null_mut(), piece, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    });
    if !placed {
        // SAFETY: the piece was mapped above, and never shared.
        unsafe { unmap_piece(piece) };
    }
    true
}

/// Mapped directly, since what `free` gets back may stay in one thread's arena.
fn map_piece() -> Option<*mut u8> {
    #[cfg(target_os = "linux")]
    {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping disturbs nothing.
        let piece = unsafe { libc::mmap(null_mut(), PIECE_BYTES, access, kind, -1, 0) };
        (piece != libc::MAP_FAILED).then_some(piece.cast())
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// # Safety
/// `piece` must come from [`map_piece`], and not be used again.
unsafe fn unmap_piece(piece: *mut u8) {
    #[cfg(target_os = "linux")]
    // SAFETY: the caller owns this whole mapping.
    unsafe {
        libc::munmap(piece.cast(), PIECE_BYTES);
    }
    let _ = piece;
}
