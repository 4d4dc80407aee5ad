//! A block of rows on its way through a pass: small enough to stay in the cache from its scores
//! to its sums.

use std::borrow::Cow;
use std::ops::Range;

use super::Problem;
use crate::Result;
use crate::kernels::gather::add_scores;
use crate::kernels::vector::{LANES, add_scaled};
use crate::loss::Losses;
use crate::runtime::{Runtime, alloc};

const MOST_ROWS: usize = 256;
/// Stored values and scores in a block: 128 to 256 KB, within any recent L2 cache.
const VALUES: usize = 1 << 14;
/// The same where each value brings a cache line of sums, which should stay in the L1 cache.
const SCATTERED_VALUES: usize = 1 << 9;
/// A matrix product needs this many rows to repay reading the coefficients.
const LEAST_PRODUCT_ROWS: usize = 64;

pub(crate) struct Block<'a> {
    problem: &'a Problem<'a>,
    /// Scores to a row, padded.
    pub stride: usize,
    /// The rows of the matrix in this block.
    pub ids: Vec<u32>,
    pub labels: Vec<u32>,
    pub weights: Vec<f64>,
    /// The scores, until [`Self::differentiate`] makes them slopes.
    pub scores: Vec<f64>,
    pub curvatures: Vec<f64>,
    /// How a direction changes the scores.
    pub changes: Vec<f64>,
    pub buffer: Vec<f64>,
}

fn stride(width: usize) -> usize {
    if width == 1 { 1 } else { width.next_multiple_of(LANES) }
}

impl<'a> Block<'a> {
    /// Coefficients with their classes padded to whole vectors, as blocks take them.
    pub fn pad<'c>(
        problem: &Problem,
        coefficients: &'c [f64],
        runtime: &Runtime,
    ) -> Result<Cow<'c, [f64]>> {
        let (width, stride) = (problem.width(), stride(problem.width()));
        if stride == width {
            return Ok(coefficients.into());
        }
        let mut padded = alloc::zeros(coefficients.len() / width * stride, "the coefficients")?;
        runtime.map_pieces(&mut padded, stride, |first, padded| {
            let columns = coefficients[first / stride * width..].chunks_exact(width);
            for (padded, column) in padded.chunks_exact_mut(stride).zip(columns) {
                padded[..width].copy_from_slice(column);
            }
        })?;
        Ok(padded.into())
    }

    pub fn stride_of(problem: &Problem) -> usize {
        stride(problem.width())
    }

    /// Calls `visit` on blocks of the rows at `positions` that have weight and that `keep` takes.
    pub fn for_each(
        problem: &'a Problem<'a>,
        positions: Range<usize>,
        runtime: &Runtime,
        mut keep: impl FnMut(usize) -> bool,
        mut visit: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (matrix, stride) = (problem.matrix, Self::stride_of(problem));
        let product = stride > 1 && !matrix.is_sparse() && matrix.columns() <= VALUES;
        let least = if product { LEAST_PRODUCT_ROWS } else { LANES };
        let values = if stride == 1 && matrix.is_sparse() && matrix.columns() > VALUES {
            SCATTERED_VALUES
        } else {
            VALUES
        };
        let rows =
            (values / (matrix.row_length() + stride)).clamp(least, MOST_ROWS) / LANES * LANES;
        let room = |len| alloc::with_capacity::<f64>(len, "a block of rows");
        let mut block = Self {
            problem,
            stride,
            ids: Vec::with_capacity(rows),
            labels: Vec::new(),
            weights: Vec::new(),
            scores: room(rows * stride)?,
            curvatures: room(rows * stride)?,
            changes: room(rows * stride)?,
            buffer: room(if stride > 1 && !matrix.is_sparse() {
                rows * matrix.columns()
            } else {
                0
            })?,
        };
        let mut ids = positions
            .filter(|&position| keep(position))
            .map(|position| problem.row(position))
            .filter(|&row| problem.weight(row) > 0.0);
        for count in 0usize.. {
            block.ids.clear();
            block.ids.extend(ids.by_ref().take(rows));
            if block.ids.is_empty() {
                break;
            }
            if count % (VALUES / values) == 0 {
                runtime.check()?;
            }
            block.load_targets();
            visit(&mut block)?;
        }
        Ok(())
    }

    fn load_targets(&mut self) {
        let padded =
            if self.stride == 1 { self.ids.len().next_multiple_of(LANES) } else { self.ids.len() };
        self.labels.clear();
        self.labels.extend(self.ids.iter().map(|&row| self.problem.label(row)));
        self.labels.resize(padded, 0);
        self.weights.clear();
        self.weights.extend(self.ids.iter().map(|&row| self.problem.weight(row)));
        self.weights.resize(padded, 0.0);
        self.curvatures.resize(padded * self.stride, 0.0);
    }

    /// `out = X w + b`, with `padding` in the lanes that are no class.
    fn multiply(&mut self, (padded, spacing): (&[f64], usize), padding: f64, out: &mut Vec<f64>) {
        let (weights, intercepts) = padded.split_at(padded.len() - self.stride);
        let intercept = |class: usize| if self.problem.intercept { intercepts[class] } else { 0.0 };
        out.clear();
        out.resize(self.curvatures.len(), if self.stride == 1 { intercept(0) } else { padding });
        if self.stride > 1 {
            let (first, others) = out.split_at_mut(self.stride);
            (0..self.problem.width()).for_each(|class| first[class] = intercept(class));
            others.chunks_exact_mut(self.stride).for_each(|row| row.copy_from_slice(first));
        }
        add_scores(
            &self.problem.matrix.view(),
            &self.ids,
            (weights, spacing),
            self.stride,
            out,
            &mut self.buffer,
        );
    }

    /// Fills in the scores, offsets included.
    pub fn score(&mut self, padded: &[f64]) {
        self.score_spaced((padded, 1));
    }

    fn score_spaced(&mut self, padded: (&[f64], usize)) {
        let mut scores = std::mem::take(&mut self.scores);
        self.multiply(padded, f64::NEG_INFINITY, &mut scores);
        if self.problem.offsets.is_some() {
            for (scores, &row) in scores.chunks_exact_mut(self.stride).zip(&self.ids) {
                add_scaled(scores, 1.0, self.problem.offsets(row));
            }
        }
        self.scores = scores;
    }

    /// Fills in the changes of the scores along a direction.
    pub fn follow(&mut self, padded: &[f64]) {
        let mut changes = std::mem::take(&mut self.changes);
        self.multiply((padded, 1), 0.0, &mut changes);
        self.changes = changes;
    }

    /// Returns the loss, and leaves its slopes in `scores` and its curvatures in `curvatures`.
    pub fn differentiate(&mut self, padded: &[f64]) -> f64 {
        self.differentiate_spaced((padded, 1))
    }

    /// The same for coefficients that each end a record of the given length.
    pub fn differentiate_spaced(&mut self, padded: (&[f64], usize)) -> f64 {
        self.score_spaced(padded);
        let losses = Losses { stride: self.stride, labels: &self.labels, weights: &self.weights };
        losses.differentiate(&mut self.scores, &mut self.curvatures)
    }

    /// Leaves in `scores` what each row's Hessian is made of: its curvature for the sigmoid, and
    /// its probabilities times its weight for the softmax.
    pub fn hessian_factors(&mut self, padded: &[f64]) {
        self.differentiate(padded);
        if self.stride == 1 {
            self.scores.copy_from_slice(&self.curvatures);
        } else {
            Losses { stride: self.stride, labels: &self.labels, weights: &self.weights }
                .weighted_probabilities(&mut self.scores);
        }
    }
}
