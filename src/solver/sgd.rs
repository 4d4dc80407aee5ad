//! Stochastic gradient descent with a step for each coefficient and no learning rate.
//! A row's step is implicit, so it cannot overshoot on any scale.

use fearless_simd::{f32x8, prelude::*};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::schedule::is_ordered;
use super::session::{Outcome, Session};
use super::{Measurement, Report, Settings, StopReason};
use crate::Result;
use crate::error::ensure;
use crate::kernels::leader::{Class, Group};
use crate::kernels::math::{exp_f32, ln_f32};
use crate::kernels::table::LANES;
use crate::kernels::{Real, Rows, prefetch, vectorize, with_rows};
use crate::objective::{Depth, Outline, Problem};
use crate::penalty::{Penalty, Strength, shrink};
use crate::runtime::{Runtime, alloc};

/// Without `max_iter`, SGD gives up after this many epochs: its error falls only like `1 / t`.
const MOST_EPOCHS: usize = 100;

/// Slopes below this are sampled. On text that spares most updates and costs little held-out loss.
const NEARLY_RIGHT: f32 = 0.15;

/// A model that learns in place.
pub struct Learner<'a, W> {
    /// Feature-major, without the intercepts.
    pub weights: &'a mut [W],
    /// One for each score.
    pub intercepts: &'a mut [f64],
    /// For each coefficient and intercept: its stiffness, and the pull that L1 is holding back.
    /// Zeros for a new model; `[curvature, 0]` to go on from a [`super::Fit`].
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
    fn read(&self, problem: &Problem, penalty: &Penalty, order: &[u32], groups: &mut Vec<Group>) {
        let width = self.intercepts.len();
        groups.clear();
        with_rows!(&problem.matrix.view(), rows => vectorize!(_ => {
            order.get(4).inspect(|&&ahead| rows.prefetch(ahead, 24));
            rows.groups(order[0], #[inline(always)] |columns, values| {
                for column in columns {
                    prefetch(self.weights.as_ptr().wrapping_add(column * width));
                    prefetch(self.state.as_ptr().wrapping_add(column * width));
                }
                let factors = penalty.factors.as_ref().map_or([1.0; LANES], |factors| columns.map(|column| factors[column] as f32));
                groups.push(Group { columns, values, factors });
            });
        }));
    }

    /// Visits `order`, and returns the loss of each row before it was learned.
    #[inline(always)]
    fn sweep<S: Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        penalty: &Penalty,
        epochs: f64,
        nearly_right: f32,
        order: &[u32],
    ) -> f64 {
        let width = problem.width();
        let mut bias = Group { columns: [0; LANES], values: [0.0; LANES], factors: [1.0; LANES] };
        bias.values[0] = u8::from(problem.intercept).into();
        let (mut groups, mut next, mut pending) = (Vec::new(), Vec::new(), Vec::new());
        // The sigmoid is a softmax whose first class has the score 0.
        let (mut odds, mut loss) = (vec![0.0f32; width.max(2)], 0.0);
        let first = odds.len() - width;
        let mut saved = vec![0.5 * nearly_right; 2 * width];
        self.read(problem, penalty, order, &mut next);
        for (position, &id) in order.iter().enumerate() {
            std::mem::swap(&mut groups, &mut next);
            if position + 1 < order.len() {
                self.read(problem, penalty, &order[position + 1..], &mut next);
            }
            let (label, weight) = (problem.label(id) as usize, problem.weight(id) as f32);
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
                // A class that is nearly right saves up its small slopes for an occasional step.
                let (own_weight, mut weight) = (weight, weight);
                if slope.abs() * weight < nearly_right {
                    let saved = &mut saved[2 * class + usize::from(slope > 0.0)];
                    *saved += slope.abs() * weight;
                    if *saved < nearly_right || slope == 0.0 {
                        continue;
                    }
                    *saved -= nearly_right;
                    weight = nearly_right / slope.abs();
                }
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

    fn epoch(
        &mut self,
        problem: &Problem,
        penalty: &Penalty,
        epochs: f64,
        random: &mut Pcg64Mcg,
        runtime: &Runtime,
    ) -> Result<f64> {
        let rows = (0..problem.count())
            .map(|position| problem.row(position))
            .filter(|&row| problem.weight(row) > 0.0);
        let mut order = alloc::collect(rows, "the order of the rows")?;
        // Runs of rows are read faster than single ones, but neighbours must not be alike.
        match order.len() >= 4096 && !is_ordered(problem) {
            true => order.as_chunks_mut::<16>().0.shuffle(random),
            false => order.shuffle(random),
        }
        // Skipping adds noise, which only a first sweep over many rows can afford.
        let nearly_right = if epochs == 1.0 && order.len() >= 4096 && problem.weights.is_none() {
            NEARLY_RIGHT
        } else {
            0.0
        };
        let between_checks = (1usize << 20).div_ceil(problem.matrix.row_length() * problem.width());
        order
            .chunks(between_checks)
            .map(|order| runtime.check().map(|()| vectorize!(simd => self.sweep(simd, problem, penalty, epochs, nearly_right, order))))
            .sum()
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
        let loss = self.epoch(
            problem,
            penalty,
            1.0,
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
fn check_range(problem: &Problem, outline: &Outline) -> Result<()> {
    let (largest, total) = (problem.matrix.largest(), outline.class_weights.iter().sum::<f64>());
    ensure!(
        largest.max(1.0).powi(2) * total.max(1.0) < 1e34,
        "X has a value of magnitude {largest:.1e} and the weights add up to {total:.1e}, which is too much for SGD: rescale them"
    );
    Ok(())
}

/// Epoch after epoch. After `e` of them the model answers `e` copies of the data and the penalty.
pub(super) fn run(
    session: &mut Session,
    problem: &Problem,
    start: Vec<f64>,
    warm: bool,
) -> Result<Outcome> {
    session.name_method("sgd");
    session.evidence.restart(0.5);
    check_range(problem, session.task.outline)?;
    let task = session.task;
    let mut state: Vec<[f32; 2]> = alloc::zeros(start.len(), "the solver's state")?;
    let mut random = Pcg64Mcg::seed_from_u64(session.settings.seed);
    let mut iterate = session.evaluate(start, Depth::Diagonal)?;
    let mut epochs = 0.0;
    if warm {
        state
            .iter_mut()
            .zip(&iterate.diagonal)
            .for_each(|(state, &curvature)| state[0] = curvature as f32);
        epochs = 1.0;
    }
    let mut coefficients = alloc::copy(&iterate.coefficients, "the coefficients")?;
    loop {
        let weary = session.settings.max_iter.is_none() && session.report.iterations >= MOST_EPOCHS;
        let close = super::stop::MARGIN * session.evidence.remaining()
            <= session.allowance(iterate.objective);
        if (weary
            || close
            || session.limit().is_some()
            || super::separation::is_complete(task, &iterate))
            && let Some(reason) =
                session.judge_afresh(&iterate, None)?.or(weary.then_some(StopReason::Stalled))
        {
            return Ok((iterate, reason));
        }
        if epochs > 0.0 {
            // The penalty's next copy arrives at once, ahead of the data's.
            task.update(&mut coefficients, |index, strength, weight| {
                let (stiffness, Strength { l1, l2 }) = (f64::from(state[index][0]), strength);
                let firmness = stiffness + (epochs + 1.0) * l2;
                if firmness > 0.0 {
                    *weight = shrink((firmness - l2) * *weight, l1) / firmness;
                }
                0.0
            })?;
        }
        epochs += 1.0;
        let (weights, intercepts) =
            coefficients.split_at_mut(task.outline.size() - task.outline.width());
        session.count_pass();
        Learner { weights, intercepts, state: &mut state }.epoch(
            problem,
            task.penalty,
            epochs,
            &mut random,
            task.runtime,
        )?;
        task.centre(&mut coefficients)?;
        let next =
            session.evaluate(alloc::copy(&coefficients, "the coefficients")?, Depth::Diagonal)?;
        // Its progress is noisy and slows like 1 / t, so a step in either direction counts t-fold.
        session.evidence.record(epochs * (iterate.objective - next.objective).abs());
        iterate = next;
        let remaining = session.evidence.remaining();
        session.count_iteration(iterate.objective, remaining, &|| {
            alloc::copy(&iterate.coefficients, "the coefficients")
        })?;
    }
}
