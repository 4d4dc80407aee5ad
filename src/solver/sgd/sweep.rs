//! One pass of SGD over some rows. A row's step is implicit, so it cannot overshoot on any scale.

use fearless_simd::{f32x8, prelude::*};

use super::store::{InPlace, Store};
use crate::Result;
use crate::kernels::leader::{Group, Pending};
use crate::kernels::math::{exp_f32, ln_f32};
use crate::kernels::rows::Octet;
use crate::kernels::table::LANES;
use crate::kernels::{Rows, prefetch, vectorize, with_rows};
use crate::matrix::View;
use crate::objective::Problem;
use crate::penalty::Penalty;
use crate::runtime::Runtime;

pub(super) struct Sweep<'a> {
    pub problem: &'a Problem<'a>,
    pub penalty: &'a Penalty,
    /// How many times the penalty counts.
    pub epochs: f64,
    /// How many rows each row stands for.
    pub boosts: Option<&'a [f32]>,
    pub intercepts: InPlace<'a, f64>,
}

impl Sweep<'_> {
    /// Visits `order`, and returns the loss of each row before it was learned.
    pub fn run(&mut self, store: &mut impl Store, order: &[u32], runtime: &Runtime) -> Result<f64> {
        let row_work = self.problem.matrix.row_length() * self.problem.width();
        let visit = |order| {
            runtime.check()?;
            Ok(vectorize!(simd => self.visit(simd, store, order)))
        };
        order.chunks((1usize << 20).div_ceil(row_work)).map(visit).sum()
    }

    /// Reads the row `order[0]` into `groups`, and starts loading what later rows will need.
    #[inline(always)]
    fn read(&self, view: &View, store: &impl Store, order: &[u32], groups: &mut Vec<Group>) {
        let (problem, later) =
            (self.problem, |ahead: usize| *order.get(ahead).unwrap_or(&order[0]));
        groups.clear();
        with_rows!(view, rows => {
            rows.prefetch(later(4), 24);
            rows.groups(order[0], later(2), #[inline(always)] |Octet { columns, values, .. }| {
                store.prefetch(&columns);
                let pick = |factors: &Vec<f64>| columns.map(|column| factors[column] as f32);
                let factors = self.penalty.factors.as_ref().map_or([1.0; LANES], pick);
                groups.push(Group { columns, values, factors });
            });
        });
        let row = later(11) as usize;
        problem.matrix.prefetch_starts(row, 0);
        prefetch(&problem.labels[row]);
        problem.weights.inspect(|weights| prefetch(&weights[row]));
        self.boosts.inspect(|boosts| prefetch(&boosts[row]));
    }

    #[inline(always)]
    fn visit<S: Simd>(&mut self, simd: S, store: &mut impl Store, order: &[u32]) -> f64 {
        let (problem, view, width) =
            (self.problem, self.problem.matrix.view(), self.problem.width());
        let [[l1, l2], [intercept_l1, intercept_l2]] =
            [self.penalty.strength, self.penalty.intercept].map(|strength| {
                [strength.l1, strength.l2].map(|part| (part * self.epochs).min(1e30) as f32)
            });
        let mut bias = Group { columns: [0; LANES], values: [0.0; LANES], factors: [1.0; LANES] };
        bias.values[0] = u8::from(problem.intercept).into();
        let (mut groups, mut next, mut pending) = (Vec::new(), Vec::new(), Vec::new());
        // The sigmoid is a softmax whose first class has the score 0.
        let (mut odds, mut loss) = (vec![0.0f32; width.max(2)], 0.0);
        let (first, mut for_intercept) = (odds.len() - width, Pending::default());
        self.read(&view, store, order, &mut next);
        for (position, &id) in order.iter().enumerate() {
            std::mem::swap(&mut groups, &mut next);
            if position + 1 < order.len() {
                self.read(&view, store, &order[position + 1..], &mut next);
            }
            pending.resize(pending.len().max(groups.len()), Pending::default());
            let (label, own_weight) = (problem.label(id) as usize, problem.weight(id) as f32);
            let weight = own_weight * self.boosts.map_or(1.0, |boosts| boosts[id as usize]);
            odds[0] = 0.0;
            for class in 0..width {
                let mut score = bias.score(simd, self.intercepts.first::<1>(class, &bias));
                for (at, group) in groups.iter().enumerate() {
                    score += group.score(simd, store.cells(class, at, group));
                }
                let offset = problem.offsets(id).get(class).map_or(0.0, |&offset| offset as f32);
                odds[first + class] = (score.reduce_sum() + offset).clamp(-1e30, 1e30);
            }
            let own = odds[label];
            let (highest, total) = exponentiate(simd, &mut odds);
            loss +=
                f64::from(weight * (ln_f32(simd, f32x8::splat(simd, total))[0] + highest - own));
            for class in 0..width {
                let slope = odds[first + class] / total - f32::from(first + class == label);
                // The most curvature between the prediction and the label.
                let steepest = slope.abs().min(0.5);
                let row = (own_weight, weight * steepest * (1.0 - steepest));
                let cells = self.intercepts.first::<1>(class, &bias);
                let mut reach = bias.prepare(simd, cells, intercept_l2, row, &mut for_intercept);
                for (at, (group, pending)) in groups.iter().zip(&mut pending).enumerate() {
                    reach += group.prepare(simd, store.cells(class, at, group), l2, row, pending);
                }
                let slope = weight * slope / (1.0 + row.1 * reach.reduce_sum());
                let cells = self.intercepts.first::<1>(class, &bias);
                bias.update(simd, cells, intercept_l1, &for_intercept, slope);
                for (at, (group, pending)) in groups.iter().zip(&pending).enumerate() {
                    group.update(simd, store.cells(class, at, group), l1, pending, slope);
                }
            }
        }
        loss
    }
}

/// Turns scores into odds against the highest. Returns that score, and the sum of the odds.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, scores: &mut [f32]) -> (f32, f32) {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    if let [a, b] = scores {
        let lower = exp_f32(simd, f32x8::splat(simd, -b.abs()))[0];
        (*a, *b) = if *b > 0.0 { (lower, 1.0) } else { (1.0, lower) };
    } else {
        scores.iter_mut().for_each(|score| *score = (*score - highest).max(-30.0).exp());
    }
    (highest, scores.iter().sum())
}
