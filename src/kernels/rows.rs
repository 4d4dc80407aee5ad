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

/// How many entries ahead a pass in row order asks for coefficients. 48 was 10% slower.
const FORESIGHT: usize = 128;

/// Eight entries of a row. Its last group is filled up with the value 0 in valid columns.
pub struct Octet {
    pub columns: [usize; 8],
    pub values: [f32; 8],
    /// Columns that will be needed soon.
    pub later: [usize; 8],
}

/// The rows of a matrix of one concrete type.
pub trait Rows: Copy {
    /// The type of the stored values.
    type Value: Real;

    /// The `(column, value)` pairs of a row.
    fn entries(self, row: u32) -> impl ExactSizeIterator<Item = (usize, Self::Value)>;

    /// Calls `visit` on a row's entries, eight at a time. In step with them, it starts loading
    /// the row `later`, and tells about that row's columns.
    fn groups(self, row: u32, later: u32, visit: impl FnMut(Octet));

    /// A row's entries, each with the column that is stored [`FORESIGHT`] entries further on.
    #[inline(always)]
    fn entries_and_later(self, row: u32) -> impl Iterator<Item = ((usize, Self::Value), usize)> {
        self.entries(row).map(|entry| (entry, entry.0))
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
    mut visit: impl FnMut(Octet),
) {
    while entries.len() > 0 {
        let (mut columns, mut values) = ([0; 8], [0.0; 8]);
        for (lane, (column, value)) in entries.by_ref().take(8).enumerate() {
            (columns[lane], values[lane]) = (column, value.narrow());
        }
        visit(Octet { columns, values, later: columns });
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
    fn entries_and_later(self, row: u32) -> impl Iterator<Item = ((usize, V), usize)> {
        let entries = self.entries(row);
        let from = self.starts.get(row as usize) + FORESIGHT;
        let later = &self.columns[from.min(self.columns.len() - entries.len())..];
        entries.zip(later.iter().map(|&column| column.into() as usize))
    }

    #[inline(always)]
    fn groups(self, row: u32, later: u32, mut visit: impl FnMut(Octet)) {
        const KEEP: [u32; 16] = [!0, !0, !0, !0, !0, !0, !0, !0, 0, 0, 0, 0, 0, 0, 0, 0];
        let (from, to) = (self.starts.get(row as usize), self.starts.get(row as usize + 1));
        // Reading on into the next rows spares the last group its branches.
        let len = (to - from + 7) & !7;
        // What lies beyond the last row was never validated.
        if from + len > self.starts.get(self.starts.len() - 1) {
            return groups_of(self.entries(row), visit);
        }
        // As many entries as this row has, wherever the later one ends, for the same reason.
        let later = self.starts.get(later as usize).min(self.columns.len() - len);
        let columns = self.columns[from..][..len].as_chunks::<8>().0.iter();
        let values = self.values[from..][..len].as_chunks::<8>().0.iter();
        let later_columns = self.columns[later..][..len].as_chunks::<8>().0.iter();
        let (mut left, mut later_values) = (to - from, self.values.as_ptr().wrapping_add(later));
        for ((columns, values), later) in columns.zip(values).zip(later_columns) {
            prefetch(later);
            prefetch(later_values);
            let keep = &KEEP[8 - left.min(8)..][..8];
            let mut group = Octet { columns: [0; 8], values: [0.0; 8], later: [0; 8] };
            for lane in 0..8 {
                group.columns[lane] = columns[lane].into() as usize;
                group.values[lane] = f32::from_bits(values[lane].narrow().to_bits() & keep[lane]);
                group.later[lane] = later[lane].into() as usize;
            }
            visit(group);
            (left, later_values) = (left.wrapping_sub(8), later_values.wrapping_add(8));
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
    fn groups(self, row: u32, later: u32, mut visit: impl FnMut(Octet)) {
        let (whole, later) = (self.row(row).as_chunks::<8>().0, self.row(later));
        for (values, first) in whole.iter().zip((0..).step_by(8)) {
            prefetch(&later[first]);
            let mut octet = Octet { columns: [0; 8], values: [0.0; 8], later: [0; 8] };
            for (lane, value) in values.iter().enumerate() {
                (octet.columns[lane], octet.values[lane]) = (first + lane, value.narrow());
            }
            visit(octet);
        }
        groups_of(self.entries(row).skip(8 * whole.len()), visit);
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
