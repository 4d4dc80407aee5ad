//! Growing vectors, with an error where memory runs out.

use crate::Result;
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

/// An `extend` that fails with an error.
pub(super) fn extend<T>(values: &mut Vec<T>, more: impl ExactSizeIterator<Item = T>) -> Result<()> {
    alloc::reserve(values, more.len(), PURPOSE)?;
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
