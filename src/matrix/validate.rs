//! The one check of a matrix's contents.

use std::ops::Range;
use std::sync::Arc;

use super::{Entries, Findings, Indices, Summed, View};
use crate::Result;
use crate::error::ensure;
use crate::kernels::{Rows, scan, with_rows};
use crate::runtime::{Runtime, alloc};

/// Sums of squares must stay far from overflow.
const LARGEST_VALUE: f64 = 1e100;
/// Values scanned at a time: few enough that a second look finds them in the cache.
const BLOCK: usize = 1 << 15;

pub(super) fn validate(view: &View, runtime: &Runtime) -> Result<Findings> {
    view.check_shape()?;
    ensure!(
        view.rows > 0 && view.columns > 0,
        "X is empty: its shape is ({}, {})",
        view.rows,
        view.columns
    );
    ensure!(
        view.rows < u32::MAX as usize,
        "X has {} rows, but at most {} are supported",
        view.rows,
        u32::MAX - 1
    );
    let row_length = view.values.len().div_ceil(view.rows).max(1);
    let parts = runtime.map_ranges(view.rows, row_length, |rows| {
        let dense = matches!(view.entries, Entries::Dense);
        let by_column = alloc::zeros(if dense { view.columns } else { 0 }, "checking X")?;
        let mut scanner =
            Scanner { view, largest: 0.0, by_column, duplicates: false, last_row: Vec::new() };
        let step = BLOCK.div_ceil(row_length);
        for first in rows.clone().step_by(step) {
            runtime.check()?;
            scanner.scan(first..rows.end.min(first + step))?;
        }
        Ok((scanner.largest, scanner.duplicates, scanner.by_column))
    })?;
    let mut largest = parts.iter().fold(0.0, |most, part| part.0.max(most));
    let mut summed = None;
    if parts.iter().any(|part| part.1) {
        let rows = sum_duplicates(view, runtime)?;
        largest = scan::largest_value(super::Values::F64(&rows.values), 0..rows.values.len());
        summed = Some(Arc::new(rows));
    }
    ensure!(
        largest <= LARGEST_VALUE,
        "X contains a value of magnitude {largest:.1e}, but at most {LARGEST_VALUE:e} is \
         supported: rescale it"
    );
    let by_column = parts.into_iter().map(|part| part.2).reduce(|mut most, more| {
        most.iter_mut().zip(more).for_each(|(most, more)| *most = most.max(more));
        most
    });
    Ok(Findings {
        largest,
        by_column: Arc::new(by_column.unwrap_or_default()),
        summed,
        renumbered: None,
    })
}

struct Scanner<'a> {
    view: &'a View<'a>,
    largest: f64,
    /// Empty for a sparse matrix.
    by_column: Vec<f32>,
    duplicates: bool,
    /// For each column, one more than the last row that used it.
    last_row: Vec<u32>,
}

impl Scanner<'_> {
    fn scan(&mut self, rows: Range<usize>) -> Result<()> {
        let view = self.view;
        let span = match view.entries {
            Entries::Dense => rows.start * view.columns..rows.end * view.columns,
            Entries::Sparse { starts, columns } => {
                self.scan_structure(rows.clone(), starts, columns)?
            }
        };
        let largest = scan::largest_value(view.values, span.clone());
        if !largest.is_finite() {
            view.check_rows(rows)?;
        }
        self.largest = self.largest.max(largest);
        if !self.by_column.is_empty() {
            scan::largest_by_column(view.values, span, &mut self.by_column);
        }
        Ok(())
    }

    /// Returns the entries that the rows cover.
    fn scan_structure(
        &mut self,
        rows: Range<usize>,
        starts: Indices,
        columns: Indices,
    ) -> Result<Range<usize>> {
        let view = self.view;
        let span = starts.get(rows.start)..starts.get(rows.end);
        if span.end > columns.len() || rows.clone().any(|row| starts.get(row) > starts.get(row + 1))
        {
            view.check_rows(rows.clone())?;
        }
        let (largest, descents) = scan::largest_and_descents(columns, span.clone());
        if largest >= view.columns as u64 {
            view.check_rows(rows.clone())?;
        }
        // Sorted rows have no duplicates, and descend only from one row to the next.
        let between_rows = rows.clone().filter(|&row| {
            let first = starts.get(row);
            span.start < first
                && first < starts.get(row + 1)
                && columns.get(first) <= columns.get(first - 1)
        });
        if !self.duplicates && descents > between_rows.count() {
            self.find_duplicates(rows)?;
        }
        Ok(span)
    }

    fn find_duplicates(&mut self, rows: Range<usize>) -> Result<()> {
        if self.last_row.is_empty() {
            self.last_row = alloc::zeros(self.view.columns, "checking X for duplicate entries")?;
        }
        let (last_row, mut found) = (&mut self.last_row[..], false);
        with_rows!(self.view, matrix => for row in rows.start as u32..rows.end as u32 {
            for (column, _) in matrix.entries(row) {
                found |= std::mem::replace(&mut last_row[column], row + 1) == row + 1;
            }
        });
        self.duplicates = found;
        Ok(())
    }
}

fn sum_duplicates(view: &View, runtime: &Runtime) -> Result<Summed> {
    const PURPOSE: &str = "summing the duplicate entries of X";
    let mut starts: Vec<u64> = alloc::with_capacity(view.rows + 1, PURPOSE)?;
    let mut columns: Vec<u32> = alloc::with_capacity(view.values.len(), PURPOSE)?;
    let mut values: Vec<f64> = alloc::with_capacity(view.values.len(), PURPOSE)?;
    // For each column, one more than the position of its latest entry.
    let mut latest: Vec<usize> = alloc::zeros(view.columns, PURPOSE)?;
    starts.push(0);
    with_rows!(view, matrix => for row in 0..view.rows as u32 {
        if row % 256 == 0 {
            runtime.check()?;
        }
        let first = values.len();
        for (column, value) in matrix.entries(row) {
            if latest[column] <= first {
                columns.push(column as u32);
                values.push(0.0);
                latest[column] = values.len();
            }
            values[latest[column] - 1] += f64::from(value);
        }
        starts.push(values.len() as u64);
    });
    Ok(Summed { starts, columns, values })
}
