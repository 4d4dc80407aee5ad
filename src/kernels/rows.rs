//! Reading one row at a time, whatever the container.

use super::prefetch;
use crate::matrix::{Indices, Values};

/// A stored value.
pub trait Real: Copy + Default + Send + Sync + Into<f64> {
    /// The value in single precision.
    fn narrow(self) -> f32;

    /// The nearest value of this type.
    fn from_f64(value: f64) -> Self;

    /// A slice of this type, among those of either.
    fn as_values(values: &[Self]) -> Values<'_>;
}

impl Real for f32 {
    #[inline(always)]
    fn narrow(self) -> f32 {
        self
    }

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    fn as_values(values: &[Self]) -> Values<'_> {
        Values::F32(values)
    }
}

impl Real for f64 {
    #[inline(always)]
    fn narrow(self) -> f32 {
        self as f32
    }

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    fn as_values(values: &[Self]) -> Values<'_> {
        Values::F64(values)
    }
}

/// The rows of a matrix of one concrete type.
pub trait Rows: Copy {
    /// The type of the stored values.
    type Value: Real;

    /// The `(column, value)` pairs of a row.
    fn entries(self, row: u32) -> impl ExactSizeIterator<Item = (usize, Self::Value)>;

    /// Calls `visit` on a row's columns and values, eight at a time. The last group is filled up
    /// with the value 0 in valid columns.
    #[inline(always)]
    fn groups(self, row: u32, visit: impl FnMut([usize; 8], [f32; 8])) {
        groups_of(self.entries(row), visit);
    }

    /// Calls `visit` on a row's entries. In step with them, it starts loading the row `next` and
    /// calls `foresee` on about that row's columns, which hides the wait for their coefficients.
    #[inline(always)]
    fn entries_before(
        self,
        row: u32,
        _next: u32,
        _foresee: impl Fn(usize),
        mut visit: impl FnMut(usize, Self::Value),
    ) {
        self.entries(row).for_each(|(column, value)| visit(column, value));
    }

    /// Starts loading the records of a row's columns, which are `len` values long.
    #[inline(always)]
    fn prefetch_records<T>(self, row: u32, records: &[T], len: usize) {
        for (column, _) in self.entries(row).take(64) {
            prefetch_head(records, column * len, len.min(64) - 1);
        }
    }

    /// Starts loading `len` entries from the start of a row. Using one length for all rows keeps
    /// the loop predictable.
    fn prefetch(self, row: u32, len: usize);
}

#[inline(always)]
fn groups_of<V: Real>(
    mut entries: impl ExactSizeIterator<Item = (usize, V)>,
    mut visit: impl FnMut([usize; 8], [f32; 8]),
) {
    while entries.len() > 0 {
        let (mut columns, mut values) = ([0; 8], [0.0; 8]);
        for (lane, (column, value)) in entries.by_ref().take(8).enumerate() {
            (columns[lane], values[lane]) = (column, value.narrow());
        }
        visit(columns, values);
    }
}

#[inline(always)]
pub fn prefetch_head<T>(array: &[T], from: usize, len: usize) {
    let head = array.as_ptr().wrapping_add(from).cast::<u8>();
    for line in 0..=len * size_of::<T>() / 64 {
        prefetch(head.wrapping_add(64 * line));
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Sparse<'a, V, I> {
    pub starts: Indices<'a>,
    pub columns: &'a [I],
    pub values: &'a [V],
}

impl<V: Real, I: Copy + Into<u64>> Rows for Sparse<'_, V, I> {
    type Value = V;

    #[inline(always)]
    fn entries(self, row: u32) -> impl ExactSizeIterator<Item = (usize, V)> {
        let span = self.starts.get(row as usize)..self.starts.get(row as usize + 1);
        let columns = self.columns[span.clone()].iter().map(|&column| column.into() as usize);
        columns.zip(self.values[span].iter().copied())
    }

    #[inline(always)]
    fn entries_before(
        self,
        row: u32,
        next: u32,
        foresee: impl Fn(usize),
        mut visit: impl FnMut(usize, V),
    ) {
        let entries = self.entries(row);
        // As many entries as this row has, wherever the next ends: that spares the loop a branch.
        let from = self.starts.get(next as usize).min(self.columns.len() - entries.len());
        for ((column, value), (&later, later_value)) in
            entries.zip(self.columns[from..].iter().zip(&self.values[from..]))
        {
            foresee(later.into() as usize);
            prefetch(later_value);
            visit(column, value);
        }
    }

    #[inline(always)]
    fn groups(self, row: u32, mut visit: impl FnMut([usize; 8], [f32; 8])) {
        const KEEP: [u32; 16] = [!0, !0, !0, !0, !0, !0, !0, !0, 0, 0, 0, 0, 0, 0, 0, 0];
        let (from, to) = (self.starts.get(row as usize), self.starts.get(row as usize + 1));
        // Reading on into the next rows spares the last group its branches.
        let padded = from..from + (to - from).next_multiple_of(8);
        if padded.end > self.starts.get(self.starts.len() - 1) {
            return groups_of(self.entries(row), visit);
        }
        let columns = self.columns[padded.clone()].as_chunks::<8>().0;
        let mut left = to - from;
        for (columns, values) in columns.iter().zip(self.values[padded].as_chunks::<8>().0) {
            let keep = &KEEP[8 - left.min(8)..][..8];
            let values = std::array::from_fn(|lane| {
                f32::from_bits(values[lane].narrow().to_bits() & keep[lane])
            });
            visit(columns.map(|column| column.into() as usize), values);
            left = left.wrapping_sub(8);
        }
    }

    #[inline(always)]
    fn prefetch(self, row: u32, len: usize) {
        let from = self.starts.get(row as usize);
        prefetch_head(self.columns, from, len);
        prefetch_head(self.values, from, len);
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Dense<'a, V> {
    pub columns: usize,
    pub values: &'a [V],
}

impl<'a, V> Dense<'a, V> {
    #[inline(always)]
    pub fn row(&self, row: u32) -> &'a [V] {
        &self.values[row as usize * self.columns..][..self.columns]
    }
}

impl<V: Real> Rows for Dense<'_, V> {
    type Value = V;

    #[inline(always)]
    fn entries(self, row: u32) -> impl ExactSizeIterator<Item = (usize, V)> {
        self.row(row).iter().copied().enumerate()
    }

    #[inline(always)]
    fn prefetch(self, row: u32, len: usize) {
        prefetch_head(self.values, row as usize * self.columns, len);
    }
}

/// `with_rows!(view, rows => body)` runs `body` with `rows` as the view's concrete [`Rows`].
/// A second arm, `dense => body`, gives dense matrices a body of their own.
macro_rules! with_rows {
    ($view:expr, $rows:ident => $body:expr) => {
        $crate::kernels::with_rows!($view, $rows => $body, $rows => $body)
    };
    ($view:expr, $sparse:ident => $sparse_body:expr, $dense:ident => $dense_body:expr) => {{
        use $crate::kernels::rows::{Dense, Sparse};
        use $crate::matrix::{Entries, Indices, Values, View};
        let view: &View = $view;
        macro_rules! by_layout {
            ($values:expr) => {
                match view.entries {
                    Entries::Dense => {
                        let $dense = Dense { columns: view.columns, values: $values };
                        $dense_body
                    }
                    Entries::Sparse { starts, columns: Indices::U32(columns) } => {
                        let $sparse = Sparse { starts, columns, values: $values };
                        $sparse_body
                    }
                    Entries::Sparse { starts, columns: Indices::U64(columns) } => {
                        let $sparse = Sparse { starts, columns, values: $values };
                        $sparse_body
                    }
                }
            };
        }
        match view.values {
            Values::F32(values) => by_layout!(values),
            Values::F64(values) => by_layout!(values),
        }
    }};
}
pub(crate) use with_rows;
