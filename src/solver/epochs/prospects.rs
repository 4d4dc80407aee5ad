//! Whether epochs are likely to beat the batch methods, by a sample of the rows.

use super::steps::{Sample, spaced_rows};
use crate::Result;
use crate::kernels::{Rows, with_rows};
use crate::objective::Problem;
use crate::penalty::Strength;
use crate::runtime::alloc;
use crate::solver::curvature::block_cost;
use crate::solver::newton;
use crate::solver::task::Task;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::solver) enum Prospects {
    /// Epochs come first.
    Good,
    /// L-BFGS is quicker if the columns hardly interact, which its first steps would show.
    Doubtful,
    /// Dense columns hardly interact, or have many sizes. L-BFGS, which scales each, is quicker.
    Outrun,
    /// A few columns dwarf the rest, or the rows are few. Some batch method is quicker.
    Poor,
}

impl Prospects {
    pub(super) fn of(task: Task, problem: &Problem, sample: &Sample) -> Result<Self> {
        let (outline, Strength { l1, l2 }) = (task.outline, task.penalty.strength);
        let (rows, columns, dense) = (outline.rows, outline.columns, !problem.matrix.is_sparse());
        let squares = sample.squares * outline.mean_weight();
        // Epochs are many only where the penalty is weak beside the rows.
        if squares > 30.0 * l2 {
            // One step size cannot serve columns of very different sizes.
            let uneven = sample.breadth < 8.0;
            let few_rows = match l1 > 0.0 {
                true => leaves_few_coefficients(task, sample),
                false => dense && columns >= 2 * rows,
            };
            if uneven || few_rows {
                return Ok(Self::Poor);
            }
            if dense && (l1 == 0.0 || rows >= 5 * columns) {
                let Columns { entanglement, unevenness } = Columns::new(problem)?;
                // Synthetic tables had an entanglement of 1 to 3; embeddings and images 15 and more.
                if entanglement < 5.0 || unevenness > 8.0 {
                    return Ok(Self::Outrun);
                }
            }
        }
        let doubtful = !dense && rows >= 8 * columns && squares >= 4.0 * (l1 + l2);
        Ok(if doubtful { Self::Doubtful } else { Self::Good })
    }
}

/// Where L1 outweighs L2 it keeps fewer coefficients than rows, and Newton's method needs no others.
fn leaves_few_coefficients(task: Task, sample: &Sample) -> bool {
    let (outline, Strength { l1, l2 }) = (task.outline, task.penalty.strength);
    l1 * (sample.squares / outline.row_length as f64).sqrt() >= 0.9 * l2
        && newton::can_square(outline)
        && outline.columns >= outline.rows
        && block_cost(outline, outline.rows, true) <= 50.0 * outline.work()
}

/// How dense columns compare.
struct Columns {
    /// The mean of a column's summed squared correlations with all columns: 1 if they are
    /// independent. It is also the mean square of the product of two standardised rows, for each
    /// column, and that is far cheaper to estimate.
    entanglement: f64,
    /// The mean variance over the median one.
    unevenness: f64,
}

impl Columns {
    fn new(problem: &Problem) -> Result<Self> {
        let (view, ids): (_, Vec<u32>) =
            (problem.matrix.view(), spaced_rows(problem, 256).collect());
        // Each column's mean and sum of squares about it, by Welford's updates.
        let mut columns: Vec<[f64; 2]> = alloc::zeros(view.columns, "choosing a method")?;
        let mut squares = 0.0;
        with_rows!(&view, rows => {
            for (seen, &id) in ids.iter().enumerate() {
                let share = 1.0 / (seen + 1) as f64;
                for ((_, value), [mean, spread]) in rows.entries(id).zip(&mut columns) {
                    let change = f64::from(value) - *mean;
                    *mean += share * change;
                    *spread += (1.0 - share) * change * change;
                }
            }
            for (&first, &second) in ids.iter().zip(&ids[1..]) {
                let pairs = rows.entries(first).zip(rows.entries(second)).zip(&columns);
                let terms = pairs.map(|(((_, a), (_, b)), &[mean, spread])| {
                    (f64::from(a) - mean) * (f64::from(b) - mean) / (spread + 1e-300)
                });
                squares += terms.sum::<f64>().powi(2);
            }
        });
        columns.retain(|[_, spread]| *spread > 0.0);
        columns.sort_unstable_by(|[_, a], [_, b]| a.total_cmp(b));
        let (sampled, varying) = (ids.len() as f64, columns.len() as f64);
        let median = columns.get(columns.len() / 2).map_or(0.0, |[_, spread]| *spread);
        // Centring by the sample's own means makes any two of its rows a little opposed.
        let bias = varying / sampled.powi(2);
        Ok(Self {
            entanglement: squares * sampled / varying - bias,
            unevenness: columns.iter().map(|[_, spread]| spread).sum::<f64>() / varying / median,
        })
    }
}
