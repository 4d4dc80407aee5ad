//! The caller's arrays, as they come.

use crate::Result;
use crate::error::ensure;

/// Borrowed numbers of either precision.
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    /// Single precision.
    F32(&'a [f32]),
    /// Double precision.
    F64(&'a [f64]),
}

/// Borrowed positions of either width. Signed input is reinterpreted, so a negative position
/// becomes one that is out of range.
#[derive(Clone, Copy, Debug)]
pub enum Indices<'a> {
    /// 32 bits.
    U32(&'a [u32]),
    /// 64 bits.
    U64(&'a [u64]),
}

/// Where a matrix's values lie.
#[derive(Clone, Copy, Debug)]
pub enum Entries<'a> {
    /// Every value, row after row.
    Dense,
    /// Compressed sparse rows: row `i` has the entries `starts[i]..starts[i + 1]`, in any order.
    Sparse {
        /// SciPy's `indptr`.
        starts: Indices<'a>,
        /// SciPy's `indices`.
        columns: Indices<'a>,
    },
}

/// A matrix whose contents have not been checked.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
    /// The stored values.
    pub values: Values<'a>,
    /// Their positions.
    pub entries: Entries<'a>,
}

impl Values<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, position: usize) -> f64 {
        match self {
            Self::F32(values) => values[position].into(),
            Self::F64(values) => values[position],
        }
    }
}

impl Indices<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::U32(indices) => indices.len(),
            Self::U64(indices) => indices.len(),
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, position: usize) -> usize {
        match self {
            Self::U32(indices) => indices[position] as usize,
            Self::U64(indices) => indices[position] as usize,
        }
    }

    #[inline(always)]
    pub(crate) fn are_equal(&self, span: std::ops::Range<usize>) -> bool {
        match self {
            Self::U32(all) => {
                all[span.clone()].iter().fold(0, |or, x| or | (x ^ all[span.start])) == 0
            }
            Self::U64(all) => {
                all[span.clone()].iter().fold(0, |or, x| or | (x ^ all[span.start])) == 0
            }
        }
    }

    /// The value as the caller wrote it, for messages.
    fn signed(&self, position: usize) -> i64 {
        match self {
            Self::U32(indices) => (indices[position] as i32).into(),
            Self::U64(indices) => indices[position] as i64,
        }
    }
}

impl View<'_> {
    /// The most columns, so that a negative 32-bit index is always out of range.
    pub const MOST_COLUMNS: usize = 1 << 31;

    /// Checks that the arrays' lengths fit the shape, in constant time.
    pub fn check_shape(&self) -> Result<()> {
        let (rows, columns, stored) = (self.rows, self.columns, self.values.len());
        ensure!(
            columns <= Self::MOST_COLUMNS,
            "X has {columns} columns, but at most {} are supported",
            Self::MOST_COLUMNS
        );
        let Entries::Sparse { starts, columns: indices } = self.entries else {
            ensure!(
                rows.checked_mul(columns) == Some(stored),
                "X has {stored} values, which do not make {rows} rows of {columns}"
            );
            return Ok(());
        };
        ensure!(
            starts.len().checked_sub(1) == Some(rows),
            "X.indptr has {} entries, but {rows} rows need one more than that many",
            starts.len()
        );
        ensure!(starts.get(0) == 0, "X.indptr must start at 0, not {}", starts.signed(0));
        ensure!(
            indices.len() == stored,
            "X.indices has {} entries, but X.data has {stored}",
            indices.len()
        );
        Ok(())
    }

    /// Names the first fault among `rows`, after [`Self::check_shape`]. This is the slow and
    /// careful reading, for when a fast pass has seen that something is wrong.
    pub fn check_rows(&self, rows: std::ops::Range<usize>) -> Result<()> {
        let stored = self.values.len();
        for row in rows {
            let span = match self.entries {
                Entries::Dense => row * self.columns..(row + 1) * self.columns,
                Entries::Sparse { starts, .. } => {
                    let (from, to) = (starts.signed(row), starts.signed(row + 1));
                    ensure!(
                        0 <= from && from <= to,
                        "X.indptr falls from {from} to {to} at row {row}"
                    );
                    ensure!(
                        to as usize <= stored,
                        "X.indptr reaches {to} at row {row}, but X has only {stored} stored values"
                    );
                    from as usize..to as usize
                }
            };
            for position in span.clone() {
                let column = match self.entries {
                    Entries::Dense => (position - span.start) as i64,
                    Entries::Sparse { columns, .. } => columns.signed(position),
                };
                ensure!(
                    (0..self.columns as i64).contains(&column),
                    "X has the column index {column} in row {row}, but only {} columns",
                    self.columns
                );
                let value = self.values.get(position);
                ensure!(
                    value.is_finite(),
                    "X contains {} at row {row}, column {column}",
                    if value.is_nan() { "NaN" } else { "infinity" }
                );
            }
        }
        Ok(())
    }
}
