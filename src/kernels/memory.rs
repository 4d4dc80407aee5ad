//! How memory is obtained and loaded. Nothing here changes a result.

#[cfg(target_os = "linux")]
pub(super) use huge_pages::HugePages as Pages;
#[cfg(not(target_os = "linux"))]
pub(super) use std::alloc::System as Pages;

#[cfg(target_os = "linux")]
mod huge_pages {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::ptr::null_mut;

    const PAGE: usize = 2 << 20;

    /// An allocator that puts large buffers on huge pages of their own. Their first writes were
    /// measured to be 14 times faster there, and scattered reads miss the TLB far less.
    pub struct HugePages;

    /// The length to map for a large buffer.
    fn mapped(size: usize, align: usize) -> Option<usize> {
        (size >= PAGE / 2 && align <= 4096).then(|| size.next_multiple_of(PAGE))
    }

    fn map(len: usize) -> *mut u8 {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: this makes a new mapping, and then trims only that one to a page boundary.
        unsafe {
            let base = libc::mmap(null_mut(), len + PAGE, access, kind, -1, 0);
            if base == libc::MAP_FAILED {
                return null_mut();
            }
            let slack = base.addr().next_multiple_of(PAGE) - base.addr();
            let start = base.byte_add(slack);
            if slack > 0 {
                libc::munmap(base, slack);
            }
            libc::munmap(start.byte_add(len), PAGE - slack);
            libc::madvise(start, len, libc::MADV_HUGEPAGE);
            start.cast()
        }
    }

    // SAFETY: the layout alone decides whether a buffer is a mapping or the system's, so each is
    // resized and freed by whatever made it. Mappings are page-aligned and start as zeros.
    unsafe impl GlobalAlloc for HugePages {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: the caller's contract is passed on.
            mapped(layout.size(), layout.align())
                .map_or_else(|| unsafe { System.alloc(layout) }, map)
        }

        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            // SAFETY: the caller's contract is passed on.
            mapped(layout.size(), layout.align())
                .map_or_else(|| unsafe { System.alloc_zeroed(layout) }, map)
        }

        unsafe fn dealloc(&self, buffer: *mut u8, layout: Layout) {
            // SAFETY: the caller gives up `buffer`, which was allocated with this layout.
            unsafe {
                match mapped(layout.size(), layout.align()) {
                    Some(len) => _ = libc::munmap(buffer.cast(), len),
                    None => System.dealloc(buffer, layout),
                }
            }
        }

        unsafe fn realloc(&self, buffer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            // SAFETY: `buffer` was allocated with `layout`, and `size` suits its alignment.
            unsafe {
                match (mapped(layout.size(), layout.align()), mapped(size, layout.align())) {
                    (None, None) => System.realloc(buffer, layout, size),
                    (Some(old), Some(new)) => {
                        match libc::mremap(buffer.cast(), old, new, libc::MREMAP_MAYMOVE) {
                            libc::MAP_FAILED => null_mut(),
                            moved => moved.cast(),
                        }
                    }
                    _ => {
                        let moved =
                            self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                        if !moved.is_null() {
                            moved.copy_from_nonoverlapping(buffer, size.min(layout.size()));
                            self.dealloc(buffer, layout);
                        }
                        moved
                    }
                }
            }
        }
    }
}

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}
