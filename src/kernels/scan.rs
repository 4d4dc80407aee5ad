//! Branch-free sweeps over a matrix's raw arrays, for validation at the speed of memory.

use std::ops::Range;

use super::{Real, vectorize};
use crate::matrix::{Indices, Values};

/// The largest magnitude in `span`. It is not finite if any value is not.
pub fn largest_value(values: Values, span: Range<usize>) -> f64 {
    // Without their sign, floats order like their bits, with NaN above infinity.
    vectorize!(_ => match values {
        Values::F32(values) => {
            let bits = values[span].iter().fold(0, |most, value| value.abs().to_bits().max(most));
            f32::from_bits(bits).into()
        }
        Values::F64(values) => {
            // The upper half tells the magnitude well enough, and has a faster maximum.
            let upper = |value: &f64| (value.abs().to_bits() >> 32) as u32;
            let bits = values[span].iter().fold(0, |most, value| upper(value).max(most));
            f64::from_bits(u64::from(bits) << 32)
        }
    })
}

/// Raises each of `largest` to the largest magnitude in its column of the dense rows in `span`,
/// which have passed [`largest_value`].
pub fn largest_by_column(values: Values, span: Range<usize>, largest: &mut [f32]) {
    #[inline(always)]
    fn scan<V: Real>(values: &[V], largest: &mut [f32]) {
        for row in values.chunks_exact(largest.len()) {
            for (largest, size) in
                largest.iter_mut().zip(row.iter().map(|value| value.narrow().abs()))
            {
                // Comparing floats compiles to a masked store, which is very slow on AMD.
                *largest = f32::from_bits(size.to_bits().max(largest.to_bits()));
            }
        }
    }
    vectorize!(_ => match values {
        Values::F32(values) => scan(&values[span], largest),
        Values::F64(values) => scan(&values[span], largest),
    });
}

/// The largest index in `span`, and how often an index is no greater than the one before.
pub fn largest_and_descents(indices: Indices, span: Range<usize>) -> (u64, usize) {
    #[inline(always)]
    fn scan<I: Copy + Ord + Into<u64>>(indices: &[I]) -> (u64, usize) {
        let Some(&first) = indices.first() else {
            return (0, 0);
        };
        let (mut largest, mut descents) = (first, 0);
        // Counting in 32 bits vectorises twice as wide.
        for (before, after) in indices.chunks(1 << 30).zip(indices[1..].chunks(1 << 30)) {
            let mut count = 0u32;
            for (&before, &after) in before.iter().zip(after) {
                largest = largest.max(after);
                count += u32::from(after <= before);
            }
            descents += count as usize;
        }
        (largest.into(), descents)
    }
    vectorize!(_ => match indices {
        Indices::U32(indices) => scan(&indices[span]),
        Indices::U64(indices) => scan(&indices[span]),
    })
}
