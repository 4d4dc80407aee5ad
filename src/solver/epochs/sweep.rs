//! One thread's sweep over its share of the rows.

use fearless_simd::{f32x8, prelude::*};

use super::schedule::{Hand, Run, Schedule};
use super::steps::Steps;
use crate::Result;
use crate::kernels::table::{Batch, LANES};
use crate::kernels::vector::shrink;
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

impl Sweep<'_> {
    /// Visits the rows of `runs` that are due. With `fading`, the steps die away towards the end,
    /// which takes the jitter of single rows out of the common columns.
    pub fn run(&self, runs: &mut [Run], table: &mut [f32], fading: bool) -> Result<Seen> {
        let (mut hand, mut seen) = (Hand::default(), Seen::default());
        let (total, mut left) = (runs.len() as f32, runs.len());
        for runs in runs.chunks_mut(self.schedule.runs_per_hand()) {
            self.runtime.check()?;
            self.schedule.deal(runs, &mut hand);
            let (from, pace) =
                (left as f32 / total, runs.len() as f32 / total / hand.ids.len() as f32);
            let fade = |row: usize| if fading { from - pace * row as f32 } else { 1.0 };
            let Tally { distance, curvature, feedback } = self.play(&mut hand, table, fade);
            self.schedule.collect(&hand, runs);
            let [distance, curvature, feedback] = [distance, curvature, feedback]
                .map(|lanes| lanes.iter().copied().map(f64::from).sum());
            seen += Seen { distance, curvature, feedback, visits: hand.ids.len() };
            left -= runs.len();
        }
        Ok(seen)
    }

    /// Sets the scores of the rows `ids` to their intercepts and offsets.
    #[inline(always)]
    fn start_scores(&self, table: &[f32], ids: &[u32], scores: &mut [f32]) {
        let (problem, layout, threshold) =
            (self.schedule.problem, self.template.layout, self.steps.intercept.threshold());
        match &table[layout.intercepts..][..layout.lanes] {
            &[intercept] => scores[..LANES].fill(shrink(intercept, threshold)),
            intercepts => {
                for scores in scores.chunks_exact_mut(layout.lanes).take(ids.len()) {
                    for (class, (score, &intercept)) in
                        scores.iter_mut().zip(intercepts).enumerate()
                    {
                        *score = if (class as u32) < layout.width as u32 {
                            shrink(intercept, threshold)
                        } else {
                            NO_CLASS
                        };
                    }
                }
            }
        }
        if problem.offsets.is_some() {
            for (scores, &id) in scores.chunks_exact_mut(layout.lanes).zip(ids) {
                scores
                    .iter_mut()
                    .zip(problem.offsets(id))
                    .for_each(|(score, offset)| *score += offset.clamp(-1e20, 1e20) as f32);
            }
        }
    }

    fn play(&self, hand: &mut Hand, table: &mut [f32], fade: impl Fn(usize) -> f32) -> Tally {
        let (layout, steps) = (self.template.layout, self.steps);
        let (lanes, intercept_step) = (layout.lanes, self.template.copies * steps.intercept.size);
        let (mut scores, mut squares) = (vec![0.0; LANES * lanes], vec![0.0; LANES * lanes]);
        let mut dampers = vec![[0.0; LANES]; lanes / LANES];
        let mut row = vec![0.0; self.means.len().next_multiple_of(LANES)];
        let (mut tally, single) = (Tally::default(), lanes == 1 && !layout.saga);
        // Rows are prefetched this many ahead.
        let lead = (256 / self.schedule.problem.matrix.row_length()).clamp(1, 32);
        vectorize!(simd => for first in (0..hand.ids.len()).step_by(steps.batch) {
            let ids = &hand.ids[first..hand.ids.len().min(first + steps.batch)];
            let next = &hand.ids[first + 1..];
            let batch = Batch { ids, next, fade: fade(first), ..self.template };
            let ahead = hand.ids.get(first + lead..).unwrap_or_default();
            self.start_scores(table, ids, &mut scores);
            match row.is_empty() {
                true if single => batch.gather_single(table, ahead, &mut scores, &mut squares),
                true => batch.gather(table, ahead, &mut scores, &mut squares),
                false => {
                    let (scores, squares) = (&mut scores, &mut squares);
                    batch.gather_dense(table, ahead, self.means, &mut row, scores, squares);
                }
            }
            let mut visit = Visit {
                labels: &hand.labels[first..],
                weights: &hand.weights[first..],
                squares: &squares,
                steps: [batch.step * steps.caution, intercept_step * steps.caution],
                fade: batch.fade,
                scores: &mut scores,
                slopes: &mut hand.slopes[first * lanes..],
            };
            if lanes == 1 {
                step::sigmoid(simd, visit, ids.len(), &mut tally);
                let change = f32x8::from_slice(simd, &scores[..LANES]).reduce_sum();
                table[layout.intercepts] -= intercept_step * change;
            } else {
                for slot in 0..ids.len() {
                    step::softmax(simd, &mut visit, slot, lanes, &mut dampers, &mut tally);
                    let changes = &visit.scores[slot * lanes..][..lanes];
                    let intercepts = table[layout.intercepts..].as_chunks_mut().0;
                    for (sums, changes) in intercepts.iter_mut().zip(changes.as_chunks().0) {
                        let changes = f32x8::load_array_ref(simd, changes);
                        let before = f32x8::load_array_ref(simd, sums);
                        changes.mul_add(-intercept_step, before).store_array(sums);
                    }
                }
            }
            match row.is_empty() {
                true if single => batch.scatter_single(table, &scores),
                true => batch.scatter(table, &scores),
                false => batch.scatter_dense(table, &row, &scores),
            }
        });
        tally
    }
}
