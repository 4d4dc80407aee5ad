//! Stochastic gradient descent with a step for each coefficient and no learning rate.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::store::{Copied, InPlace};
use super::sweep::Sweep;
use crate::Result;
use crate::error::ensure;
use crate::kernels::Real;
use crate::matrix::Values;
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
    /// Learns the rows in a random order, and returns their loss before that.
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
        let (width, (state, last)) = (problem.width(), self.state.split_at_mut(self.weights.len()));
        let intercepts = InPlace { weights: self.intercepts, state: last, width };
        let mut sweep = Sweep { problem, penalty, epochs, boosts, intercepts };
        let mut model = InPlace { weights: self.weights, state, width };
        if problem.matrix.is_sparse() {
            return sweep.run(&mut model, &order, runtime);
        }
        let mut copy = Copied::of(&model)?;
        let loss = sweep.run(&mut copy, &order, runtime)?;
        copy.write(&mut model);
        Ok(loss)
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
