//! Stochastic gradient descent with a step for each coefficient and no learning rate.
//! A row's step is implicit, so it cannot overshoot on any scale.

use fearless_simd::{f32x8, prelude::*};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use crate::Result;
use crate::error::ensure;
use crate::kernels::leader::{Class, Group};
use crate::kernels::math::{exp_f32, ln_f32};
use crate::kernels::rows::Octet;
use crate::kernels::table::LANES;
use crate::kernels::{Real, Rows, prefetch, vectorize, with_rows};
use crate::matrix::{Values, View};
use crate::objective::{Outline, Problem};
use crate::penalty::{Penalty, Strength};
use crate::predict::{Destination, Input, Link, Model, Order, Output};
use crate::runtime::{Runtime, alloc};
use crate::solver::{Measurement, Report, Settings};

/// Rows whose other classes have less probability than this are sampled. On text that spares two
/// thirds of the rows, and costs 0.3% in held-out loss.
const NEARLY_RIGHT: f32 = 0.15;
/// The fewest rows in a batch that can afford the noise of sampling.
const LEAST_SAMPLED_ROWS: usize = 4096;

/// A model that learns in place.
pub struct Learner<'a, W> {
    /// Feature-major, without the intercepts.
    pub weights: &'a mut [W],
    /// One for each score.
    pub intercepts: &'a mut [f64],
    /// For each coefficient and intercept: its stiffness, and the pull that L1 is holding back.
    /// Zeros for a new model; `[curvature, 0]` to go on from a [`crate::solver::Fit`].
    pub state: &'a mut [[f32; 2]],
}

impl<W: Real> Learner<'_, W> {
    /// One class's coefficients, and its intercept.
    #[inline(always)]
    fn class(
        &mut self,
        class: usize,
        penalty: &Penalty,
        epochs: f64,
    ) -> (Class<'_, W>, Class<'_, f64>) {
        let (width, (state, last)) =
            (self.intercepts.len(), self.state.split_at_mut(self.weights.len()));
        let [(l1, l2), on_intercept] = [penalty.strength, penalty.intercept].map(|strength| {
            ((strength.l1 * epochs).min(1e30) as f32, (strength.l2 * epochs).min(1e30) as f32)
        });
        (
            Class {
                weights: &mut self.weights[class..],
                state: &mut state[class..],
                width,
                l1,
                l2,
            },
            Class {
                weights: &mut self.intercepts[class..],
                state: &mut last[class..],
                width,
                l1: on_intercept.0,
                l2: on_intercept.1,
            },
        )
    }

    /// Reads the row `order[0]` into `groups`, and starts loading what later rows will need.
    #[inline(always)]
    fn read(&self, view: &View, penalty: &Penalty, order: &[u32], groups: &mut Vec<Group>) {
        let (width, far) = (self.intercepts.len(), self.weights.len() > 1 << 14);
        let later = |ahead: usize| *order.get(ahead).unwrap_or(&order[0]);
        groups.clear();
        with_rows!(view, rows => {
            rows.prefetch(later(4), 24);
            rows.groups(order[0], later(2), #[inline(always)] |Octet { columns, values, .. }| {
                for column in columns.into_iter().filter(|_| far) {
                    prefetch(self.weights.as_ptr().wrapping_add(column * width));
                    prefetch(self.state.as_ptr().wrapping_add(column * width));
                }
                let pick = |factors: &Vec<f64>| columns.map(|column| factors[column] as f32);
                let factors = penalty.factors.as_ref().map_or([1.0; LANES], pick);
                groups.push(Group { columns, values, factors });
            });
        });
    }

    /// Visits `order`, and returns the loss of each row before it was learned.
    #[inline(always)]
    fn sweep<S: Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        penalty: &Penalty,
        epochs: f64,
        boosts: Option<&[f32]>,
        order: &[u32],
    ) -> f64 {
        let (view, width) = (problem.matrix.view(), problem.width());
        let mut bias = Group { columns: [0; LANES], values: [0.0; LANES], factors: [1.0; LANES] };
        bias.values[0] = u8::from(problem.intercept).into();
        let (mut groups, mut next, mut pending) = (Vec::new(), Vec::new(), Vec::new());
        // The sigmoid is a softmax whose first class has the score 0.
        let (mut odds, mut loss) = (vec![0.0f32; width.max(2)], 0.0);
        let first = odds.len() - width;
        self.read(&view, penalty, order, &mut next);
        for (position, &id) in order.iter().enumerate() {
            std::mem::swap(&mut groups, &mut next);
            if position + 1 < order.len() {
                self.read(&view, penalty, &order[position + 1..], &mut next);
            }
            if let Some(&later) = order.get(position + 12) {
                problem.matrix.prefetch_starts(later as usize, 0);
                prefetch(&problem.labels[later as usize]);
                problem.weights.inspect(|weights| prefetch(&weights[later as usize]));
                boosts.inspect(|boosts| prefetch(&boosts[later as usize]));
            }
            let (label, own_weight) = (problem.label(id) as usize, problem.weight(id) as f32);
            let weight = own_weight * boosts.map_or(1.0, |boosts| boosts[id as usize]);
            odds[0] = 0.0;
            for class in 0..width {
                let (columns, intercept) = self.class(class, penalty, epochs);
                let mut score = intercept.score::<S, 1>(simd, &bias);
                for group in &groups {
                    score += columns.score::<S, LANES>(simd, group);
                }
                let offset = problem.offsets(id).get(class).map_or(0.0, |&offset| offset as f32);
                odds[first + class] = (score.reduce_sum() + offset).clamp(-1e30, 1e30);
            }
            let (own, highest) = (odds[label], odds.iter().copied().fold(f32::MIN, f32::max));
            match &mut odds[..] {
                [a, b] => {
                    let lower = exp_f32(simd, f32x8::splat(simd, -b.abs()))[0];
                    (*a, *b) = if *b > 0.0 { (lower, 1.0) } else { (1.0, lower) };
                }
                odds => {
                    odds.iter_mut().for_each(|score| *score = (*score - highest).max(-30.0).exp())
                }
            }
            let total: f32 = odds.iter().sum();
            loss +=
                f64::from(weight * (ln_f32(simd, f32x8::splat(simd, total))[0] + highest - own));
            for class in 0..width {
                let slope = odds[first + class] / total - f32::from(first + class == label);
                // The most curvature between the prediction and the label.
                let steepest = slope.abs().min(0.5);
                let curvature = weight * steepest * (1.0 - steepest);
                let (mut columns, mut intercept) = self.class(class, penalty, epochs);
                let (for_intercept, mut reach): (_, f32x8<S>) =
                    intercept.prepare::<S, 1>(simd, &bias, own_weight, curvature);
                pending.clear();
                for group in &groups {
                    let (prepared, more) =
                        columns.prepare::<S, LANES>(simd, group, own_weight, curvature);
                    pending.push(prepared);
                    reach += more;
                }
                let slope = weight * slope / (1.0 + curvature * reach.reduce_sum());
                intercept.update::<S, 1>(simd, &bias, for_intercept, slope);
                for (group, &pending) in groups.iter().zip(&pending) {
                    columns.update::<S, LANES>(simd, group, pending, slope);
                }
            }
        }
        loss
    }

    pub(super) fn epoch(
        &mut self,
        problem: &Problem,
        penalty: &Penalty,
        epochs: f64,
        boosts: Option<&[f32]>,
        random: &mut Pcg64Mcg,
        runtime: &Runtime,
    ) -> Result<f64> {
        let rows = (0..problem.count()).map(|position| problem.row(position)).filter(|&row| {
            problem.weight(row) > 0.0 && boosts.is_none_or(|boosts| boosts[row as usize] > 0.0)
        });
        let mut order = alloc::collect(rows, "the order of the rows")?;
        order.shuffle(random);
        let between_checks = (1usize << 20).div_ceil(problem.matrix.row_length() * problem.width());
        order
            .chunks(between_checks)
            .map(|order| {
                runtime.check()?;
                Ok(vectorize!(simd => self.sweep(simd, problem, penalty, epochs, boosts, order)))
            })
            .sum()
    }

    /// How many rows each row stands for, or 0 to skip it. Scoring all rows first is cheap,
    /// since it needs no state and runs on all threads.
    fn sample(&self, problem: &Problem, runtime: &Runtime) -> Result<Option<Vec<f32>>> {
        let (rows, classes) = (problem.matrix.rows(), problem.width().max(2));
        if rows < LEAST_SAMPLED_ROWS
            || problem.weights.is_some()
            || rows * classes > 1 << 26
            || problem.rows.is_some()
        {
            return Ok(None);
        }
        let model = Model {
            coefficients: W::as_values(self.weights),
            order: Order::FeatureMajor,
            intercepts: Values::F64(self.intercepts),
            link: Link::Multinomial,
        };
        let mut chances: Vec<f32> = alloc::zeros(rows * classes, "the probabilities of a batch")?;
        model.predict(
            &Input::Rows(problem.matrix.view()),
            problem.offsets,
            Output::Probabilities,
            Destination::F32(&mut chances),
            runtime,
        )?;
        // Each class keeps a running sum of its rows' chances, and takes one at each whole number.
        let mut sums = vec![0.5; classes];
        let boosts = chances.chunks_exact(classes).zip(0..).map(|(chances, row)| {
            let label = problem.label(row) as usize;
            let chance = ((1.0 - chances[label]) / NEARLY_RIGHT).clamp(0.02, 1.0);
            sums[label] += chance;
            let taken = f32::from(sums[label] >= 1.0);
            sums[label] -= taken;
            taken / chance
        });
        alloc::collect(boosts, "the probabilities of a batch").map(Some)
    }

    /// Learns each row once. An interruption leaves the model partly updated.
    pub fn learn(
        &mut self,
        problem: &Problem,
        penalty: &Penalty,
        settings: &Settings,
        runtime: &Runtime,
    ) -> Result<Report> {
        let began = std::time::Instant::now();
        let outline = problem.outline(runtime)?;
        penalty.validate(outline.columns)?;
        ensure!(
            [
                self.weights.len() + outline.width(),
                self.state.len(),
                self.intercepts.len() * (outline.columns + 1)
            ] == [outline.size(); 3],
            "the model does not have the shape of {} columns and {} scores",
            outline.columns,
            outline.width()
        );
        check_range(problem, &outline)?;
        let boosts = self.sample(problem, runtime)?;
        let loss = self.epoch(
            problem,
            penalty,
            1.0,
            boosts.as_deref(),
            &mut Pcg64Mcg::seed_from_u64(settings.seed),
            runtime,
        )?;
        if outline.rows > 0 && outline.width() > 1 && penalty.intercept.is_zero() {
            Strength::default().centre(self.intercepts);
        }
        let last = Measurement {
            seconds: began.elapsed().as_secs_f64(),
            passes: 1,
            objective: loss,
            gap: 1.0,
        };
        Ok(Report {
            methods: vec!["sgd"],
            last,
            iterations: 1,
            threads: 1,
            history: vec![last],
            ..Report::default()
        })
    }
}

/// Stiffness is kept in single precision.
pub(super) fn check_range(problem: &Problem, outline: &Outline) -> Result<()> {
    let (largest, total) = (problem.matrix.largest(), outline.class_weights.iter().sum::<f64>());
    ensure!(
        largest.max(1.0).powi(2) * total.max(1.0) < 1e34,
        "X has a value of magnitude {largest:.1e} and the weights add up to {total:.1e}, which \
         is too much for SGD: rescale them"
    );
    Ok(())
}
