//! One row's step in the stochastic methods, in single precision.
//!
//! Each row remembers a slope: its probabilities less its label. A visit moves that slope towards
//! the one at the current scores, but only as far as is right once the scores have answered the
//! move: they fall by `reach` for each unit of weighted slope. The loss's curvature on the way is
//! bounded from above, so the step never overshoots, however heavy or long the row.

use fearless_simd::{f32x8, prelude::*};

use crate::kernels::math::{exp_f32, ln_f32};
use crate::kernels::table::LANES;

/// A cautious step moves a score by a few units at most, so a row with further to go takes several.
/// That saved a quarter of the epochs under a rare class, and under uneven weights.
const MOST_ROUNDS: usize = 4;

/// Sums over the rows visited, one to a lane.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// How far the remembered slopes were from the true ones, in units of the objective.
    pub distance: [f32; LANES],
    pub curvature: [f32; LANES],
    /// Curvature times how strongly the scores answer a step, which is curvature times reach.
    pub feedback: [f32; LANES],
}

impl Tally {
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, curvature: f32x8<S>, feedback: f32x8<S>) {
        (curvature + load(simd, &self.curvature)).store_array(&mut self.curvature);
        (feedback + load(simd, &self.feedback)).store_array(&mut self.feedback);
    }
}

/// A batch of rows. The first two have one value to a row; the others a row's padded width.
pub(crate) struct Visit<'a> {
    pub labels: &'a [u32],
    pub weights: &'a [f32],
    /// A row's reach is its sum of squares times the first step, plus the second.
    pub squares: &'a [f32],
    pub steps: [f32; 2],
    /// The share of each step to take.
    pub fade: f32,
    /// The scores, which become the weighted changes of the slopes.
    pub scores: &'a mut [f32],
    pub slopes: &'a mut [f32],
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32]) -> f32x8<S> {
    f32x8::from_slice(simd, &values[..LANES])
}

#[inline(always)]
fn expit<S: Simd>(simd: S, score: f32x8<S>) -> f32x8<S> {
    let odds = exp_f32(simd, -score.abs());
    score.simd_gt(0.0).select(f32x8::splat(simd, 1.0), odds) / (odds + 1.0)
}

/// The same to 4%, in a fifth of the time: a float's bits are nearly its logarithm.
#[inline(always)]
fn rough_expit<S: Simd>(score: f32x8<S>) -> f32x8<S> {
    const UNIT: f32 = (1 << 23) as f32;
    let bits = score.max(-40.0).min(40.0).mul_add(-UNIT * std::f32::consts::LOG2_E, 126.95 * UNIT);
    (f32x8::from_bits(bits.to_int::<fearless_simd::i32x8<S>>().cast_unsigned()) + 1.0)
        .approximate_recip()
}

/// The sigmoid's greatest slope between two probabilities.
#[inline(always)]
fn steepest<S: Simd>(a: f32x8<S>, b: f32x8<S>) -> f32x8<S> {
    let nearest_half = a.min(b).max(0.5).min(a.max(b));
    nearest_half * (-nearest_half + 1.0).max(1e-6)
}

/// How far the `remembered` probability of the wrong class can safely move towards `wrong`, that
/// at the score `against`. It comes to rest before it gets to the one after a whole step.
#[inline(always)]
fn towards<S: Simd>(
    reach: f32x8<S>,
    against: f32x8<S>,
    wrong: f32x8<S>,
    remembered: f32x8<S>,
) -> f32x8<S> {
    let after = rough_expit(reach.mul_add(remembered - wrong, against));
    let far = after.max(wrong.min(remembered)).min(wrong.max(remembered));
    (wrong - remembered) / reach.mul_add(steepest(wrong, far), 1.0)
}

/// Steps the first `rows` rows of a sigmoid batch, one to a lane.
#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(simd: S, visit: Visit, rows: usize, tally: &mut Tally) {
    let zero = f32x8::splat(simd, 0.0);
    let live = load(simd, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]).simd_lt(rows as f32);
    let labels = fearless_simd::u32x8::from_slice(simd, &visit.labels[..LANES]).cast_signed();
    let sign = labels.to_float::<f32x8<S>>().mul_add(-2.0, 1.0);
    let (weight, slope) = (live.select(load(simd, visit.weights), zero), load(simd, visit.slopes));
    let against = sign * live.select(load(simd, visit.scores), zero);
    let reach =
        live.select(load(simd, visit.squares), zero).mul_add(visit.steps[0], visit.steps[1])
            * weight;
    let (wrong, remembered) = (expit(simd, against), sign * slope);
    let mut last = towards(reach, against, wrong, remembered);
    let mut moved = last;
    for _ in 1..MOST_ROUNDS {
        if (reach * last).abs().reduce_max() < 1.0 {
            break;
        }
        let against = against - reach * moved;
        last = towards(reach, against, expit(simd, against), remembered + moved);
        moved += last;
    }
    let change = sign * visit.fade * moved;
    live.select(slope + change, slope).store_slice(&mut visit.slopes[..LANES]);
    (weight * change).store_slice(&mut visit.scores[..LANES]);
    let distance = (wrong - remembered) * (wrong - remembered) * 0.5 / steepest(wrong, remembered);
    distance.mul_add(weight, load(simd, &tally.distance)).store_array(&mut tally.distance);
    let bend = wrong * (-wrong + 1.0);
    tally.add(simd, weight * bend, weight * bend * bend * reach);
}

/// Steps the softmax row `slot`. Its scores are far below zero in the padding.
#[inline(always)]
pub(crate) fn softmax<S: Simd>(
    simd: S,
    visit: &mut Visit,
    slot: usize,
    lanes: usize,
    dampers: &mut [[f32; LANES]],
    tally: &mut Tally,
) {
    let (zero, one) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 1.0));
    let (label, weight) = (visit.labels[slot] as f32, visit.weights[slot]);
    let squares = visit.squares[slot * lanes..][..lanes].as_chunks::<LANES>().0;
    let scores = visit.scores[slot * lanes..][..lanes].as_chunks_mut::<LANES>().0;
    let slopes = visit.slopes[slot * lanes..][..lanes].as_chunks_mut::<LANES>().0;
    let mut highest = load(simd, &scores[0]);
    for scores in scores.iter() {
        highest = highest.max(load(simd, scores));
    }
    let (highest, mut total) = (highest.reduce_max(), zero);
    for scores in scores.iter_mut() {
        let values = load(simd, scores);
        let odds = values.simd_gt(-1e30).select(exp_f32(simd, values - highest), zero);
        total += odds;
        odds.store_array(scores);
    }
    let scale = 1.0 / total.reduce_sum();
    // With `c` the larger of each class's two probabilities, the curvature is taken to be
    // `diag(c) - c c' / sum(c)`. Solving for the change leaves one unknown, `level`.
    let mut class = load(simd, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    let [mut moved, mut damped, mut distance, mut curvature, mut feedback] = [zero; 5];
    for (((scores, slopes), dampers), squares) in
        scores.iter_mut().zip(slopes.iter()).zip(dampers.iter_mut()).zip(squares)
    {
        let reach = load(simd, squares).mul_add(visit.steps[0] * weight, visit.steps[1] * weight);
        let (own, probability) =
            (class.simd_eq(label).select(one, zero), load(simd, scores) * scale);
        let (slope, lag) = (load(simd, slopes), probability - own - load(simd, slopes));
        let larger = probability.max(slope + own);
        let kept = one / larger.mul_add(reach, 1.0);
        moved += lag * kept;
        damped += larger * kept;
        distance = (lag * lag).mul_add((larger + 1e-20).approximate_recip(), distance);
        let bend = probability * (one - probability);
        curvature += bend;
        feedback = (bend * bend).mul_add(reach, feedback);
        (lag * kept).store_array(scores);
        (larger * kept).store_array(dampers);
        class += LANES as f32;
    }
    let level = -moved.reduce_sum() / damped.reduce_sum();
    for ((scores, slopes), dampers) in scores.iter_mut().zip(slopes).zip(dampers.iter()) {
        let change = load(simd, dampers).mul_add(level, load(simd, scores)) * visit.fade;
        (load(simd, slopes) + change).store_array(slopes);
        (change * weight).store_array(scores);
    }
    distance.mul_add(0.5 * weight, load(simd, &tally.distance)).store_array(&mut tally.distance);
    tally.add(simd, curvature * weight, feedback * weight);
}

#[inline(always)]
fn plogp<S: Simd>(simd: S, probability: f32x8<S>) -> f32x8<S> {
    probability.abs() * ln_f32(simd, probability.abs().max(1e-30))
}

/// The weighted entropy of the rows' remembered probabilities, which is minus the conjugate of
/// their loss. Sigmoid rows come padded to whole vectors.
#[inline(always)]
pub(crate) fn entropy<S: Simd>(
    simd: S,
    labels: &[u32],
    weights: &[f32],
    slopes: &[f32],
    lanes: usize,
) -> f64 {
    let (zero, one) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 1.0));
    let mut sum = zero;
    if lanes == 1 {
        for (slopes, weights) in slopes.chunks_exact(LANES).zip(weights.chunks_exact(LANES)) {
            let wrong = load(simd, slopes).abs();
            sum = (plogp(simd, wrong) + plogp(simd, one - wrong)).mul_add(load(simd, weights), sum);
        }
    } else {
        for ((slopes, &label), &weight) in slopes.chunks_exact(lanes).zip(labels).zip(weights) {
            let mut class = load(simd, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
            for slopes in slopes.chunks_exact(LANES) {
                let probability =
                    load(simd, slopes) + class.simd_eq(label as f32).select(one, zero);
                sum = plogp(simd, probability).mul_add(weight, sum);
                class += LANES as f32;
            }
        }
    }
    -f64::from(sum.reduce_sum())
}
