//! Step sizes for the stochastic methods: one for each column, from the columns' sizes.
//!
//! A column's step is the reciprocal of its L2 penalty plus some damping. Undamped, a step solves
//! for the column outright, which is right for a rare word. Damping calms the columns that many
//! rows pull at, and keeps the whole step of a row within what its loss can absorb.

use super::session::Task;
use crate::Result;
use crate::kernels::{Real, Rows, with_rows};
use crate::objective::Problem;
use crate::runtime::{alloc, even_ranges};

/// For each column and the intercept: the weighted mean of its squares, and the share of the
/// rows that have it.
pub(super) struct Sizes(pub Vec<[f32; 2]>);

impl Sizes {
    /// From one run of rows in every `stride`.
    pub fn new(task: Task, problem: &Problem, stride: usize) -> Result<Self> {
        const RUN: usize = 16;
        let (view, scale) = (problem.matrix.view(), task.outline.mean_weight().recip());
        let runs = problem.count().div_ceil(RUN * stride);
        let work = runs * RUN * task.outline.row_length;
        let parts = task.runtime.threads_for(work).min(work / (4 * view.columns)).clamp(1, 8);
        let mut parts = task.runtime.map(even_ranges(runs, parts), |runs| {
            let mut sums: Vec<[f32; 2]> = alloc::zeros(view.columns + 1, "the step sizes")?;
            let mut rows_seen = 0usize;
            for first in runs.map(|run| run * RUN * stride) {
                task.runtime.check()?;
                with_rows!(&view, rows => for row in (first..problem.count().min(first + RUN)).map(|position| problem.row(position)) {
                    let weight = (problem.weight(row) * scale) as f32;
                    if weight > 0.0 {
                        rows_seen += 1;
                        for (column, value) in rows.entries(row) {
                            let [squares, count] = &mut sums[column];
                            (*squares, *count) = (*squares + weight * value.narrow().powi(2), *count + 1.0);
                        }
                    }
                });
            }
            Ok((sums, rows_seen))
        })?;
        let scale = 1.0 / parts.iter().map(|part| part.1).sum::<usize>().max(1) as f32;
        let (mut sizes, _) = parts.swap_remove(0);
        for (sums, _) in &parts {
            sizes
                .as_flattened_mut()
                .iter_mut()
                .zip(sums.as_flattened())
                .for_each(|(size, sum)| *size += sum);
        }
        sizes.as_flattened_mut().iter_mut().for_each(|size| *size *= scale);
        sizes[view.columns] = [1.0, 1.0];
        Ok(Self(sizes))
    }
}

/// The rule that gives each column its step, for weights of mean 1.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    /// The loss's curvature for one class, summed over the rows.
    curvature: f32,
    /// Scales the damping that bounds a row's whole step.
    restraint: f32,
    /// How much of a column's error one thread removes between merges, for each unit of step.
    settling: f32,
    copies: f32,
    pub batch: usize,
    /// The mean reach of a row.
    pub reach: f32,
    cap: f32,
    power: f32,
}

/// One column's step.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    pub size: f32,
    /// The size's reciprocal, less the L2 penalty.
    pub damping: f32,
    /// Threads that each remove a column's whole error would together overshoot. Each then works
    /// as if its moves were this many times as large, and the merge takes that factor out again.
    pub sharing: f32,
}

impl Steps {
    /// `counts` says which columns can move.
    pub fn new(
        task: Task,
        sizes: &Sizes,
        curvature: f64,
        copies: usize,
        merges: usize,
        counts: impl Fn(usize) -> bool,
    ) -> Self {
        let scale = task.outline.mean_weight().recip();
        let curvature = curvature.max(1.0) as f32;
        let stride = (sizes.0.len() / 4096) | 1;
        let sample: Vec<(f32, [f32; 2])> = (0..sizes.0.len())
            .step_by(stride)
            .filter(|&column| sizes.0[column][0] > 0.0 && counts(column))
            .map(|column| ((task.strength(column).l2 * scale) as f32, sizes.0[column]))
            .collect();
        let settling = super::knob("SETTLE", 4.0) as f32 * curvature / (copies * merges) as f32;
        let mut steps = Self {
            curvature,
            restraint: 0.0,
            settling,
            copies: copies as f32,
            batch: 1,
            reach: 0.0,
            cap: super::knob("CAP", 100.0) as f32,
            power: super::knob("POWER", 0.5) as f32,
        };
        let reach = |steps: &Self, overlap: bool| -> f32 {
            let terms = sample.iter().map(|&(l2, [size, share])| {
                size * steps.of(l2, size).size * if overlap { share } else { 1.0 }
            });
            stride as f32 * terms.sum::<f32>()
        };
        let budget = super::knob("REACH", 20.0) as f32;
        // Reach falls no faster than the restraint grows, so this approaches the root from below.
        steps.restraint =
            sample.iter().map(|entry| entry.1[0].powf(1.0 - steps.power)).sum::<f32>()
                * stride as f32
                / budget;
        for _ in 0..8 {
            steps.reach = reach(&steps, false);
            steps.restraint *= (steps.reach / budget).clamp(0.0, 1.0);
        }
        // Rows in a batch do not see each other's moves, so they must have few columns in common.
        let overlap = reach(&steps, true) * 0.25;
        steps.batch = ((1.0 + 0.25 * steps.reach) / overlap * super::knob("BATCH", 0.5) as f32)
            .clamp(1.0, 8.0) as usize;
        if super::knob("TRACE", 0.0) > 0.0 {
            eprintln!(
                "  steps curvature {curvature} reach {} restraint {} batch {}",
                steps.reach, steps.restraint, steps.batch
            );
        }
        steps
    }

    /// The step of a column with this L2 penalty and mean square.
    #[inline(always)]
    pub fn of(&self, l2: f32, size: f32) -> Step {
        let powered = if self.power == 0.5 {
            size.sqrt()
        } else if self.power == 1.0 {
            size
        } else {
            size.powf(self.power)
        };
        let damping = (size * self.curvature / self.cap).max(self.restraint * powered - l2);
        let step = 1.0 / (l2 + damping).max(1e-30);
        Step {
            size: step,
            damping,
            sharing: 1.0 + (self.copies - 1.0) * (self.settling * size * step).min(1.0),
        }
    }
}
