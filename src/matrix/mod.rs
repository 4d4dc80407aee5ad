//! Borrowed matrices, validated once.

mod columns;
mod validate;
mod view;

use std::sync::Arc;

pub use columns::Outlier;
pub use view::{Entries, Indices, Values, View};

use crate::Result;
use crate::kernels::rows::prefetch_head;
use crate::runtime::Runtime;

/// A matrix whose structure is sound, whose values are finite and which has no duplicate entries.
#[derive(Clone)]
pub struct Matrix<'a> {
    view: View<'a>,
    findings: Findings,
}

/// What validation learned, and the arrays that had to be replaced.
#[derive(Clone)]
pub(crate) struct Findings {
    largest: f64,
    /// The same for each column of a dense matrix.
    by_column: Arc<Vec<f32>>,
    /// Rows with their duplicate entries summed.
    summed: Option<Arc<Summed>>,
    /// The number of columns, and new column indices, once unused columns are dropped.
    renumbered: Option<(usize, Arc<Vec<u32>>)>,
}

struct Summed {
    starts: Vec<u64>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl<'a> Matrix<'a> {
    /// Validates `view`. Nothing is copied unless a row names a column twice.
    pub fn new(view: View<'a>, runtime: &Runtime) -> Result<Self> {
        Ok(Self::with_findings(view, validate::validate(&view, runtime)?))
    }

    /// A matrix that was validated before, for callers that cannot keep the borrow.
    pub(crate) fn with_findings(view: View<'a>, findings: Findings) -> Self {
        Self { view, findings }
    }

    #[cfg(feature = "python")]
    pub(crate) fn into_findings(self) -> Findings {
        self.findings
    }

    /// The arrays to read.
    pub fn view(&self) -> View<'_> {
        let mut view = self.view;
        if let Some(summed) = &self.findings.summed {
            view.values = Values::F64(&summed.values);
            let (starts, columns) = (Indices::U64(&summed.starts), Indices::U32(&summed.columns));
            view.entries = Entries::Sparse { starts, columns };
        }
        if let (Some((count, indices)), Entries::Sparse { columns, .. }) =
            (&self.findings.renumbered, &mut view.entries)
        {
            *columns = Indices::U32(indices);
            view.columns = *count;
        }
        view
    }

    /// Whether both read the very same arrays.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let address = |matrix: &Self| match matrix.view().values {
            Values::F32(values) => values.as_ptr().addr(),
            Values::F64(values) => values.as_ptr().addr(),
        };
        let positions = |matrix: &Self| match matrix.view().entries {
            Entries::Dense => None,
            Entries::Sparse { starts, columns } => {
                Some([starts, columns].map(|indices| match indices {
                    Indices::U32(indices) => indices.as_ptr().addr(),
                    Indices::U64(indices) => indices.as_ptr().addr(),
                }))
            }
        };
        let key =
            |matrix: &Self| (address(matrix), positions(matrix), matrix.rows(), matrix.columns());
        key(self) == key(other)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.view.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.view().columns
    }

    /// Whether only some entries are stored.
    pub fn is_sparse(&self) -> bool {
        matches!(self.view.entries, Entries::Sparse { .. })
    }

    /// The number of stored values.
    pub fn stored(&self) -> usize {
        let view = self.view();
        match view.entries {
            Entries::Dense => view.values.len(),
            Entries::Sparse { starts, .. } => starts.get(view.rows),
        }
    }

    /// The mean number of stored values in a row, rounded up, and at least 1.
    pub fn row_length(&self) -> usize {
        self.stored().div_ceil(self.rows()).max(1)
    }

    /// Starts loading where `count` rows begin, from `first` on.
    pub(crate) fn prefetch_starts(&self, first: usize, count: usize) {
        match self.view.entries {
            Entries::Sparse { starts: Indices::U32(starts), .. } => {
                prefetch_head(starts, first, count)
            }
            Entries::Sparse { starts: Indices::U64(starts), .. } => {
                prefetch_head(starts, first, count)
            }
            Entries::Dense => (),
        }
    }

    /// The largest magnitude of a value, to six digits.
    pub fn largest(&self) -> f64 {
        self.findings.largest
    }
}
