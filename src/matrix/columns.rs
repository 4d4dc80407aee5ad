//! What the columns of a matrix hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Entries, Indices, Matrix, View};
use crate::Result;
use crate::kernels::{Rows, with_rows};
use crate::runtime::{Runtime, alloc, even_ranges};

/// A value this many times its column's usual size can hide the other rows' curvature.
const OUTLIER_RATIO: f64 = 1e3;

/// A column with values far beyond its usual size, such as a sentinel of 999999999.
#[derive(Clone, Copy, Debug)]
pub struct Outlier {
    /// The column.
    pub column: usize,
    /// Its largest magnitude.
    pub largest: f64,
    /// The size of its ordinary nonzero values.
    pub usual: f64,
}

/// Of a column's nonzero values: the largest magnitude, the sum of the exponents, and the count.
pub(crate) type Magnitudes = [f64; 3];

impl Outlier {
    /// The outliers of a matrix whose values have these `usual` and `largest` sizes overall.
    pub(crate) fn find(
        usual: f64,
        largest: f64,
        magnitudes: impl FnOnce() -> Result<Vec<Magnitudes>>,
    ) -> Result<Vec<Self>> {
        if looks_ordinary(usual, largest) {
            return Ok(Vec::new());
        }
        let columns = magnitudes()?.into_iter().enumerate();
        let outliers = columns.filter_map(|(column, [largest, exponents, count])| {
            let usual = (exponents / count).exp2();
            (largest > OUTLIER_RATIO * usual).then_some(Self { column, largest, usual })
        });
        Ok(outliers.collect())
    }
}

fn looks_ordinary(usual: f64, largest: f64) -> bool {
    largest == 0.0 || largest < OUTLIER_RATIO * usual
}

/// The binary exponent, which is enough to compare magnitudes.
fn exponent(value: f64) -> i32 {
    (value.abs().to_bits() >> 52) as i32 - 1023
}

impl Matrix<'_> {
    /// The columns of a sparse matrix that have an entry, the commonest first: side by side, they
    /// take a fraction of the cache. A matrix with no entry keeps its first column.
    pub(crate) fn used_columns(&self, runtime: &Runtime) -> Result<Vec<u32>> {
        const PURPOSE: &str = "finding the columns in use";
        let view = self.view();
        let used = alloc::collect((0..view.columns).map(|_| AtomicBool::new(false)), PURPOSE)?;
        runtime.map_ranges(view.rows, self.row_length(), |rows| {
            with_rows!(&view, matrix => for row in rows {
                for (column, _) in matrix.entries(row as u32) {
                    // Writing only once keeps the threads from fighting over cache lines.
                    if !used[column].load(Relaxed) {
                        used[column].store(true, Relaxed);
                    }
                }
            });
            Ok(())
        })?;
        let mut counts: Vec<u8> = alloc::zeros(view.columns, PURPOSE)?;
        let sample = (0..view.rows as u32).step_by((self.stored() >> 19) | 1);
        with_rows!(&view, matrix => for row in sample {
            for (column, _) in matrix.entries(row) {
                counts[column] = counts[column].saturating_add(1);
            }
        });
        let mut ranked =
            alloc::with_capacity(used.iter().filter(|used| used.load(Relaxed)).count(), PURPOSE)?;
        ranked.extend((0..view.columns as u32).filter(|&column| counts[column as usize] > 0));
        ranked.sort_unstable_by_key(|&column| (!counts[column as usize], column));
        ranked.extend(
            (0..view.columns as u32).filter(|&column| {
                counts[column as usize] == 0 && used[column as usize].load(Relaxed)
            }),
        );
        if ranked.is_empty() {
            ranked.push(0);
        }
        Ok(ranked)
    }

    /// The sparse matrix with its [`Self::used_columns`] alone. Only the indices are copied.
    pub(crate) fn renumbered(&self, used: &[u32], runtime: &Runtime) -> Result<Self> {
        let indices = self.view().renumbered_indices(used, runtime)?;
        let mut matrix = self.clone();
        matrix.findings.renumbered = Some((used.len(), Arc::new(indices)));
        Ok(matrix)
    }

    /// A size that most nonzero values reach, by every `step`th from `first` on; 0 if none shows.
    fn usual_among(&self, first: usize, step: usize) -> f64 {
        let values = self.view().values;
        let sample = (first..self.stored()).step_by(step).map(|at| values.get(at));
        let mut sizes: Vec<i32> = sample.filter(|&value| value != 0.0).map(exponent).collect();
        let quartile = sizes.len() / 4;
        if sizes.is_empty() { 0.0 } else { 2f64.powi(*sizes.select_nth_unstable(quartile).1) }
    }

    /// [`Self::usual_among`] a small sample of all values.
    pub(crate) fn usual(&self) -> f64 {
        self.usual_among(0, (self.stored() / 1024) | 1)
    }

    /// The columns that hold extreme values. Ordinary data is cleared by a small sample.
    pub fn outliers(&self, runtime: &Runtime) -> Result<Vec<Outlier>> {
        Outlier::find(self.usual(), self.largest(), || {
            let down = self.columns() * ((self.rows() / 64) | 1);
            let mut by_column = self.findings.by_column.iter().enumerate();
            let cleared = !self.is_sparse()
                && by_column.all(|(column, &largest)| {
                    looks_ordinary(self.usual_among(column, down), largest.into())
                });
            if cleared { Ok(Vec::new()) } else { self.magnitudes(runtime) }
        })
    }

    /// The magnitudes in each column.
    pub(crate) fn magnitudes(&self, runtime: &Runtime) -> Result<Vec<Magnitudes>> {
        let view = self.view();
        let parts = runtime.threads_for(self.stored()).min(self.stored() / view.columns / 8).max(1);
        let tallies = runtime.map(even_ranges(view.rows, parts), |rows| {
            let mut tally: Vec<Magnitudes> = alloc::zeros(view.columns, "finding extreme values")?;
            with_rows!(&view, matrix => for row in rows {
                for (column, value) in matrix.entries(row as u32) {
                    let size = f64::from(value).abs();
                    let [largest, exponents, count] = &mut tally[column];
                    if size > 0.0 {
                        *largest = if size > *largest { size } else { *largest };
                        *exponents += f64::from(exponent(size));
                        *count += 1.0;
                    }
                }
            });
            Ok(tally)
        })?;
        let total = tallies.into_iter().reduce(|mut total, tally| {
            for (a, b) in total.iter_mut().zip(tally) {
                *a = [a[0].max(b[0]), a[1] + b[1], a[2] + b[2]];
            }
            total
        });
        Ok(total.unwrap_or_default())
    }
}

impl View<'_> {
    /// The place in `used` of each entry's column. The view must have passed validation.
    pub(crate) fn renumbered_indices(&self, used: &[u32], runtime: &Runtime) -> Result<Vec<u32>> {
        const PURPOSE: &str = "dropping the empty columns";
        let Entries::Sparse { starts, columns } = self.entries else { return Ok(Vec::new()) };
        let mut numbers: Vec<u32> = alloc::zeros(self.columns, PURPOSE)?;
        for (number, &column) in used.iter().enumerate() {
            numbers[column as usize] = number as u32;
        }
        let mut indices: Vec<u32> = alloc::zeros(starts.get(self.rows), PURPOSE)?;
        runtime.map_pieces(&mut indices, 1, |first, indices| match columns {
            Indices::U32(old) => indices
                .iter_mut()
                .zip(&old[first..])
                .for_each(|(new, &old)| *new = numbers[old as usize]),
            Indices::U64(old) => indices
                .iter_mut()
                .zip(&old[first..])
                .for_each(|(new, &old)| *new = numbers[old as usize]),
        })?;
        Ok(indices)
    }
}
