//! What a dense block of the Hessian costs, and which columns get a place in it.

use crate::objective::Outline;

/// The most coefficients that a block gets unless the caller asks for Cholesky by name.
pub(crate) const LARGEST_BLOCK: usize = 2048;
/// A cost that is not worth saving, in the unit of [`Outline::work`]: about a millisecond.
pub(super) const NEGLIGIBLE: f64 = 2e6;

/// Rows that estimate a Hessian of this many columns to about 20%.
pub(super) fn sample_size(columns: usize) -> usize {
    (30 * columns).max(4000)
}

/// The cost of computing and factoring a block, in the unit of [`Outline::work`].
pub(crate) fn block_cost(outline: &Outline, columns: usize, exact: bool) -> f64 {
    let rows = if exact { outline.rows } else { sample_size(columns).min(outline.rows) };
    let size = ((columns + 1) * outline.width()) as f64;
    rows as f64 * outline.hessian_row_cost(columns).0 + size.powi(3) / 64.0 + 4.0 * size * size
}

/// Whether a sampled block over all columns is likely to repay its cost.
pub(crate) fn is_narrow(outline: &Outline) -> bool {
    outline.size() <= LARGEST_BLOCK
        && block_cost(outline, outline.columns, false) <= 20.0 * outline.work() + 2.0 * NEGLIGIBLE
}

/// The `count` columns with the highest positive scores, ascending.
pub(crate) fn best_columns(columns: usize, count: usize, score: impl Fn(usize) -> f64) -> Vec<u32> {
    let (mut best, mut bar) = (Vec::new(), 0.0);
    let trim = |best: &mut Vec<(f64, u32)>| {
        let bar = best.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0)).1.0;
        best.truncate(count);
        bar
    };
    for column in 0..columns {
        let score = score(column);
        if score > bar {
            best.push((score, column as u32));
            if best.len() > 2 * count {
                bar = trim(&mut best);
            }
        }
    }
    if best.len() > count {
        trim(&mut best);
    }
    let mut best: Vec<u32> = best.into_iter().map(|entry| entry.1).collect();
    best.sort_unstable();
    best
}
