//! The pass that computes a block of the Hessian.

use super::{Block, DataLoss, HessianPart, Objective, Outline};
use crate::Result;
use crate::error::ensure;
use crate::kernels::gram::{Gram, Selection};
use crate::kernels::vector::add_up;
use crate::runtime::alloc;

/// A multiplication inside a matrix product costs this share of one on a sparse entry.
const PRODUCT_COST: f64 = 1.0 / 16.0;

impl Outline {
    /// The cost of adding one row to a Hessian block over `columns` columns, in the unit of
    /// [`Self::work`], and whether that is by the row's own entries.
    pub(crate) fn hessian_row_cost(&self, columns: usize) -> (f64, bool) {
        let pairs = |slots: usize| ((slots + 1) as f64 * self.width() as f64).powi(2) / 2.0;
        let (by_entries, by_product) =
            (pairs(self.row_length.min(columns)), PRODUCT_COST * pairs(columns));
        (by_entries.min(by_product), by_entries < by_product)
    }
}

/// A number in `[0, 1)` that depends on `key` alone, so that a sample ignores the threads.
fn draw(key: u64) -> f64 {
    let mixed = key.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mixed = (mixed ^ (mixed >> 32)).wrapping_mul(0xD6E8_FEB8_6659_FD93);
    (mixed >> 11) as f64 / (1u64 << 53) as f64
}

pub(super) fn compute(loss: &DataLoss, padded: &[f64], part: &HessianPart) -> Result<Vec<f64>> {
    let (problem, outline, columns) = (&loss.problem, loss.outline(), &part.columns);
    ensure!(
        columns.is_sorted_by(|a, b| a < b)
            && columns.iter().all(|&column| (column as usize) < outline.columns)
            && part.shifts.len() == columns.len(),
        "the Hessian's columns must ascend within the matrix, each with a shift"
    );
    let (view, width) = (problem.matrix.view(), outline.width());
    let mut slots = Vec::new();
    if problem.matrix.is_sparse() {
        slots = alloc::zeros(view.columns, "the Hessian")?;
        columns.iter().zip(1..).for_each(|(&column, slot)| slots[column as usize] = slot);
    }
    let selection = Selection {
        columns,
        shifts: &part.shifts,
        slots: &slots,
        bias: u8::from(problem.intercept).into(),
    };
    let size = (columns.len() + 1) * width;
    let (row_cost, by_entries) = outline.hessian_row_cost(columns.len());
    let work = part.fraction * (outline.work() + outline.rows as f64 * row_cost);
    let sums = loss.runtime.map(loss.shards(work, size.saturating_mul(size)), |positions| {
        let mut gram = Gram::new(&selection, width, by_entries && problem.matrix.is_sparse())?;
        let looked_at =
            |position: usize| part.fraction >= 1.0 || draw(position as u64) < part.fraction;
        Block::for_each(problem, positions, loss.runtime, looked_at, |block| {
            block.hessian_factors(padded);
            let stride = block.stride;
            let rows =
                block.scores.chunks_exact_mut(stride).zip(block.curvatures.chunks_exact(stride));
            for ((factors, curvatures), &row) in rows.zip(&block.ids) {
                let curvature: f64 = curvatures.iter().sum();
                let chance =
                    if curvature < part.threshold { curvature / part.threshold } else { 1.0 };
                if curvature > 0.0 && (chance == 1.0 || draw(!u64::from(row)) < chance) {
                    factors
                        .iter_mut()
                        .for_each(|factor| *factor /= chance * part.fraction.min(1.0));
                    gram.add(&view, row, &factors[..width]);
                }
            }
            Ok(())
        })?;
        Ok(gram.finish())
    })?;
    let mut total = add_up(sums);
    // Mirror the upper triangle in tiles, which keeps both sides in the cache.
    for first in (0..size).step_by(32) {
        for row in first..size {
            for column in first..row.min(first + 32) {
                total[row * size + column] = total[column * size + row];
            }
        }
    }
    Ok(total)
}
