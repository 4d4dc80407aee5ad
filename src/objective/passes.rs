//! Parallel passes over the rows of a problem.

use std::sync::Mutex;

use super::{Block, Depth, Evaluation, HessianPart, Objective, Outline, Problem, hessian};
use crate::Result;
use crate::error::ensure;
use crate::kernels::scatter::{SumsLayout, add_sums};
use crate::loss::Losses;
use crate::matrix::Outlier;
use crate::runtime::{Runtime, alloc, even_ranges, lock};

/// The loss of a [`Problem`] in this process.
pub struct DataLoss<'a> {
    pub(super) problem: Problem<'a>,
    pub(super) runtime: &'a Runtime,
    outline: Outline,
    /// The threads' sums, kept between passes because fresh pages are slow.
    spare: Mutex<Vec<Vec<f64>>>,
}

impl<'a> DataLoss<'a> {
    /// Checks the problem's targets.
    pub fn new(problem: Problem<'a>, runtime: &'a Runtime) -> Result<Self> {
        Ok(Self { problem, runtime, outline: problem.outline(runtime)?, spare: Mutex::default() })
    }

    /// Splits the rows among threads that each need `private` values of their own. Beyond two,
    /// all of those together stay below half of the matrix, so memory does not follow the cores.
    pub(super) fn shards(
        &self,
        work: f64,
        private: usize,
    ) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
        let affordable = (self.problem.matrix.stored().max(1 << 24) / 2 / private).max(2);
        let useful = (work / private as f64 / 2.0) as usize;
        let shards = self.runtime.threads_for(work as usize).min(affordable).min(useful).max(1);
        even_ranges(self.problem.count(), shards)
    }

    pub(super) fn pad<'c>(&self, coefficients: &'c [f64]) -> Result<std::borrow::Cow<'c, [f64]>> {
        let size = self.outline.size();
        ensure!(
            coefficients.len() == size,
            "expected {size} coefficients, but got {}",
            coefficients.len()
        );
        Block::pad(&self.problem, coefficients, self.runtime)
    }

    /// Differentiates the loss block by block, lets `adjust` change the slopes, and sums by column.
    fn sum(
        &self,
        padded: &[f64],
        depth: Depth,
        adjust: impl Fn(&mut Block) + Sync,
    ) -> Result<Evaluation> {
        let view = self.problem.matrix.view();
        let layout = SumsLayout::new(&view, depth as usize, Block::stride_of(&self.problem));
        // A row's exponential costs about as much as ten stored values.
        let work = self.outline.work() + (10 * self.outline.rows) as f64;
        let shards = self.runtime.map(self.shards(work, layout.len), |positions| {
            let spare = lock(&self.spare).pop().filter(|sums| sums.len() >= layout.len);
            let used = spare.is_some();
            let mut sums = spare.map_or_else(|| alloc::zeros(layout.len, "the gradient"), Ok)?;
            if used || layout.with_weights {
                layout.reset(&mut sums[..layout.len], padded);
            }
            let mut loss = 0.0;
            Block::for_each(
                &self.problem,
                positions,
                self.runtime,
                |_| true,
                |block| {
                    let weights = if layout.with_weights {
                        (&sums[..layout.len], layout.column_step)
                    } else {
                        (padded, 1)
                    };
                    loss += block.differentiate_spaced(weights);
                    adjust(block);
                    let len = block.ids.len() * block.stride;
                    let factors = [&block.scores[..len], &block.curvatures[..len]];
                    add_sums(
                        &view,
                        &block.ids,
                        factors,
                        layout,
                        &mut sums[..layout.len],
                        &mut block.buffer,
                    );
                    Ok(())
                },
            )?;
            Ok((loss, sums))
        })?;
        let (losses, sums): (Vec<f64>, Vec<_>) = shards.into_iter().unzip();
        let plane = |plane| {
            if plane < layout.planes { self.total(&sums, layout, plane) } else { Ok(Vec::new()) }
        };
        let evaluation = Evaluation {
            loss: losses.iter().sum(),
            gradient: plane(0)?,
            diagonal: plane(1)?,
            coupling: plane(2)?,
        };
        lock(&self.spare).extend(sums);
        Ok(evaluation)
    }

    /// One plane of the threads' sums, added in a fixed order and without the padding.
    fn total(&self, sums: &[Vec<f64>], layout: SumsLayout, plane: usize) -> Result<Vec<f64>> {
        let width = self.outline.width();
        let mut total: Vec<f64> = alloc::zeros(self.outline.size(), "the gradient")?;
        let counted = total.len() - if self.problem.intercept { 0 } else { width };
        self.runtime.map_pieces(&mut total[..counted], width, |first, total| {
            for (index, total) in total.chunks_mut(512 * width).enumerate() {
                let start =
                    (first / width + index * 512) * layout.column_step + plane * layout.plane_step;
                for sums in sums {
                    if layout.column_step == width {
                        total.iter_mut().zip(&sums[start..]).for_each(|(total, sum)| *total += sum);
                    } else if width == 1 {
                        total
                            .iter_mut()
                            .zip(sums[start..].iter().step_by(layout.column_step))
                            .for_each(|(total, sum)| *total += sum);
                    } else {
                        for (total, sums) in total
                            .chunks_exact_mut(width)
                            .zip(sums[start..].chunks(layout.column_step))
                        {
                            total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
                        }
                    }
                }
            }
        })?;
        Ok(total)
    }
}

impl Objective for DataLoss<'_> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn evaluate(&self, coefficients: &[f64], depth: Depth) -> Result<Evaluation> {
        let coefficients = self.pad(coefficients)?;
        self.sum(&coefficients, depth, |_| ())
    }

    fn product(&self, coefficients: &[f64], direction: &[f64]) -> Result<Vec<f64>> {
        // The scores are computed afresh: keeping them would take rows x classes of memory.
        let (coefficients, direction) = (self.pad(coefficients)?, self.pad(direction)?);
        let sums = self.sum(&coefficients, Depth::Gradient, |block| {
            block.follow(&direction);
            let losses =
                Losses { stride: block.stride, labels: &block.labels, weights: &block.weights };
            losses.apply_hessian(&mut block.scores, &block.curvatures, &mut block.changes);
            std::mem::swap(&mut block.scores, &mut block.changes);
        });
        Ok(sums?.gradient)
    }

    fn hessian(&self, coefficients: &[f64], part: &HessianPart) -> Result<Vec<f64>> {
        hessian::compute(self, &self.pad(coefficients)?, part)
    }

    fn outliers(&self) -> Result<Vec<Outlier>> {
        self.problem.matrix.outliers(self.runtime)
    }

    fn problem(&self) -> Option<&Problem<'_>> {
        Some(&self.problem)
    }
}
