//! Two classes: `ln(1 + e^-m)`, where the margin `m` is the score, negated for label 0.

use fearless_simd::{f64x4, prelude::*};

use super::Losses;
use crate::kernels::math::{exp, ln_1p};
use crate::kernels::vector::{LANES, load};

#[inline(always)]
pub(super) fn differentiate<S: Simd>(
    simd: S,
    losses: &Losses,
    scores: &mut [f64],
    curvatures: &mut [f64],
) -> f64 {
    let (zero, one) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, 1.0));
    let targets = losses.labels.as_chunks::<LANES>().0.iter().zip(losses.weights.as_chunks().0);
    let outputs = scores.as_chunks_mut().0.iter_mut().zip(curvatures.as_chunks_mut().0);
    let mut total = zero;
    for ((&[a, b, c, d], weights), (scores, curvatures)) in targets.zip(outputs) {
        let labels =
            [f64::from(a as i32), f64::from(b as i32), f64::from(c as i32), f64::from(d as i32)];
        let sign = load(simd, &labels).mul_add(2.0, -1.0);
        let (weight, margin) = (load(simd, weights), sign * load(simd, scores));
        let odds = exp(simd, -margin.abs());
        let likelier = one / (odds + 1.0);
        let rarer = odds * likelier;
        let wrong = margin.simd_lt(0.0);
        total = (ln_1p(simd, odds) - wrong.select(margin, zero)).mul_add(weight, total);
        (-sign * weight * wrong.select(likelier, rarer)).store_array(scores);
        (weight * likelier * rarer).store_array(curvatures);
    }
    total.reduce_sum()
}
