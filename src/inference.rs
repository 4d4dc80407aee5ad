//! The sums over rows that standard errors need, beyond the Hessian.

use crate::Result;
use crate::error::ensure;
use crate::kernels::gram::{Selection, ShiftedRows};
use crate::kernels::vector::add_up;
use crate::kernels::{Rows, linalg, with_rows};
use crate::objective::{Block, Problem};
use crate::runtime::{Runtime, alloc};

const PURPOSE: &str = "the sandwich covariance";
/// Rows in one matrix product.
const PANEL: usize = 128;
/// A row with less than this share of the columns is cheaper by its own entries.
const SHORT_ROW: f64 = 1.0 / 6.0;

/// The sum of `g g'` over the rows' gradients `g`, which is the middle of a sandwich covariance.
///
/// `shifts` is subtracted from the columns, as for the Hessian. Only the upper triangle is valid.
pub fn gradient_products(
    problem: &Problem,
    coefficients: &[f64],
    shifts: &[f64],
    runtime: &Runtime,
) -> Result<Vec<f64>> {
    let outline = problem.outline(runtime)?;
    let (size, width, view) = (outline.size(), outline.width(), problem.matrix.view());
    ensure!(
        coefficients.len() == size && shifts.len() == outline.columns,
        "expected {size} coefficients, and a shift for each column"
    );
    let padded = Block::pad(problem, coefficients, runtime)?;
    let numbers = alloc::collect(0..=outline.columns as u32, PURPOSE)?;
    let (columns, slots) = (&numbers[..outline.columns], &numbers[1..]);
    let selection = Selection { columns, shifts, slots, bias: problem.intercept.into() };
    let short = (outline.row_length as f64) < SHORT_ROW * outline.columns as f64;
    // Each thread has a square of its own, so large ones get few threads.
    let area = size.saturating_mul(size);
    let threads = runtime.threads_for(problem.count() * size).min(((1 << 26) / area).max(1));
    let sums = runtime.map(crate::runtime::even_ranges(problem.count(), threads), |positions| {
        let mut sum: Vec<f64> = alloc::zeros(area, PURPOSE)?;
        let mut panel = alloc::with_capacity(if short { 0 } else { PANEL * size }, PURPOSE)?;
        let mut reader = ShiftedRows::new(&selection);
        let mut gradient = Vec::new();
        let visit = |block: &mut Block| {
            block.differentiate(&padded);
            for (slopes, &row) in block.scores.chunks_exact(block.stride).zip(&block.ids) {
                gradient.clear();
                for &(column, value) in reader.read(&view, row) {
                    let terms = slopes[..width].iter().map(|slope| slope * value);
                    gradient.extend((column * width..).zip(terms));
                }
                if short {
                    for &(index, term) in &gradient {
                        let line = &mut sum[index * size..][..size];
                        gradient.iter().for_each(|&(at, other)| line[at] += term * other);
                    }
                    continue;
                }
                let first = panel.len();
                panel.resize(first + size, 0.0);
                gradient.iter().for_each(|&(index, term)| panel[first + index] = term);
                if panel.len() == PANEL * size {
                    linalg::add_gram(&mut sum, 1.0, &panel, size);
                    panel.clear();
                }
            }
            Ok(())
        };
        Block::for_each(problem, positions, runtime, |_| true, visit)?;
        if !panel.is_empty() {
            linalg::add_gram(&mut sum, 1.0, &panel, size);
        }
        Ok(sum)
    })?;
    Ok(add_up(sums))
}

/// The weighted standard deviation of each column.
pub fn deviations(problem: &Problem, runtime: &Runtime) -> Result<Vec<f64>> {
    const PURPOSE: &str = "the columns' standard deviations";
    let view = problem.matrix.view();
    let total: f64 = problem.outline(runtime)?.class_weights.iter().sum();
    // The mean, then the weight of the stored values and their squared distances from the mean.
    let mut sums: Vec<[f64; 3]> = alloc::zeros(view.columns, PURPOSE)?;
    for mean_is_known in [false, true] {
        let visit = |block: &mut Block| {
            with_rows!(&view, rows => for (&row, weight) in block.ids.iter().zip(&block.weights) {
                for (column, value) in rows.entries(row) {
                    let [mean, stored, squares] = &mut sums[column];
                    if mean_is_known {
                        *stored += weight;
                        *squares += weight * (f64::from(value) - *mean).powi(2);
                    } else {
                        *mean += weight / total * f64::from(value);
                    }
                }
            });
            Ok(())
        };
        Block::for_each(problem, 0..problem.count(), runtime, |_| true, visit)?;
    }
    let deviation = |&[mean, stored, squares]: &[f64; 3]| {
        // Two sums of the same weights differ by rounding, which a large mean would magnify.
        let omitted = if total - stored > 1e-11 * total { total - stored } else { 0.0 };
        ((squares + omitted * mean * mean) / total).sqrt()
    };
    alloc::collect(sums.iter().map(deviation), PURPOSE)
}
