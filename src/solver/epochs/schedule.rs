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
    /// Every row of the runs, and whether it is due.
    offers: Vec<(u32, bool)>,
}

/// Whether neighbouring rows share their label, or their columns, far more than chance has it.
fn is_ordered(problem: &Problem) -> bool {
    let (view, count) = (problem.matrix.view(), problem.count());
    let row = |position: usize| problem.row(position % count);
    // Rows spread evenly however few are taken, each with its neighbour and a stranger.
    let pairs = || {
        (1..=count.div_ceil(4).max(256) as u64).map(|index| {
            let scatter =
                |key: u64| (((index.wrapping_mul(key) >> 32) * count as u64) >> 32) as usize;
            let at = scatter(0x9E37_79B9_7F4A_7C15);
            (row(at), [row(at + 1), row(scatter(0x6A09_E667_F3BC_C909))])
        })
    };
    // For neighbours and for strangers.
    let (mut labels_apart, mut columns_shared) = ([0; 2], [0; 2]);
    for (own, others) in pairs() {
        // A rare class takes many rows to show.
        if labels_apart[1] >= 256 {
            break;
        }
        for (apart, other) in labels_apart.iter_mut().zip(others) {
            *apart += usize::from(problem.label(own) != problem.label(other));
        }
    }
    with_rows!(&view, rows => for (own, others) in pairs().take((count / 1024).clamp(16, 64)) {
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

    /// The weighted slope from which a row is due in this epoch, by its phase. An easy row rests
    /// for 1, 3 or 7 epochs: the longer, the easier it is and the longer the fit has run.
    fn bars(&self) -> [f32; 8] {
        let longest = match self.epoch {
            ..6 => 1,
            6..14 => 3,
            _ => 7,
        };
        std::array::from_fn(|phase| match (phase as u32 + self.epoch) & longest {
            0 => 0.0,
            turn => self.easy / (1 << (2 * turn.trailing_zeros())) as f32,
        })
    }

    /// Fills in each of a run's rows, and whether it is due.
    #[inline(always)]
    fn review(&self, run: &Run, bars: &[f32; 8], offers: &mut [(u32, bool)]) {
        let (problem, lanes, scale) = (*self.problem, self.lanes, self.scale);
        let due = |row: u32, weight: f32, slope: f32| {
            let bar = bars[(row.wrapping_mul(0x9E37_79B9) >> 29) as usize];
            (row, !((weight * slope.abs() < bar) | (weight == 0.0)))
        };
        let (offers, beyond) = offers.split_at_mut(run.slopes.len() / lanes);
        beyond.fill((0, false));
        if lanes == 1 && problem.rows.is_none() && problem.weights.is_none() {
            for ((offer, row), &slope) in offers.iter_mut().zip(run.first..).zip(&*run.slopes) {
                *offer = due(row, 1.0, slope);
            }
            return;
        }
        for (place, offer) in offers.iter_mut().enumerate() {
            let row = problem.row(run.first as usize + place);
            let own = if lanes == 1 { place } else { place * lanes + problem.label(row) as usize };
            *offer = due(row, (problem.weight(row) * scale) as f32, run.slopes[own]);
        }
    }

    /// Lays out the rows of `runs` that are due.
    pub fn deal(&self, runs: &[Run], hand: &mut Hand) {
        let (problem, lanes) = (*self.problem, self.lanes);
        let load = |run: &Run| {
            let first = problem.row(run.first as usize) as usize;
            prefetch_head(run.slopes, 0, run.slopes.len().min(4096) + 15);
            prefetch_head(problem.labels, first, self.run + 15);
            problem.matrix.prefetch_starts(first, self.run + 15);
        };
        // Asking for a whole hand at once was slower than asking a few runs ahead.
        let lead = (256 / self.run).clamp(1, 8);
        runs.iter().take(lead).for_each(load);
        let bars = self.bars();
        hand.offers.resize(runs.len() * self.run, (0, false));
        for (index, offers) in hand.offers.chunks_exact_mut(self.run).enumerate() {
            runs.get(index + lead).inspect(|run| load(run));
            self.review(&runs[index], &bars, offers);
        }
        hand.homes.resize(hand.offers.len() + 1, (0, 0));
        hand.ids.resize(hand.homes.len(), 0);
        let (homes, ids, mut count) = (&mut hand.homes[..], &mut hand.ids[..], 0);
        let mut take = |index: usize, place: usize, (row, due): (u32, bool)| {
            (homes[count], ids[count]) = ((index as u32, place as u32), row);
            count += usize::from(due);
        };
        let groups = hand.offers.chunks(self.streams * self.run).zip((0..).step_by(self.streams));
        for (offers, first) in groups {
            if self.streams == 1 {
                offers.iter().enumerate().for_each(|(place, &offer)| take(first, place, offer));
                continue;
            }
            for place in 0..self.run {
                for (index, &offer) in (first..).zip(offers[place..].iter().step_by(self.run)) {
                    take(index, place, offer);
                }
            }
        }
        hand.homes.truncate(count);
        hand.ids.truncate(count);
        self.load_targets(hand);
        hand.slopes.resize(hand.ids.len() * lanes + LANES, 0.0);
        let homes = hand.homes.iter().map(|&(run, place)| (run as usize, place as usize));
        // A call to `memcpy` would cost more than a single slope does.
        if lanes == 1 {
            homes
                .zip(&mut hand.slopes)
                .for_each(|((run, at), slope)| *slope = runs[run].slopes[at]);
        } else {
            for ((run, at), slopes) in homes.zip(hand.slopes.chunks_exact_mut(lanes)) {
                slopes.copy_from_slice(&runs[run].slopes[at * lanes..][..lanes]);
            }
        }
    }

    /// Returns a hand's slopes to their runs.
    pub fn collect(&self, hand: &Hand, runs: &mut [Run]) {
        let lanes = self.lanes;
        let homes = hand.homes.iter().map(|&(run, place)| (run as usize, place as usize));
        if lanes == 1 {
            homes.zip(&hand.slopes).for_each(|((run, at), slope)| runs[run].slopes[at] = *slope);
        } else {
            for ((run, at), slopes) in homes.zip(hand.slopes.chunks_exact(lanes)) {
                runs[run].slopes[at * lanes..][..lanes].copy_from_slice(slopes);
            }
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
                let Hand { labels, weights, slopes: padded, .. } = &hand;
                sum += vectorize!(simd => step::entropy(simd, labels, weights, padded, lanes));
                if self.problem.offsets.is_some() {
                    for ((slopes, &row), weight) in
                        slopes.chunks_exact(lanes).zip(&hand.ids).zip(&hand.weights)
                    {
                        let terms = slopes.iter().zip(self.problem.offsets(row));
                        sum += terms.map(|(a, offset)| f64::from(weight * a) * offset).sum::<f64>();
                    }
                }
            }
            Ok(sum)
        })?;
        Ok(parts.iter().sum::<f64>() * stride as f64 / self.scale)
    }
}
