//! Growing vectors, with an error where memory runs out.

use crate::Result;
use crate::kernels::text::advise_growing;
use crate::runtime::alloc;

pub(super) const PURPOSE: &str = "the matrix";

/// Makes a scratch buffer at least `len` long.
#[inline(always)]
pub(super) fn lengthen<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> Result<()> {
    if buffer.len() < len {
        alloc::reserve(buffer, len - buffer.len(), "the text")?;
        buffer.resize(len, T::default());
    }
    Ok(())
}

/// A `push` that fails with an error.
#[inline(always)]
pub(super) fn push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    if values.len() == values.capacity() {
        alloc::reserve(values, 1, PURPOSE)?;
    }
    values.push(value);
    Ok(())
}

/// Appends to a vector that may become very large.
pub(super) fn extend<T>(values: &mut Vec<T>, more: impl ExactSizeIterator<Item = T>) -> Result<()> {
    // From this size on, glibc gives a buffer a mapping of its own, which grows without a copy.
    // Room that is never written costs nothing.
    const MAPPED_BYTES: usize = 33 << 20;
    let needed = values.len() + more.len();
    if needed > values.capacity() {
        if needed * size_of::<T>() < 2 << 20 {
            alloc::reserve(values, more.len(), PURPOSE)?;
        } else {
            let room = needed.max(MAPPED_BYTES / size_of::<T>());
            alloc::reserve(values, room - values.len(), PURPOSE)?;
            advise_growing(values);
        }
    }
    values.extend(more);
    Ok(())
}

/// A `split_off` that fails with an error.
pub(super) fn split_off<T: Copy>(values: &mut Vec<T>, at: usize) -> Result<Vec<T>> {
    let at = at.min(values.len());
    let tail = alloc::copy(&values[at..], PURPOSE)?;
    values.truncate(at);
    Ok(tail)
}
