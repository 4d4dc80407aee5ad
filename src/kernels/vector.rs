//! Dot products and their kin. Call them from inside `vectorize!`.

use std::ops::{Neg, Sub};

use fearless_simd::{f64x4, prelude::*};

use super::Real;

/// The `f64` lanes in a vector. Classes are padded to a multiple of this in batch passes.
pub const LANES: usize = 4;

/// Four values as one vector.
#[inline(always)]
pub fn load<S: Simd, V: Real>(simd: S, values: &[V; LANES]) -> f64x4<S> {
    let [a, b, c, d] = *values;
    f64x4::load_array(simd, [a.into(), b.into(), c.into(), d.into()])
}

/// `a . b`
#[inline(always)]
pub fn dot<S: Simd, V: Real>(simd: S, a: &[V], b: &[f64]) -> f64 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let ((a_runs, a), (b_runs, b)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [f64x4::splat(simd, 0.0); 4];
    for (a, b) in a_runs.iter().zip(b_runs) {
        for part in 0..4 {
            sums[part] = load(simd, &a[part]).mul_add(load(simd, &b[part]), sums[part]);
        }
    }
    let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (a, b) in a.iter().zip(b) {
        sum = load(simd, a).mul_add(load(simd, b), sum);
    }
    a_tail.iter().zip(b_tail).fold(sum.reduce_sum(), |sum, (&a, b)| sum + a.into() * b)
}

/// `target += scale * source`, for whole vectors.
#[inline(always)]
pub fn add_lanes<S: Simd>(
    simd: S,
    target: &mut [[f64; LANES]],
    scale: f64,
    source: &[[f64; LANES]],
) {
    for (target, source) in target.iter_mut().zip(source) {
        load(simd, source).mul_add(scale, load(simd, target)).store_array(target);
    }
}

/// `target += scale * source`
#[inline(always)]
pub fn add_scaled(target: &mut [f64], scale: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += scale * source;
    }
}

/// The sum of the threads' vectors, in their order.
pub fn add_up(parts: Vec<Vec<f64>>) -> Vec<f64> {
    let mut parts = parts.into_iter();
    let mut total = parts.next().unwrap_or_default();
    parts.for_each(|part| add_scaled(&mut total, 1.0, &part));
    total
}

/// `value`, moved towards zero by `threshold` and no further.
#[inline(always)]
pub fn shrink<T: Copy + PartialOrd + Neg<Output = T> + Sub<Output = T>>(
    value: T,
    threshold: T,
) -> T {
    let below = if value < threshold { value } else { threshold };
    value - if below > -threshold { below } else { -threshold }
}
