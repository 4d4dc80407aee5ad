//! Scoring a fit on rows that it has not seen.

use crate::Result;
use crate::error::ensure;
use crate::kernels::vector::add_scaled;
use crate::matrix::Matrix;
use crate::objective::{Block, Problem};
use crate::runtime::Runtime;

/// `-ln(f64::EPSILON)`. scikit-learn's log loss clips probabilities there.
const LARGEST_LOSS: f64 = 52.0 * std::f64::consts::LN_2;

/// A weighted mean over rows, of which more is better.
#[derive(Clone, Copy, Debug)]
pub enum Metric {
    /// The logarithm of the probability of the row's class.
    NegLogLoss,
    /// Whether the row's class is the likeliest.
    Accuracy,
}

/// Rows to score, and how.
pub struct HeldOut<'a> {
    /// The rows, with their own weights.
    pub problem: Problem<'a>,
    /// What to measure.
    pub metric: Metric,
    /// What to add to the intercepts first; empty for nothing.
    pub shift: Vec<f64>,
}

impl Metric {
    fn of(self, scores: &[f64], label: usize) -> f64 {
        let best =
            (1..scores.len()).fold(0, |best, at| if scores[at] > scores[best] { at } else { best });
        match self {
            Self::Accuracy => f64::from(best == label),
            Self::NegLogLoss => {
                let others = (0..scores.len()).filter(|&at| at != best);
                let odds: f64 = others.map(|at| (scores[at] - scores[best]).exp()).sum();
                (scores[label] - scores[best] - odds.ln_1p()).max(-LARGEST_LOSS)
            }
        }
    }
}

impl HeldOut<'_> {
    /// The metric, which is NaN if the rows have no weight. `matrix` stands in for the problem's.
    pub(super) fn score(
        &self,
        matrix: &Matrix,
        coefficients: &[f64],
        runtime: &Runtime,
    ) -> Result<f64> {
        let problem = Problem { matrix, ..self.problem };
        let (outline, width) = (problem.outline(runtime)?, problem.width());
        ensure!(coefficients.len() == outline.size(), "the held-out rows have other classes");
        let padded = Block::pad(&problem, coefficients, runtime)?;
        let sums =
            runtime.map_ranges(problem.count(), outline.row_length * width, |positions| {
                let mut sum = 0.0;
                let visit = |block: &mut Block| {
                    block.score(&padded);
                    for (scores, &row) in
                        block.scores.chunks_exact_mut(block.stride).zip(&block.ids)
                    {
                        add_scaled(scores, 1.0, &self.shift);
                        let scores = if width == 1 { &[0.0, scores[0]] } else { &scores[..width] };
                        sum += problem.weight(row)
                            * self.metric.of(scores, problem.label(row) as usize);
                    }
                    Ok(())
                };
                Block::for_each(&problem, positions, runtime, |_| true, visit)?;
                Ok(sum)
            })?;
        Ok(sums.iter().sum::<f64>() / outline.class_weights.iter().sum::<f64>())
    }
}
