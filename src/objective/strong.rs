//! The pass that finds the strong terms of the Hessian.
//!
//! The Hessian is a sum of outer products: for the sigmoid, of each row times the root of its
//! curvature. For the softmax, a row has one for each pair of classes, and the pairs with its
//! likeliest class stand for all.

use std::cell::Cell;

use super::{Block, Problem};
use crate::Result;
use crate::kernels::sparse_factor::Vectors;
use crate::kernels::{Rows, with_rows};
use crate::runtime::Runtime;

/// Those vectors, less each entry whose square is below its coefficient's bar. Such squares are
/// added to `diagonal`. It stops early once the products have more than `most_pairs` entries.
pub(crate) fn strong_terms(
    problem: &Problem,
    coefficients: &[f64],
    bars: &[f64],
    diagonal: &mut [f64],
    most_pairs: usize,
    runtime: &Runtime,
) -> Result<Vectors> {
    let (view, width) = (problem.matrix.view(), problem.width());
    let padded = Block::pad(problem, coefficients, runtime)?;
    let lowest = bars.iter().copied().fold(f64::INFINITY, f64::min);
    let negligible = 1e-3 * lowest / problem.matrix.largest().max(1.0).powi(2);
    let (mut vectors, mut entries) = (Vectors::default(), Vec::new());
    let has_room = Cell::new(true);
    let mut add = |row: u32, curvature: f64, classes: &[(usize, f64)]| {
        if curvature <= negligible || !has_room.get() {
            return Ok(());
        }
        let root = curvature.sqrt();
        let terms = |column: usize, value: f64| {
            classes.iter().map(move |(class, sign)| (column * width + class, sign * root * value))
        };
        with_rows!(&view, rows => for (column, value) in rows.entries(row) {
            for (index, value) in terms(column, f64::from(value)) {
                match value * value > bars[index] {
                    true => entries.push((index, value)),
                    false => diagonal[index] += value * value,
                }
            }
        });
        // The intercept goes with any strong entry, since it can cancel a column's mean.
        let intercepts = terms(view.columns, 1.0).filter(|_| problem.intercept);
        if entries.is_empty() {
            intercepts.for_each(|(index, _)| diagonal[index] += curvature);
        } else {
            entries.extend(intercepts);
            vectors.push(&entries)?;
            has_room.set(vectors.pairs <= most_pairs);
        }
        entries.clear();
        Ok(())
    };
    let visit = |block: &mut Block| {
        block.hessian_factors(&padded);
        if width == 1 {
            let mut rows = block.ids.iter().zip(&block.scores);
            return rows.try_for_each(|(&row, &curvature)| add(row, curvature, &[(0, 1.0)]));
        }
        let rows = block.ids.iter().zip(&block.weights);
        for ((&row, weight), shares) in rows.zip(block.scores.chunks_exact(block.stride)) {
            let top = (0..width).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap_or(0);
            for class in (0..width).filter(|&class| class != top) {
                add(row, shares[class] * shares[top] / weight, &[(class, 1.0), (top, -1.0)])?;
            }
        }
        Ok(())
    };
    Block::for_each(problem, 0..problem.count(), runtime, |_| has_room.get(), visit)?;
    Ok(vectors)
}
