//! Sixteen binary models over one sparse matrix. A column's coefficients fill one cache line, so
//! visiting a row for all of the models costs little more than visiting it for one.

use fearless_simd::{f32x8, f64x4, prelude::*};

use super::math::{exp, exp_f32, ln_1p};
use super::vector::load;
use super::{Real, Rows, prefetch, vectorize, with_rows};
use crate::matrix::View;

/// The models that are fitted together.
pub const LANES: usize = 16;

/// A round moves a margin by about 1 at most. Under a weak penalty, a text corpus took 28 epochs
/// with 2 rounds to a visit, 19 with 3, and 15 with 5.
const MOST_ROUNDS: usize = 8;

/// One value for each model.
pub type Line = [f32; LANES];

/// A row's weights, negative for label 0, and its dual variables: the probabilities of the wrong
/// class, as the coefficients remember them.
pub type Duals = [Line; 2];

/// What the models have besides their coefficients.
#[derive(Clone, Copy, Default)]
pub struct Header {
    /// The inverse strength of the penalty.
    pub c: Line,
    /// How far the intercept moves for each unit of weighted residual.
    pub intercept_step: Line,
    /// The intercepts.
    pub intercept: Line,
}

/// Weighted sums over rows, for each model.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The log loss.
    pub loss: [f64; LANES],
    /// The chi-squared distance of the dual variables from the true probabilities.
    pub distance: [f64; LANES],
}

type Pair<S> = [f32x8<S>; 2];

#[inline(always)]
fn halves<S: Simd>(simd: S, line: &Line) -> Pair<S> {
    [f32x8::from_slice(simd, &line[..8]), f32x8::from_slice(simd, &line[8..])]
}

#[inline(always)]
fn scatter<S: Simd>(simd: S, rows: impl Rows, row: u32, by: Pair<S>, table: &mut [Line]) {
    for (column, value) in rows.entries(row) {
        let (line, value) = (&mut table[column], f32x8::splat(simd, value.narrow()));
        let [low, high] = halves(simd, line);
        by[0].mul_add(value, low).store_slice(&mut line[..8]);
        by[1].mul_add(value, high).store_slice(&mut line[8..]);
    }
}

/// Starts loading the coefficients of the row after `at`, and the row after that.
#[inline(always)]
fn look_ahead(rows: impl Rows, order: &[u32], at: usize, table: &[Line], duals: &[Duals]) {
    if let Some(&later) = order.get(at + 2) {
        rows.prefetch(later, 96);
        duals[later as usize].iter().for_each(|line| prefetch(line.as_ptr()));
    }
    if let Some(&next) = order.get(at + 1) {
        rows.entries(next).for_each(|(column, _)| prefetch(table.as_ptr().wrapping_add(column)));
    }
}

/// One step of dual coordinate ascent for each row of `order`. The tally is a running estimate,
/// and its loss stands for the whole objective.
pub fn sweep(
    view: &View,
    order: &[u32],
    header: &mut Header,
    table: &mut [Line],
    duals: &mut [Duals],
    tally: &mut Tally,
) {
    with_rows!(view, rows => vectorize!(simd => {
        let zero = f32x8::splat(simd, 0.0);
        let (c, step) = (halves(simd, &header.c), halves(simd, &header.intercept_step));
        let mut intercept = halves(simd, &header.intercept);
        let (mut loss, mut distance) = ([zero; 2], [zero; 2]);
        for (at, &row) in order.iter().enumerate() {
            let (mut scores, mut norm) = (intercept, zero);
            for (column, value) in rows.entries(row) {
                let line = halves(simd, &table[column]);
                let value = f32x8::splat(simd, value.narrow());
                scores = [line[0].mul_add(value, scores[0]), line[1].mul_add(value, scores[1])];
                norm = value.mul_add(value, norm);
            }
            look_ahead(rows, order, at, table, duals);
            let [signed, remembered] = &mut duals[row as usize];
            let (signed, before) = (halves(simd, signed), halves(simd, remembered));
            let mut moves = [zero; 2];
            for half in 0..2 {
                let (weight, before) = (signed[half].abs(), before[half]);
                let mut margin = signed[half].simd_lt(0.0).select(-scores[half], scores[half]);
                let reach = weight * c[half].mul_add(norm, step[half]);
                let mut dual = before;
                for round in 0..MOST_ROUNDS {
                    let odds = exp_f32(simd, -margin.abs());
                    let wrong = margin.simd_lt(0.0).select(zero + 1.0, odds) / (odds + 1.0);
                    // With the largest curvature on the way, a step cannot overshoot.
                    let steepest = wrong.min(dual).max(0.5).min(wrong.max(dual));
                    let curvature = steepest * (-steepest + 1.0).max(1e-6);
                    let lag = wrong - dual;
                    if round == 0 {
                        distance[half] = (lag / curvature * lag).mul_add(weight, distance[half]);
                    }
                    let change = lag / reach.mul_add(curvature, 1.0);
                    (dual, margin) = (dual + change, reach.mul_add(change, margin));
                    if (reach * change).abs().reduce_max() < 0.05 {
                        break;
                    }
                }
                let dual = dual.max(0.0).min(1.0);
                dual.store_slice(&mut remembered[8 * half..][..8]);
                // At the minimum the penalty is half the sum of dual times margin.
                loss[half] = (dual * margin.abs().mul_add(0.5, 1.0)).mul_add(weight, loss[half]);
                let change = (dual - before) * signed[half];
                intercept[half] = change.mul_add(step[half], intercept[half]);
                moves[half] = change * c[half];
            }
            scatter(simd, rows, row, moves, table);
        }
        for lane in 0..LANES {
            header.intercept[lane] = intercept[lane / 8][lane % 8];
            tally.loss[lane] += f64::from(loss[lane / 8][lane % 8]);
            tally.distance[lane] += f64::from(distance[lane / 8][lane % 8]);
        }
    }), _rows => unreachable!("only sparse matrices are fitted in lanes"));
}

/// Tallies the rows exactly, with their dual variables times `scales` (for labels 0 and 1), and
/// adds to `implied` the coefficients that those variables stand for.
pub fn measure(
    view: &View,
    order: &[u32],
    (header, table, duals): (&Header, &[Line], &[Duals]),
    scales: &[[f64; LANES]; 2],
    implied: &mut [Line],
    tally: &mut Tally,
) {
    with_rows!(view, rows => vectorize!(simd => {
        let zero = f64x4::splat(simd, 0.0);
        let (mut loss, mut distance) = ([zero; 4], [zero; 4]);
        for (at, &row) in order.iter().enumerate() {
            let mut scores = quarters(simd, &header.intercept);
            for (column, value) in rows.entries(row) {
                prefetch(implied.as_ptr().wrapping_add(column));
                for (score, weights) in scores.iter_mut().zip(quarters(simd, &table[column])) {
                    *score = weights.mul_add(f64::from(value), *score);
                }
            }
            look_ahead(rows, order, at, table, duals);
            let [signed, remembered] = &duals[row as usize];
            let (signed, remembered) = (quarters(simd, signed), quarters(simd, remembered));
            let (down, up) = (quarters(simd, &scales[0]), quarters(simd, &scales[1]));
            let mut residuals = [0.0; LANES];
            for part in 0..4 {
                let (weight, negative) = (signed[part].abs(), signed[part].simd_lt(0.0));
                let margin = negative.select(-scores[part], scores[part]);
                let dual = remembered[part] * negative.select(down[part], up[part]);
                let (odds, mistaken) = (exp(simd, -margin.abs()), margin.simd_lt(0.0));
                let likelier = (zero + 1.0) / (odds + 1.0);
                let lag = mistaken.select(likelier, odds * likelier) - dual;
                let far = lag * lag / (odds * likelier * likelier).max(1e-200);
                distance[part] = far.mul_add(weight, distance[part]);
                let own = ln_1p(simd, odds) - mistaken.select(margin, zero);
                loss[part] = own.mul_add(weight, loss[part]);
                (dual * signed[part]).store_slice(&mut residuals[4 * part..][..4]);
            }
            let moves: Line = std::array::from_fn(|lane| residuals[lane] as f32 * header.c[lane]);
            scatter(simd, rows, row, halves(simd, &moves), implied);
        }
        for lane in 0..LANES {
            tally.loss[lane] += loss[lane / 4][lane % 4];
            tally.distance[lane] += distance[lane / 4][lane % 4];
        }
    }), _rows => unreachable!("only sparse matrices are fitted in lanes"));
}

#[inline(always)]
fn quarters<S: Simd, V: Real>(simd: S, line: &[V; LANES]) -> [f64x4<S>; 4] {
    let parts = line.as_chunks().0;
    [load(simd, &parts[0]), load(simd, &parts[1]), load(simd, &parts[2]), load(simd, &parts[3])]
}
