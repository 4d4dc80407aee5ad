//! The order in which the stochastic methods visit rows, and one thread's sweep over its share.
//!
//! Runs of neighbouring rows are shuffled, because memory is read in runs. Neighbours are often
//! alike, so many runs are dealt out in turn, and no two neighbours are visited together.

use crate::Result;
use crate::kernels::table::{Batch, LANES, Layout, Shrinkage, Table};
use crate::kernels::{prefetch, vectorize};
use crate::loss::step::{self, Tally, Visit};
use crate::objective::Problem;
use crate::runtime::Runtime;

/// Stored values and scores in the rows that are laid out for the kernels at a time.
const VALUES_PER_HAND: usize = 1 << 15;
/// The score of a lane that is no class.
const NO_CLASS: f32 = -1e35;

/// Neighbouring rows, with their remembered slopes.
pub(super) struct Run<'a> {
    pub first: u32,
    pub slopes: &'a mut [f32],
}

/// What a sweep saw.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    pub distance: f64,
    pub curvature: f64,
    pub visits: usize,
}

impl std::ops::AddAssign for Seen {
    fn add_assign(&mut self, other: Self) {
        self.distance += other.distance;
        self.curvature += other.curvature;
        self.visits += other.visits;
    }
}

/// What is the same for all sweeps of an epoch.
pub(super) struct Schedule<'a> {
    pub problem: &'a Problem<'a>,
    pub runtime: &'a Runtime,
    pub layout: Layout,
    pub shrinkage: &'a Shrinkage,
    /// Weights are divided by this, to suit single precision.
    pub mean_weight: f64,
    /// Rows in a run.
    pub run: usize,
    /// Rows that are scored before any of them is applied.
    pub batch: usize,
    pub epoch: u32,
    /// Rows with a weighted slope below this are visited less often.
    pub easy: f32,
}

/// Rows laid out for the kernels.
#[derive(Default)]
struct Hand {
    ids: Vec<u32>,
    /// The run and the place in it.
    homes: Vec<(u32, u32)>,
    labels: Vec<u32>,
    weights: Vec<f32>,
    slopes: Vec<f32>,
}

impl Schedule<'_> {
    /// Whether an easy row is due. It rests for 1, 3 or 7 epochs, the longer the easier it is.
    #[inline(always)]
    fn is_due(&self, row: u32, size: f32) -> bool {
        let rests = u32::from(size < self.easy)
            + 2 * u32::from(size < self.easy / 4.0)
            + 4 * u32::from(size < self.easy / 16.0);
        ((row.wrapping_mul(0x9E37_79B9) >> 29) + self.epoch) & rests == 0
    }

    fn deal(&self, runs: &[Run], hand: &mut Hand) {
        let (problem, lanes) = (self.problem, self.layout.lanes);
        let scale = self.mean_weight.recip();
        hand.homes.resize(runs.len() * self.run + 1, (0, 0));
        let mut count = 0;
        for place in 0..self.run {
            for (index, run) in
                runs.iter().enumerate().filter(|(_, run)| place * lanes < run.slopes.len())
            {
                let row = problem.row(run.first as usize + place);
                let own = if lanes == 1 { 0 } else { problem.label(row) as usize };
                let weight = (problem.weight(row) * scale) as f32;
                hand.homes[count] = (index as u32, place as u32);
                count += usize::from(
                    (weight > 0.0)
                        & self.is_due(row, weight * run.slopes[place * lanes + own].abs()),
                );
            }
        }
        hand.homes.truncate(count);
        hand.ids.clear();
        hand.ids.extend(
            hand.homes
                .iter()
                .map(|&(run, place)| problem.row((runs[run as usize].first + place) as usize)),
        );
        problem.matrix.prefetch_starts(&hand.ids);
        self.load_targets(hand);
        hand.slopes.clear();
        if lanes == 1 {
            hand.slopes.extend(
                hand.homes.iter().map(|&(run, place)| runs[run as usize].slopes[place as usize]),
            );
            hand.slopes.resize(count + LANES, 0.0);
        } else {
            for &(run, place) in &hand.homes {
                hand.slopes.extend_from_slice(
                    &runs[run as usize].slopes[place as usize * lanes..][..lanes],
                );
            }
        }
    }

    /// Labels and weights, with a vector of padding.
    fn load_targets(&self, hand: &mut Hand) {
        let scale = self.mean_weight.recip();
        hand.labels.clear();
        hand.labels.extend(hand.ids.iter().map(|&row| self.problem.label(row)).chain([0; LANES]));
        hand.weights.clear();
        hand.weights.extend(
            hand.ids
                .iter()
                .map(|&row| (self.problem.weight(row) * scale) as f32)
                .chain([0.0; LANES]),
        );
    }

    fn play(&self, hand: &mut Hand, table: &mut Table) -> Tally {
        let (Layout { width, lanes, .. }, view) = (self.layout, self.problem.matrix.view());
        let bias = f32::from(u8::from(self.problem.intercept));
        let (mut scores, mut dampers) =
            (vec![0.0; LANES * lanes], vec![[0.0; LANES]; lanes / LANES]);
        let (mut tally, mut reach) = (Tally::default(), [0.0; LANES]);
        let blank: Vec<f32> =
            (0..LANES * lanes).map(|at| if at % lanes < width { 0.0 } else { NO_CLASS }).collect();
        let lead = (512 / (view.values.len() / view.rows + 1)).clamp(1, 16);
        for first in (0..hand.ids.len()).step_by(self.batch) {
            let batch = Batch {
                view: &view,
                ids: &hand.ids[first..hand.ids.len().min(first + self.batch)],
                bias,
            };
            let used = if lanes == 1 { LANES } else { batch.ids.len() * lanes };
            scores[..used].copy_from_slice(&blank[..used]);
            if self.problem.offsets.is_some() {
                for (scores, &row) in scores.chunks_exact_mut(lanes).zip(batch.ids) {
                    scores
                        .iter_mut()
                        .zip(self.problem.offsets(row))
                        .for_each(|(score, &offset)| *score = offset.clamp(-1e20, 1e20) as f32);
                }
            }
            table.gather(
                &batch,
                hand.ids.get(first + lead..).unwrap_or_default(),
                &mut scores,
                &mut reach,
            );
            let mut visit = Visit {
                labels: &hand.labels[first..],
                weights: &hand.weights[first..],
                reach: &reach,
                scores: &mut scores,
                slopes: &mut hand.slopes[first * lanes..],
            };
            vectorize!(simd => if lanes == 1 {
                step::sigmoid(simd, visit, batch.ids.len(), &mut tally);
            } else {
                for slot in 0..batch.ids.len() {
                    step::softmax(simd, &mut visit, slot, lanes, &mut dampers, &mut tally);
                }
            });
            table.scatter(&batch, &scores, self.shrinkage);
        }
        tally
    }

    /// Visits the rows of `runs` that are due.
    pub fn sweep(&self, runs: &mut [Run], table: &mut Table) -> Result<Seen> {
        let lanes = self.layout.lanes;
        let runs_per_hand =
            (VALUES_PER_HAND / (self.run * (self.problem.matrix.row_length() + lanes))).max(32);
        let (mut hand, mut seen) = (Hand::default(), Seen::default());
        for runs in runs.chunks_mut(runs_per_hand) {
            self.runtime.check()?;
            for run in runs.iter() {
                prefetch(run.slopes.as_ptr());
                prefetch(
                    self.problem
                        .labels
                        .as_ptr()
                        .wrapping_add(self.problem.row(run.first as usize) as usize),
                );
            }
            self.deal(runs, &mut hand);
            let tally = self.play(&mut hand, table);
            for (&(run, place), slopes) in hand.homes.iter().zip(hand.slopes.chunks_exact(lanes)) {
                match (&mut runs[run as usize].slopes[place as usize * lanes..][..lanes], slopes) {
                    ([home], [slope]) => *home = *slope,
                    (home, slopes) => home.copy_from_slice(slopes),
                }
            }
            let total = |lanes: [f32; LANES]| lanes.iter().copied().map(f64::from).sum::<f64>();
            seen += Seen {
                distance: total(tally.distance),
                curvature: total(tally.curvature),
                visits: hand.ids.len(),
            };
        }
        Ok(seen)
    }

    /// Minus the conjugate of the loss at the remembered slopes.
    pub fn entropy(&self, slopes: &mut [f32]) -> Result<f64> {
        const ROWS: usize = 512;
        let lanes = self.layout.lanes;
        let parts = self.runtime.map_pieces(slopes, ROWS * lanes, |first, slopes| {
            let (mut hand, mut sum) = (Hand::default(), 0.0);
            for (first, slopes) in (first / lanes..).step_by(ROWS).zip(slopes.chunks(ROWS * lanes)) {
                hand.ids.clear();
                hand.ids.extend((first..first + slopes.len() / lanes).map(|position| self.problem.row(position)));
                self.load_targets(&mut hand);
                hand.slopes.clear();
                hand.slopes.extend_from_slice(slopes);
                hand.slopes.resize(slopes.len().next_multiple_of(LANES), 0.0);
                sum += vectorize!(simd => step::entropy(simd, &hand.labels, &hand.weights, &hand.slopes, lanes));
                if self.problem.offsets.is_some() {
                    for ((slopes, &row), weight) in slopes.chunks_exact(lanes).zip(&hand.ids).zip(&hand.weights) {
                        sum += slopes.iter().zip(self.problem.offsets(row)).map(|(slope, offset)| f64::from(weight * slope) * offset).sum::<f64>();
                    }
                }
            }
            sum
        })?;
        Ok(parts.iter().sum())
    }
}
