//! More classes: `ln(sum_k e^z_k) - z_label`.

use fearless_simd::{f64x4, prelude::*};

use super::Losses;
use crate::kernels::math::exp;
use crate::kernels::vector::{LANES, dot, load};

#[inline(always)]
pub(super) fn differentiate<S: Simd>(
    simd: S,
    losses: &Losses,
    scores: &mut [f64],
    curvatures: &mut [f64],
) -> f64 {
    // Three sweeps, so that the slow steps of different rows overlap.
    let stride = losses.stride;
    let mut total = 0.0;
    for ((scores, &label), weight) in
        scores.chunks_exact_mut(stride).zip(losses.labels).zip(losses.weights)
    {
        let own = scores[label as usize];
        let vectors = scores.as_chunks_mut::<LANES>().0;
        let highest = vectors
            .iter()
            .fold(f64x4::splat(simd, own), |most, scores| most.max(load(simd, scores)))
            .reduce_max();
        total += weight * (highest - own);
        for scores in vectors {
            (load(simd, scores) - highest).store_array(scores);
        }
    }
    for scores in scores.as_chunks_mut().0 {
        exp(simd, load(simd, scores)).store_array(scores);
    }
    let outputs = scores.chunks_exact_mut(stride).zip(curvatures.chunks_exact_mut(stride));
    for (((scores, curvatures), &label), &weight) in outputs.zip(losses.labels).zip(losses.weights)
    {
        // Summing the other classes apart keeps a confident row's tiny loss and slope exact.
        let own = scores[label as usize];
        let (mut others, mut class) = (f64x4::splat(simd, 0.0), load(simd, &[0.0, 1.0, 2.0, 3.0]));
        for scores in scores.as_chunks().0 {
            others = class.simd_eq(f64::from(label)).select(others, others + load(simd, scores));
            class += LANES as f64;
        }
        let others = others.reduce_sum();
        let scale = 1.0 / (others + own);
        total += weight * (others + (own - 1.0)).ln_1p();
        for (scores, curvatures) in
            scores.as_chunks_mut().0.iter_mut().zip(curvatures.as_chunks_mut().0)
        {
            let probability = load(simd, scores) * scale;
            (probability * weight).store_array(scores);
            (probability * weight * (-probability + 1.0)).store_array(curvatures);
        }
        scores[label as usize] = -weight * others * scale;
        curvatures[label as usize] = weight * others * scale * own * scale;
    }
    total
}

/// The Hessian is `weight * (diag(p) - p p')`.
#[inline(always)]
pub(super) fn apply_hessian<S: Simd>(
    simd: S,
    losses: &Losses,
    weighted: &[f64],
    changes: &mut [f64],
) {
    let rows = weighted.chunks_exact(losses.stride).zip(changes.chunks_exact_mut(losses.stride));
    for ((weighted, changes), &weight) in rows.zip(losses.weights) {
        let mean = if weight > 0.0 { dot(simd, weighted, changes) / weight } else { 0.0 };
        for (change, weighted) in changes.iter_mut().zip(weighted) {
            *change = weighted * (*change - mean);
        }
    }
}
