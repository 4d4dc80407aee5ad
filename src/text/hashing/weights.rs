//! From a row of counts to a row of features.

use crate::Result;
use crate::runtime::{Runtime, even_ranges};
use crate::text::{Integers, Precision};

/// The length that rows are scaled to have as 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Norm {
    /// The sum of magnitudes.
    L1,
    /// The Euclidean length.
    L2,
}

/// The steps from counts to features, in the order in which they apply.
#[derive(Clone, Copy, Default)]
pub struct Weights<'a> {
    /// Every stored count becomes 1.
    pub binary: bool,
    /// A count `c`, which must be positive, becomes `1 + ln c`.
    pub sublinear: bool,
    /// A factor for each column.
    pub idf: Option<&'a [f64]>,
    /// Rows that are not all zero get length 1.
    pub norm: Option<Norm>,
}

impl Weights<'_> {
    /// Rounds as scikit-learn does, step for step, so that the results have the same bits.
    pub(super) fn apply(&self, columns: &[u32], values: &mut [f64], precision: Precision) {
        if self.binary {
            values.fill(1.0);
        }
        if self.sublinear {
            values.iter_mut().filter(|count| **count > 1.0).for_each(|c| *c = c.ln() + 1.0);
        }
        if let Some(idf) = self.idf {
            values.iter_mut().zip(columns).for_each(|(v, &column)| *v *= idf[column as usize]);
        }
        let length = match (self.norm, precision) {
            (None, _) => return,
            (Some(Norm::L1), _) => values.iter().map(|v| v.abs()).sum(),
            (Some(Norm::L2), Precision::Double) => values.iter().map(|v| v * v).sum::<f64>().sqrt(),
            (Some(Norm::L2), Precision::Single) => {
                values.iter().map(|&v| f64::from(v as f32 * v as f32)).sum::<f64>().sqrt()
            }
        };
        if length != 0.0 {
            values.iter_mut().for_each(|value| *value /= length);
        }
    }

    /// Weights every row of a matrix.
    pub(super) fn apply_to_all(
        &self,
        runtime: &Runtime,
        (rows, starts): (usize, &Integers),
        columns: &[u32],
        mut values: &mut [f64],
    ) -> Result<()> {
        let pieces = even_ranges(rows, values.len().div_ceil(1 << 18).max(1)).map(|rows| {
            let len = starts.get(rows.end) - starts.get(rows.start);
            (rows, values.split_off_mut(..len).unwrap_or_default())
        });
        let weigh = |(rows, values): (std::ops::Range<usize>, &mut [f64])| {
            let first = starts.get(rows.start);
            for row in rows {
                let (start, end) = (starts.get(row), starts.get(row + 1));
                let values = &mut values[start - first..end - first];
                self.apply(&columns[start..end], values, Precision::Double);
            }
            Ok(())
        };
        runtime.map(pieces, weigh).map(drop)
    }
}

/// Turns the number of documents that use each column into `1 + ln((1 + documents) / (1 + uses))`.
pub(super) fn invert_frequencies(uses: &mut [f64], documents: usize) {
    let idf = |uses: f64| ((documents as f64 + 1.0) / (uses + 1.0)).ln() + 1.0;
    let unused = idf(0.0);
    uses.iter_mut().for_each(|uses| *uses = if *uses == 0.0 { unused } else { idf(*uses) });
}
