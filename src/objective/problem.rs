//! The data of one fit.

use std::ops::Range;

use super::Outline;
use crate::Result;
use crate::error::ensure;
use crate::matrix::Matrix;
use crate::runtime::Runtime;

/// A matrix with its targets. Labels, weights and offsets follow the rows of the matrix.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// The features.
    pub matrix: &'a Matrix<'a>,
    /// Each row's class, counted from 0.
    pub labels: &'a [u32],
    /// The number of classes among the labels.
    pub classes: usize,
    /// Makes the problem binary: this class against the rest.
    pub positive: Option<u32>,
    /// Each row's weight; 1 if absent.
    pub weights: Option<&'a [f64]>,
    /// Constants added to the scores, `width` to a row.
    pub offsets: Option<&'a [f64]>,
    /// The rows that count, such as a training fold; all if absent.
    pub rows: Option<&'a [u32]>,
    /// Whether to fit intercepts.
    pub intercept: bool,
}

impl<'a> Problem<'a> {
    /// An unweighted problem over all rows, with intercepts.
    pub fn new(matrix: &'a Matrix<'a>, labels: &'a [u32], classes: usize) -> Self {
        Self {
            matrix,
            labels,
            classes,
            positive: None,
            weights: None,
            offsets: None,
            rows: None,
            intercept: true,
        }
    }

    /// The number of scores in a row.
    pub fn width(&self) -> usize {
        if self.positive.is_some() { 1 } else { super::width(self.classes) }
    }

    /// The number of rows that count.
    pub fn count(&self) -> usize {
        self.rows.map_or(self.matrix.rows(), <[u32]>::len)
    }

    /// The matrix row at `position` among those that count.
    #[inline(always)]
    pub(crate) fn row(&self, position: usize) -> u32 {
        self.rows.map_or(position as u32, |rows| rows[position])
    }

    #[inline(always)]
    pub(crate) fn label(&self, row: u32) -> u32 {
        let label = self.labels[row as usize];
        self.positive.map_or(label, |positive| (label == positive).into())
    }

    #[inline(always)]
    pub(crate) fn weight(&self, row: u32) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row as usize])
    }

    /// The row's offsets; empty if there are none.
    #[inline(always)]
    pub(crate) fn offsets(&self, row: u32) -> &'a [f64] {
        self.offsets.map_or(&[], |offsets| &offsets[row as usize * self.width()..][..self.width()])
    }

    /// Checks the targets against the matrix, and sums them up.
    pub fn outline(&self, runtime: &Runtime) -> Result<Outline> {
        let rows = self.matrix.rows();
        ensure!(self.classes >= 2, "at least 2 classes are needed, but there are {}", self.classes);
        let lengths = [
            ("y", Some(self.labels.len()), rows),
            ("sample_weight", self.weights.map(<[f64]>::len), rows),
            ("offset", self.offsets.map(<[f64]>::len), rows * self.width()),
        ];
        for (name, len, needed) in lengths {
            let len = len.unwrap_or(needed);
            ensure!(
                len == needed,
                "{name} has {len} values, but the {rows} rows of X need {needed}"
            );
        }
        let parts = runtime.map_ranges(self.count(), 1, |positions| self.outline_of(positions))?;
        let mut whole = self.outline_of(0..0)?;
        for part in parts {
            whole.rows += part.rows;
            whole.lightest = whole.lightest.min(part.lightest);
            whole
                .class_weights
                .iter_mut()
                .zip(part.class_weights)
                .for_each(|(sum, part)| *sum += part);
        }
        ensure!(
            whole.class_weights.iter().sum::<f64>() < 1e100,
            "the sample weights add up to more than 1e100: rescale them"
        );
        Ok(whole)
    }

    fn outline_of(&self, positions: Range<usize>) -> Result<Outline> {
        let classes = self.width().max(2);
        // Four sets of totals, so that a run of one label does not wait on one sum.
        let mut totals = vec![[0.0; 4]; classes];
        let (mut rows, mut lightest) = (0, f64::INFINITY);
        for position in positions {
            let row = self.row(position);
            ensure!(
                (row as usize) < self.labels.len(),
                "there is no row {row}: X has {}",
                self.labels.len()
            );
            let (label, weight) = (self.label(row) as usize, self.weight(row));
            ensure!(label < classes, "row {row} has class {label}, but there are only {classes}");
            ensure!(
                (0.0..f64::INFINITY).contains(&weight),
                "sample_weight is {weight} at row {row}, but must be finite and not negative"
            );
            ensure!(
                self.offsets(row).iter().all(|offset| offset.is_finite()),
                "offset is not finite at row {row}"
            );
            totals[label][position % 4] += weight;
            rows += usize::from(weight > 0.0);
            if weight < lightest && weight > 0.0 {
                lightest = weight;
            }
        }
        Ok(Outline {
            rows,
            columns: self.matrix.columns(),
            row_length: self.matrix.row_length(),
            class_weights: totals.iter().map(|totals| totals.iter().sum()).collect(),
            lightest,
            intercept: self.intercept,
            offsets: self.offsets.is_some(),
        })
    }
}
