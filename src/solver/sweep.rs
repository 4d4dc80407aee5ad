//! One thread's sweep over its share of the rows.

use super::schedule::{Hand, Run, Schedule};
use super::steps::Steps;
use crate::Result;
use crate::kernels::table::{Batch, LANES, shrink};
use crate::kernels::vectorize;
use crate::loss::step::{self, Tally, Visit};
use crate::runtime::Runtime;

/// The score of a lane that is no class.
const NO_CLASS: f32 = -1e35;

/// Sums over the rows that were visited, for weights of mean 1.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    /// How far their remembered slopes were from the true ones, in units of the objective.
    pub distance: f64,
    pub curvature: f64,
    /// Curvature times how strongly the scores answered a step.
    pub feedback: f64,
    pub visits: usize,
}

impl std::ops::AddAssign for Seen {
    fn add_assign(&mut self, other: Self) {
        self.distance += other.distance;
        self.curvature += other.curvature;
        self.feedback += other.feedback;
        self.visits += other.visits;
    }
}

pub(super) struct Sweep<'a> {
    pub schedule: &'a Schedule<'a>,
    pub steps: &'a Steps,
    /// A batch without rows.
    pub template: Batch<'a>,
    /// What to subtract from dense rows; empty for other layouts.
    pub means: &'a [f64],
    pub runtime: &'a Runtime,
}

/// A second table that ends as the first one's mean over the sweep.
struct Mean<'a> {
    table: &'a mut [f32],
    /// The share of the sweep that is still to come, and how much of it each row takes.
    left: f32,
    pace: f32,
}

impl Sweep<'_> {
    /// Visits the rows of `runs` that are due. If there is a `mean` table, which starts as a copy
    /// of `table`, it ends as the mean of all that `table` went through.
    pub fn run(
        &self,
        runs: &mut [Run],
        table: &mut [f32],
        mean: Option<&mut [f32]>,
    ) -> Result<Seen> {
        let (mut hand, mut seen, total) = (Hand::default(), Seen::default(), runs.len() as f32);
        let mut mean = mean.map(|table| Mean { table, left: 1.0, pace: 0.0 });
        for runs in runs.chunks_mut(self.schedule.runs_per_hand()) {
            self.runtime.check()?;
            self.schedule.deal(runs, &mut hand);
            if let Some(mean) = &mut mean {
                mean.pace = runs.len() as f32 / total / hand.ids.len() as f32;
            }
            let Tally { distance, curvature, feedback } =
                self.play(&mut hand, table, mean.as_mut());
            self.schedule.collect(&hand, runs);
            let [distance, curvature, feedback] = [distance, curvature, feedback]
                .map(|lanes| lanes.iter().copied().map(f64::from).sum());
            seen += Seen { distance, curvature, feedback, visits: hand.ids.len() };
        }
        Ok(seen)
    }

    fn play(&self, hand: &mut Hand, table: &mut [f32], mut mean: Option<&mut Mean>) -> Tally {
        let (problem, layout, steps) = (self.schedule.problem, self.template.layout, self.steps);
        let (lanes, copies) = (layout.lanes, self.template.copies);
        let (mut scores, mut reach) = (vec![0.0; LANES * lanes], vec![0.0; LANES * lanes]);
        let mut dampers = vec![[0.0; LANES]; lanes / LANES];
        let mut row = vec![0.0; self.means.len().next_multiple_of(LANES)];
        let mut tally = Tally::default();
        let lead = (super::knob("LEAD", 512.0) as usize / problem.matrix.row_length()).clamp(1, 32);
        let (intercept_step, intercept_threshold) =
            (copies * steps.intercept.size, steps.intercept.threshold());
        let apply = |batch: &Batch, table: &mut [f32], row: &[f32], changes: &[f32]| {
            if row.is_empty() {
                batch.scatter(table, changes)
            } else {
                batch.scatter_dense(table, row, changes)
            }
            match &mut table[layout.intercepts..][..lanes] {
                [intercept] => *intercept -= intercept_step * changes.iter().sum::<f32>(),
                intercepts => {
                    for changes in changes.chunks_exact(lanes) {
                        intercepts
                            .iter_mut()
                            .zip(changes)
                            .for_each(|(intercept, change)| *intercept -= intercept_step * change);
                    }
                }
            }
        };
        for first in (0..hand.ids.len()).step_by(steps.batch) {
            let batch = Batch {
                ids: &hand.ids[first..hand.ids.len().min(first + steps.batch)],
                ..self.template
            };
            let (rows, ahead) = (batch.ids.len(), hand.ids.get(first + lead..).unwrap_or_default());
            match &table[layout.intercepts..][..lanes] {
                &[intercept] => scores[..LANES].fill(shrink(intercept, intercept_threshold)),
                intercepts => {
                    for scores in scores.chunks_exact_mut(lanes).take(rows) {
                        scores.iter_mut().zip(intercepts).for_each(|(score, &intercept)| {
                            *score = shrink(intercept, intercept_threshold)
                        });
                        scores[layout.width..].fill(NO_CLASS);
                    }
                }
            }
            if problem.offsets.is_some() {
                for (scores, &id) in scores.chunks_exact_mut(lanes).zip(batch.ids) {
                    scores
                        .iter_mut()
                        .zip(problem.offsets(id))
                        .for_each(|(score, offset)| *score += offset.clamp(-1e20, 1e20) as f32);
                }
            }
            if row.is_empty() {
                batch.gather(table, ahead, &mut scores, &mut reach);
            } else {
                batch.gather_dense(table, ahead, self.means, &mut row, &mut scores, &mut reach);
            }
            let mut visit = Visit {
                labels: &hand.labels[first..],
                weights: &hand.weights[first..],
                squares: &reach,
                steps: [batch.step * steps.caution, intercept_step * steps.caution],
                scores: &mut scores,
                slopes: &mut hand.slopes[first * lanes..],
            };
            vectorize!(simd => if lanes == 1 {
                step::sigmoid(simd, visit, rows, &mut tally);
            } else {
                for slot in 0..rows {
                    step::softmax(simd, &mut visit, slot, lanes, &mut dampers, &mut tally);
                }
            });
            let changes = &mut scores[..rows * lanes];
            apply(&batch, table, &row, changes);
            if let Some(mean) = &mut mean {
                mean.left -= mean.pace * rows as f32;
                changes.iter_mut().for_each(|change| *change *= mean.left);
                apply(&batch, mean.table, &row, changes);
            }
        }
        tally
    }
}
