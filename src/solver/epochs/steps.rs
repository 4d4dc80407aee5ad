//! Step sizes for the stochastic methods, for weights of mean 1.
//!
//! A step is the reciprocal of the L2 penalty plus some damping. Undamped, it solves for the
//! coefficients outright, which is best while a row's scores answer its own step only mildly.
//! Damping holds that answer, the feedback, at a level where rows and columns settle equally fast.

use super::sweep::Seen;
use crate::Result;
use crate::kernels::table::LANES;
use crate::kernels::{Rows, with_rows};
use crate::objective::Problem;
use crate::penalty::Strength;
use crate::runtime::alloc;
use crate::solver::task::Task;

/// Up to `most` rows. The stride is odd, in case two kinds of row take turns.
pub(super) fn spaced_rows(problem: &Problem, most: usize) -> impl Iterator<Item = u32> {
    let count = problem.count();
    (0..count).step_by(count.div_ceil(most) | 1).map(|position| problem.row(position))
}

/// What a sample of the rows looks like.
pub(super) struct Sample {
    /// The weighted mean of a row's sum of squares.
    pub squares: f64,
    /// The same for the product of two different rows.
    overlap: f64,
    /// How many columns of equal size would spread those squares as widely.
    pub breadth: f64,
    /// The column means, if they were asked for. The sums above are then of centred rows.
    pub means: Vec<f64>,
}

impl Sample {
    pub fn new(task: Task, problem: &Problem, centred: bool) -> Result<Self> {
        let view = problem.matrix.view();
        let ids = spaced_rows(problem, ((1 << 16) / task.outline.row_length).clamp(256, 4096));
        // The sums of each column and of its squares. Very many columns can share them.
        let slots =
            if centred { view.columns } else { view.columns.min(1 << 15) }.next_power_of_two();
        let mut columns: Vec<[f64; 2]> = alloc::zeros(slots, "the step sizes")?;
        let (mut products, mut total, mut heavy) = (0.0, 0.0, 0.0);
        with_rows!(&view, rows => for id in ids {
            let weight = problem.weight(id) / task.outline.mean_weight();
            for (column, value) in rows.entries(id) {
                let [sum, squares] = &mut columns[column & (slots - 1)];
                let value = f64::from(value);
                products += weight * value * *sum;
                *sum += weight * value;
                *squares += weight * value * value;
            }
            (total, heavy) = (total + weight, heavy + weight * weight);
        });
        let (total, pairs) = (total.max(1e-300), (total * total - heavy).max(1e-300) / 2.0);
        let size = |&[sum, squares]: &[f64; 2]| {
            let shift = if centred { sum * sum / total } else { 0.0 };
            (squares - shift).max(1e-12 * squares) / total
        };
        let squares: f64 = columns.iter().map(size).sum();
        let means =
            columns.iter().take(if centred { view.columns } else { 0 }).map(|[sum, _]| sum / total);
        Ok(Self {
            squares,
            overlap: (products / pairs).abs(),
            breadth: squares * squares
                / columns.iter().map(|column| size(column).powi(2)).sum::<f64>(),
            means: alloc::collect(means, "the step sizes")?,
        })
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    pub size: f32,
    pub damping: f32,
    pub l1: f32,
    pub l2: f32,
    /// How fast the centre closes its lag, and how fast it gathers speed, each per epoch.
    pub pursuit: f32,
    pub momentum: f32,
    /// The share of its speed that the centre loses in an epoch.
    pub friction: f32,
}

impl Step {
    fn new(strength: Strength, stiffness: f64) -> Self {
        let stiffness = stiffness.max(strength.l2).clamp(1e-20, 1e20);
        Self {
            size: stiffness.recip() as f32,
            damping: (stiffness - strength.l2).max(0.0) as f32,
            l1: strength.l1 as f32,
            l2: strength.l2 as f32,
            pursuit: 1.5,
            friction: 0.5,
            momentum: 0.6 * (1.0 - 2.0 * strength.l2 / stiffness).max(0.0) as f32,
        }
    }

    /// How far a steady slope of 1 moves a coefficient in an epoch.
    pub fn travel(&self, saga: bool) -> f64 {
        f64::from(self.size * if saga { 1.0 } else { self.pursuit + self.momentum / self.friction })
    }

    #[inline(always)]
    pub fn threshold(&self) -> f32 {
        self.size * self.l1
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Steps {
    pub columns: Step,
    pub intercept: Step,
    /// Rows that are scored before any of them is applied.
    pub batch: usize,
    /// The share of a row's feedback that its step allows for. The curvature in that allowance is
    /// an upper bound, and stepping a little beyond the row's own optimum saves epochs.
    pub caution: f32,
    /// The feedback to aim for.
    target: f64,
    /// The most to aim for, once more has been seen to do harm.
    ceiling: f64,
    /// The epochs that these steps have learned from.
    epochs: u32,
}

/// The feedback that took the fewest epochs on text and on images.
fn usual_feedback(task: Task) -> f64 {
    if task.outline.width() == 1 { 0.8 } else { 0.5 }
}

impl Steps {
    /// `stiffness` is the reciprocal of the columns' step, unless their penalty is stiffer.
    /// `curvature` is summed over the rows, and `bend` is that of a row that matters.
    fn new(
        task: Task,
        sample: &Sample,
        stiffness: f64,
        curvature: f64,
        bend: f64,
        copies: usize,
    ) -> Self {
        let scale = task.outline.mean_weight().recip();
        let strength = task.penalty.strength.scaled(scale);
        let columns = Step::new(strength, stiffness);
        let reach = f64::from(columns.size) * sample.squares;
        // Every row pulls at the intercept, so a small share of a row's reach settles it.
        let intercept =
            (curvature / task.outline.width() as f64 / 2000.0).max(1.0 / reach.max(1.0));
        let mut intercept = Step::new(task.strength(task.outline.columns).scaled(scale), intercept);
        (intercept.pursuit, intercept.momentum) = (1.0, 0.0);
        if !task.outline.intercept {
            intercept = Step::default();
        }
        // Rows in a batch do not see each other's moves, so they must have little in common.
        let shared = f64::from(columns.size) * sample.overlap + f64::from(intercept.size);
        let batch = ((1.0 / (bend * copies as f64) + reach) / shared * 0.3).clamp(1.0, LANES as f64)
            as usize;
        Self {
            columns,
            intercept,
            batch: batch.max(1),
            target: usual_feedback(task),
            ceiling: f64::INFINITY,
            epochs: 0,
            caution: if copies == 1 { 0.6 } else { 0.55 },
        }
    }

    /// The steps for the first epoch, before anything is known of the feedback.
    pub fn first(task: Task, sample: &Sample, copies: usize) -> Self {
        let weights = &task.outline.class_weights;
        let total: f64 = weights.iter().sum();
        let impurity =
            weights.iter().map(|weight| weight / total * (1.0 - weight / total)).sum::<f64>();
        let curvature =
            task.outline.rows as f64 * impurity / if weights.len() == 2 { 2.0 } else { 1.0 };
        Self::new(
            task,
            sample,
            copies as f64 * sample.squares / 25.0,
            curvature,
            (2.0 * impurity).min(0.25),
            copies,
        )
    }

    /// Steps that move nothing, but still let the intercept's sum be read.
    pub fn frozen(self) -> Self {
        let intercept = Step {
            size: self.intercept.size * 1e-3,
            damping: (self.intercept.damping + self.intercept.l2) * 1e3 - self.intercept.l2,
            ..self.intercept
        };
        Self { columns: Step { size: 0.0, ..self.columns }, intercept, ..self }
    }

    /// At a high feedback a few rows can swing to and fro without end, and the objective rises.
    pub fn heed(&mut self, task: Task, risen: bool) {
        let calmer = (self.target / 3.0).max(0.3 * usual_feedback(task));
        self.ceiling = if risen { calmer } else { 1.5 * self.ceiling };
    }

    /// What an epoch gained, in the sense that matters for the coefficients. Under damping the
    /// rows' distance lingers mostly in directions that no coefficient feels.
    pub fn progress(&self, task: Task, seen: &Seen, gain: f64) -> f64 {
        let damped = f64::from(self.columns.damping * self.columns.size);
        let share = match task.has_duality_gap() {
            true => (1.0 / (1.0 + 10.0 * damped)).min(1.03 - damped),
            false => 1.0 / (1.0 + 2.0 * damped),
        };
        share * seen.distance + gain
    }

    /// The steps after an epoch that saw `seen`, and in which the centre's moves made `gain`.
    pub fn next(&self, task: Task, sample: &Sample, seen: &Seen, gain: f64, copies: usize) -> Self {
        // Rows that are well ahead of the centre can bear more feedback, and the other way round.
        let lead = gain / seen.distance;
        let shift =
            if lead < 0.05 && self.epochs >= 6 { lead / 0.05 } else { (lead / 0.7).max(1.0) };
        let target = (self.target * shift.clamp(0.25, 4.0).powf(0.3))
            .max(0.6 * usual_feedback(task))
            .min((4.0 * lead).clamp(8.0, 1e3).min(self.ceiling));
        let change = (seen.feedback / seen.curvature / target).clamp(0.25, 4.0);
        let reach = f64::from(self.caution * self.columns.size) * copies as f64 * sample.squares;
        let bend = (1.5 * seen.feedback / seen.curvature / reach).min(0.25);
        let stiffness = if change.is_nan() { 1.0 } else { change } / f64::from(self.columns.size);
        let mut next = Self::new(task, sample, stiffness, seen.curvature, bend, copies);
        // A long fit has slow directions, which need more speed. Below 0.2 the centre swung about.
        next.columns.friction = (10.0 / (self.epochs + 1) as f32).clamp(0.25, 0.5);
        Self { target, ceiling: self.ceiling, epochs: self.epochs + 1, ..next }
    }
}
