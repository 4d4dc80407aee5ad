//! The order in which the stochastic methods visit rows.
//!
//! Runs of neighbouring rows are shuffled, because memory is read fastest in runs. Where
//! neighbours are alike, many short runs are dealt out in turn, so that none are visited together.

use crate::Result;
use crate::kernels::rows::prefetch_head;
use crate::kernels::table::LANES;
use crate::kernels::{Rows, vectorize, with_rows};
use crate::loss::step;
use crate::objective::{Outline, Problem};
use crate::runtime::{Runtime, alloc};

/// Neighbouring rows, with their remembered slopes.
pub(super) struct Run<'a> {
    first: u32,
    slopes: &'a mut [f32],
}

pub(super) struct Schedule<'a> {
    pub problem: &'a Problem<'a>,
    /// Slopes to a row, padded.
    lanes: usize,
    /// Weights are multiplied by this, to have mean 1.
    scale: f64,
    /// Rows in a run.
    run: usize,
    /// Runs that are dealt out in turn.
    streams: usize,
    pub epoch: u32,
    /// Rows with a weighted slope below this are visited less often.
    pub easy: f32,
}

/// Rows laid out for the kernels. The targets and slopes end in a vector of padding.
#[derive(Default)]
pub(super) struct Hand {
    pub ids: Vec<u32>,
    pub labels: Vec<u32>,
    pub weights: Vec<f32>,
    pub slopes: Vec<f32>,
    /// Each row's run and its place there.
    homes: Vec<(u32, u32)>,
}

/// Whether neighbouring rows share their label, or their columns, far more than chance has it.
fn is_ordered(problem: &Problem) -> bool {
    let (view, count) = (problem.matrix.view(), problem.count());
    let row = |position: usize| problem.row(position % count);
    let pairs = |most: usize| {
        (0..count)
            .step_by(count.div_ceil(most))
            .enumerate()
            .map(|(index, at)| (row(at), [row(at + 1), row(at + 7919 * (index + 1))]))
    };
    // For neighbours and for strangers.
    let (mut labels_apart, mut columns_shared) = ([0; 2], [0; 2]);
    for (own, others) in pairs((count / 32).clamp(256, 2048)) {
        for (apart, other) in labels_apart.iter_mut().zip(others) {
            *apart += usize::from(problem.label(own) != problem.label(other));
        }
    }
    with_rows!(&view, rows => for (own, others) in pairs((count / 1024).clamp(16, 64)) {
        for (shared, other) in columns_shared.iter_mut().zip(others) {
            let has = |column: usize| rows.entries(other).take(32).any(|entry| entry.0 == column);
            *shared += rows.entries(own).take(32).filter(|entry| has(entry.0)).count();
        }
    }, _dense => ());
    4 * labels_apart[0] <= 3 * labels_apart[1] || columns_shared[0] > 2 * columns_shared[1] + 32
}

impl<'a> Schedule<'a> {
    pub fn new(problem: &'a Problem<'a>, outline: &Outline, lanes: usize) -> Self {
        // Longer runs saved time up to 1,500 values. They cost epochs if they are few or alike.
        let (values, streams) = if is_ordered(problem) { (128, 64) } else { (1536, 1) };
        let run = (values / outline.row_length).min(outline.rows / 16384).max(1);
        Self {
            problem,
            lanes,
            scale: outline.mean_weight().recip(),
            run,
            streams,
            epoch: 0,
            easy: 0.0,
        }
    }

    /// All runs, in order.
    pub fn runs<'s>(&self, slopes: &'s mut [f32]) -> Result<Vec<Run<'s>>> {
        let runs = slopes.chunks_mut(self.run * self.lanes).zip((0..).step_by(self.run));
        alloc::collect(runs.map(|(slopes, first)| Run { first, slopes }), "the order of the rows")
    }

    /// The runs to deal at a time: enough to prefetch along, few enough to stay in the cache.
    pub fn runs_per_hand(&self) -> usize {
        let rows = ((1 << 15) / (self.problem.matrix.row_length() + 4 * self.lanes)).max(64);
        (rows / self.run).max(1).next_multiple_of(self.streams)
    }

    /// Lays out the rows of `runs` that are due. An easy row rests for 1, 3 or 7 epochs: the
    /// longer, the easier it is and the longer the fit has run.
    pub fn deal(&self, runs: &[Run], hand: &mut Hand) {
        let Self { lanes, scale, epoch, easy, .. } = *self;
        let problem = *self.problem;
        for run in runs {
            prefetch_head(run.slopes, 0, run.slopes.len().min(4096));
            prefetch_head(problem.labels, problem.row(run.first as usize) as usize, self.run);
        }
        let longest = (epoch / 2 + 2).next_power_of_two() / 2 - 1;
        hand.homes.resize(runs.len() * self.run + 1, (0, 0));
        hand.ids.resize(hand.homes.len(), 0);
        let (homes, ids, mut count) = (&mut hand.homes[..], &mut hand.ids[..], 0);
        let mut offer = |index: usize, run: &Run, place: usize| {
            let row = problem.row(run.first as usize + place);
            let own = if lanes == 1 { place } else { place * lanes + problem.label(row) as usize };
            let weight =
                problem.weights.map_or(1.0, |weights| (weights[row as usize] * scale) as f32);
            let size = weight * run.slopes[own].abs();
            let rests = u32::from(size < easy)
                + 2 * u32::from(size < easy / 4.0)
                + 4 * u32::from(size < easy / 16.0);
            let due = ((row.wrapping_mul(0x9E37_79B9) >> 29) + epoch) & rests & longest == 0;
            (homes[count], ids[count]) = ((index as u32, place as u32), row);
            count += usize::from(due & (weight > 0.0));
        };
        if self.streams == 1 {
            for (index, run) in runs.iter().enumerate() {
                (0..run.slopes.len() / lanes).for_each(|place| offer(index, run, place));
            }
        } else {
            for (first, streams) in (0..).step_by(self.streams).zip(runs.chunks(self.streams)) {
                for place in 0..self.run {
                    let long_enough =
                        (first..).zip(streams).filter(|(_, run)| place * lanes < run.slopes.len());
                    long_enough.for_each(|(index, run)| offer(index, run, place));
                }
            }
        }
        hand.homes.truncate(count);
        hand.ids.truncate(count);
        problem.matrix.prefetch_starts(hand.ids.iter().step_by(if self.streams == 1 {
            self.run.min(8)
        } else {
            1
        }));
        self.load_targets(hand);
        hand.slopes.resize(count * lanes + LANES, 0.0);
        for (&(run, place), slopes) in hand.homes.iter().zip(hand.slopes.chunks_exact_mut(lanes)) {
            copy_slopes(slopes, &runs[run as usize].slopes[place as usize * lanes..][..lanes]);
        }
    }

    /// Returns a hand's slopes to their runs.
    pub fn collect(&self, hand: &Hand, runs: &mut [Run]) {
        for (&(run, place), slopes) in hand.homes.iter().zip(hand.slopes.chunks_exact(self.lanes)) {
            copy_slopes(
                &mut runs[run as usize].slopes[place as usize * self.lanes..][..self.lanes],
                slopes,
            );
        }
    }

    fn load_targets(&self, hand: &mut Hand) {
        let (problem, ids) = (*self.problem, hand.ids.iter());
        hand.labels.clear();
        hand.labels.extend(ids.clone().map(|&row| problem.label(row)));
        hand.labels.extend([0; LANES]);
        hand.weights.clear();
        hand.weights.extend(ids.map(|&row| (problem.weight(row) * self.scale) as f32));
        hand.weights.extend([0.0; LANES]);
    }

    /// Minus the conjugate of the loss at the slopes, from one block of rows in every `stride`.
    pub fn entropy(&self, slopes: &[f32], stride: usize, runtime: &Runtime) -> Result<f64> {
        const ROWS: usize = 128;
        let (lanes, count) = (self.lanes, self.problem.count());
        let blocks = count.div_ceil(ROWS * stride);
        let parts = runtime.map_ranges(blocks, ROWS * lanes, |blocks| {
            let (mut hand, mut sum) = (Hand::default(), 0.0);
            for first in blocks.map(|block| block * ROWS * stride) {
                let end = count.min(first + ROWS);
                let slopes = &slopes[first * lanes..end * lanes];
                hand.ids.clear();
                hand.ids.extend((first..end).map(|position| self.problem.row(position)));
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
            Ok(sum)
        })?;
        Ok(parts.iter().sum::<f64>() * stride as f64 / self.scale)
    }
}

/// A call to `memcpy` would cost more than a row's few slopes do.
#[inline(always)]
fn copy_slopes(target: &mut [f32], source: &[f32]) {
    if let ([target], [source]) = (&mut *target, source) {
        *target = *source;
    } else {
        target.copy_from_slice(source);
    }
}
