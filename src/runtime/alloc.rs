//! Allocation that fails with an error. A failed `vec!` would abort the whole process, so every
//! buffer whose size follows the input comes from here.

use bytemuck::Zeroable;

use crate::kernels::reserve::without_reserve;
use crate::{Error, Result};

/// The error for `len` values of `T` that cannot be had.
pub fn shortage<T>(len: usize, purpose: &'static str) -> Error {
    let bytes = len as u128 * size_of::<T>() as u128;
    Error::Memory { purpose, bytes }
}

/// `len` zeros. Pages that are never written cost nothing.
pub fn zeros<T: Zeroable>(len: usize, purpose: &'static str) -> Result<Vec<T>> {
    let values = without_reserve(|| bytemuck::try_zeroed_vec(len))
        .map_err(|()| shortage::<T>(len, purpose))?;
    Ok(values)
}

/// An empty vector with room for `len` values.
pub fn with_capacity<T>(len: usize, purpose: &'static str) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, len, purpose)?;
    Ok(values)
}

/// Makes room for `additional` more values.
pub fn reserve<T>(values: &mut Vec<T>, additional: usize, purpose: &'static str) -> Result<()> {
    if values.capacity() - values.len() >= additional {
        return Ok(());
    }
    without_reserve(|| values.try_reserve(additional))
        .map_err(|_| shortage::<T>(values.len().saturating_add(additional), purpose))
}

/// Collects an iterator whose length has a known upper bound.
pub fn collect<T>(items: impl Iterator<Item = T>, purpose: &'static str) -> Result<Vec<T>> {
    let (least, most) = items.size_hint();
    let mut values = with_capacity(most.unwrap_or(least), purpose)?;
    values.extend(items);
    Ok(values)
}

/// A copy of `values`.
pub fn copy<T: Copy>(values: &[T], purpose: &'static str) -> Result<Vec<T>> {
    collect(values.iter().copied(), purpose)
}
