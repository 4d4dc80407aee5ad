//! Stochastic gradient descent with a step for each coefficient and no learning rate.
//!
//! It follows the regularised leader (McMahan et al., 2013): the rows seen so far are summed up by
//! a stiffness for each coefficient, which grows with their curvature, and the penalty counts once
//! beside them. A row's step is implicit, so it cannot overshoot on any scale.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::session::{Outcome, Session};
use super::{Measurement, Report, Settings, StopReason};
use crate::Result;
use crate::error::ensure;
use crate::kernels::{Real, Rows, vectorize, with_rows};
use crate::objective::{Depth, Problem};
use crate::penalty::{Penalty, Strength, shrink};
use crate::runtime::{Runtime, alloc};

/// Without `max_iter`, SGD gives up after this many epochs: its error falls only like `1 / t`.
const MOST_EPOCHS: usize = 100;
/// Stiffness grows by a row's full curvature until it equals this many rows, then like `t^(2/3)`.
/// Full growth would suit independent columns, but freezes correlated ones too early.
const FULL_ROWS: f64 = 1.0;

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

/// One row's coefficients side by side, class by class, so that their update is vectorised.
#[derive(Default)]
struct Lineup {
    columns: Vec<usize>,
    values: Vec<f64>,
    l1: Vec<f64>,
    l2: Vec<f64>,
    weights: Vec<f64>,
    stiffness: Vec<f64>,
    held: Vec<f64>,
    flexibility: Vec<f64>,
}

impl<W: Real> Learner<'_, W> {
    #[inline(always)]
    fn line_up(&self, row: &mut Lineup, width: usize) {
        let len = row.columns.len();
        for values in [&mut row.weights, &mut row.stiffness, &mut row.held, &mut row.flexibility] {
            values.resize(len * width, 0.0);
        }
        for (entry, &column) in row.columns.iter().enumerate() {
            for class in 0..width {
                let (index, at) = (column * width + class, class * len + entry);
                row.weights[at] =
                    self.weights.get(index).map_or(self.intercepts[class], |&weight| weight.into());
                [row.stiffness[at], row.held[at]] = self.state[index].map(f64::from);
            }
        }
    }

    #[inline(always)]
    fn put_back(&mut self, row: &Lineup, width: usize) {
        let len = row.columns.len();
        for (entry, &column) in row.columns.iter().enumerate() {
            for class in 0..width {
                let (index, at) = (column * width + class, class * len + entry);
                match self.weights.get_mut(index) {
                    Some(weight) => *weight = W::from_f64(row.weights[at]),
                    None => self.intercepts[class] = row.weights[at],
                }
                self.state[index] = [row.stiffness[at].min(1e38) as f32, row.held[at] as f32];
            }
        }
    }

    /// Visits `order`, and returns the loss of each row before it was learned.
    fn sweep(&mut self, problem: &Problem, penalty: &Penalty, epochs: f64, order: &[u32]) -> f64 {
        let (view, width) = (problem.matrix.view(), problem.width());
        let (mut row, mut loss) = (Lineup::default(), 0.0);
        let mut odds = vec![0.0; width.max(2)];
        for (position, &id) in order.iter().enumerate() {
            row.columns.clear();
            row.values.clear();
            with_rows!(&view, rows => {
                order.get(position + 8).inspect(|&&ahead| rows.prefetch(ahead, 24));
                for (column, _) in order.get(position + 2).into_iter().flat_map(|&next| rows.entries(next)).take(64) {
                    crate::kernels::prefetch(self.weights.as_ptr().wrapping_add(column * width));
                    crate::kernels::prefetch(self.state.as_ptr().wrapping_add(column * width));
                }
                row.columns.extend(rows.entries(id).map(|entry| entry.0));
                row.values.extend(rows.entries(id).map(|entry| f64::from(entry.1)));
            });
            if problem.intercept {
                row.columns.push(view.columns);
                row.values.push(1.0);
            }
            let strengths = || {
                row.columns.iter().map(|&column| penalty.at(column, view.columns).scaled(epochs))
            };
            row.l1.clear();
            row.l1.extend(strengths().map(|strength| strength.l1));
            row.l2.clear();
            row.l2.extend(strengths().map(|strength| strength.l2));
            loss += vectorize!(simd => {
                if width == 1 { self.line_up(&mut row, 1) } else { self.line_up(&mut row, width) }
                let loss = row.learn(simd, problem, id, &mut odds);
                if width == 1 { self.put_back(&row, 1) } else { self.put_back(&row, width) }
                loss
            });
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
        order.shuffle(random);
        let between_checks = (1usize << 20).div_ceil(problem.matrix.row_length() * problem.width());
        order
            .chunks(between_checks)
            .map(|order| runtime.check().map(|()| self.sweep(problem, penalty, epochs, order)))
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
        check_range(problem)?;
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

fn check_range(problem: &Problem) -> Result<()> {
    let largest = problem.matrix.largest();
    ensure!(
        largest < 1e15,
        "X contains a value of magnitude {largest:.1e}, but SGD takes at most 1e15: rescale it"
    );
    Ok(())
}

impl Lineup {
    /// Updates the coefficients by one row, and returns its loss before that.
    #[inline(always)]
    fn learn<S: fearless_simd::Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        id: u32,
        odds: &mut [f64],
    ) -> f64 {
        use crate::kernels::vector::dot;
        let (len, width) = (self.columns.len(), problem.width());
        let (label, weight) = (problem.label(id) as usize, problem.weight(id));
        // The sigmoid is a softmax whose first class has the score 0.
        let first = odds.len() - width;
        odds[0] = 0.0;
        for class in 0..width {
            odds[first + class] = dot(simd, &self.values, &self.weights[class * len..])
                + problem.offsets(id).get(class).unwrap_or(&0.0);
        }
        let (own, highest) = (odds[label], odds.iter().copied().fold(f64::NEG_INFINITY, f64::max));
        odds.iter_mut().for_each(|score| {
            *score = if *score == highest { 1.0 } else { (*score - highest).max(-80.0).exp() }
        });
        let total: f64 = odds.iter().sum();
        let (values, l1, l2) = (&self.values[..len], &self.l1[..len], &self.l2[..len]);
        for class in 0..width {
            let probability = odds[first + class] / total;
            let slope = probability - f64::from(first + class == label);
            // The most curvature between the prediction and the label.
            let steepest = slope.abs().min(0.5);
            let curvature = weight * steepest * (1.0 - steepest);
            let span = class * len..(class + 1) * len;
            let (weights, stiffness) =
                (&mut self.weights[span.clone()], &mut self.stiffness[span.clone()]);
            let (held, flexibility) = (&mut self.held[span.clone()], &mut self.flexibility[span]);
            for at in 0..len {
                let square = values[at] * values[at];
                let full = FULL_ROWS * weight * square;
                stiffness[at] += curvature
                    * square
                    * f64::from(((full / (full + stiffness[at] + 1e-300)) as f32).sqrt());
                flexibility[at] = values[at] / (stiffness[at] + l2[at] + 1e-3 * full + 1e-300);
            }
            let change = weight * slope / (1.0 + curvature * dot(simd, values, flexibility));
            for at in 0..len {
                let pull = if weights[at] == 0.0 { held[at] } else { l1[at].copysign(weights[at]) }
                    - change * values[at];
                let firmness = stiffness[at]
                    + l2[at]
                    + 1e-3 * FULL_ROWS * weight * values[at] * values[at]
                    + 1e-300;
                let force = firmness * weights[at] + pull;
                held[at] = force.max(-l1[at]).min(l1[at]);
                weights[at] =
                    if values[at] == 0.0 { weights[at] } else { shrink(force, l1[at]) / firmness };
            }
        }
        weight * (total.ln() + highest - own)
    }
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
    check_range(problem)?;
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
