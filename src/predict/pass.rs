//! One prediction's way through the rows, a block at a time: from products to results.

use std::ops::Range;

use super::products::Products;
use super::{Input, Link, Output};
use crate::error::ensure;
use crate::kernels::predict as kernels;
use crate::runtime::{Runtime, alloc};
use crate::{Error, Result};

pub(super) struct Pass<'a> {
    pub products: Products<'a>,
    pub intercepts: Vec<f64>,
    pub offsets: Option<&'a [f64]>,
    pub output: Output,
    pub runtime: &'a Runtime,
}

impl Pass<'_> {
    pub fn run<T: Send>(&self, results: &mut [T], narrow: impl Fn(f64) -> T + Sync) -> Result<()> {
        let (model, x) = (self.products.model, self.products.x);
        let (rows, width) = (x.shape().0, model.width());
        let per_row = model.results_per_row(self.output);
        ensure!(rows.checked_mul(per_row) == Some(results.len()), "the output has the wrong size");
        let block_rows = self.products.block_rows().min(rows).max(1);
        let fill = |first: usize, results: &mut [T]| {
            let mut scratch = alloc::zeros(2 * block_rows * per_row, "a block of scores")?;
            let (scores, spare) = scratch.split_at_mut(block_rows * per_row);
            let mut buffer = Vec::new();
            for (block, results) in results.chunks_mut(block_rows * per_row).enumerate() {
                self.runtime.check()?;
                let (start, count) = (first + block * block_rows, results.len() / per_row);
                let scores = &mut scores[..count * width];
                self.score(start..start + count, scores, &mut buffer)?;
                let values = self.transform(scores, &mut spare[..results.len()]);
                results.iter_mut().zip(values).for_each(|(result, &value)| *result = narrow(value));
            }
            Ok(())
        };
        match self.runtime.threads_for(model.work(x)) {
            1 => fill(0, results),
            threads => {
                // Several shares to a thread even out long rows. Whole blocks keep the results
                // the same for any number of threads.
                let share = rows.div_ceil(8 * threads).next_multiple_of(block_rows);
                let shares = results.chunks_mut(share * per_row).enumerate();
                self.runtime.map(shares, |(index, results)| fill(index * share, results)).map(drop)
            }
        }
    }

    fn score(&self, rows: Range<usize>, scores: &mut [f64], buffer: &mut Vec<f64>) -> Result<()> {
        let width = self.products.model.width();
        let in_range = self.products.multiply(rows.clone(), scores, buffer)?;
        if let Some(offsets) = self.offsets {
            let offsets = &offsets[rows.start * width..];
            scores.iter_mut().zip(offsets).for_each(|(score, offset)| *score += offset);
        }
        if kernels::add_intercepts(scores, &self.intercepts) && in_range {
            return Ok(());
        }
        if let Input::Rows(x) = self.products.x {
            x.check_rows(rows.clone())?;
        }
        let row = rows.start + scores.iter().take_while(|score| score.is_finite()).count() / width;
        Err(Error::Invalid(format!(
            "the score of row {row} is not finite: its values are too large, or the model's \
             coefficients contain NaN or infinity"
        )))
    }

    /// Turns a block's scores into its results, which end up in one of the two buffers.
    fn transform<'b>(&self, scores: &'b mut [f64], spare: &'b mut [f64]) -> &'b [f64] {
        let width = self.products.model.width();
        let logarithms = match self.output {
            Output::Scores => return scores,
            output => output == Output::LogProbabilities,
        };
        let sigmoid = if logarithms { kernels::log_sigmoid } else { kernels::sigmoid };
        if width == 1 {
            // Each class gets its own sigmoid, since 1 - p would round a small probability to 0.
            for (pair, &score) in spare.as_chunks_mut().0.iter_mut().zip(&*scores) {
                *pair = [-score, score];
            }
            sigmoid(spare);
            return spare;
        }
        if self.products.model.link == Link::Multilabel {
            sigmoid(scores);
            return scores;
        }
        if self.products.model.link == Link::OneVsRest {
            // Normalising through logarithms works even where every sigmoid underflows.
            kernels::log_sigmoid(scores);
        }
        if logarithms {
            kernels::log_softmax(scores, width, spare);
        } else {
            kernels::softmax(scores, width);
        }
        scores
    }
}
