//! The coefficients of SAGA and of the dual method, one copy for each thread. Threads would fight
//! over a shared copy's common words, so each takes steps as many times larger as there are
//! threads, and the copies are averaged several times an epoch (Ma et al., 2015).
//!
//! **The dual method** is coordinate ascent (Shalev-Shwartz and Zhang, 2013) on the objective plus
//! `damping / 2 * (w - centre)^2`, whose centre follows the coefficients. That term admits a free
//! intercept and pure L1, and it vanishes at the minimum. A table holds the sums
//! `step * (damping * centre - X' slopes)`, which shrunk by `step * l1` are the coefficients.
//!
//! **SAGA** is the sparse proximal form (Pedregosa, Leblond and Lacoste-Julien, 2017): a visit
//! touches only its row's columns, and each takes its share of an epoch's step along the
//! remembered gradient and the penalty. Its intercept is kept as in the dual method.

use std::ops::Range;

use fearless_simd::{f32x8, prelude::*};

use super::steps::{Step, Steps};
use crate::Result;
use crate::kernels::table::{LANES, Layout, shrink_lanes};
use crate::kernels::vector::shrink;
use crate::kernels::{Rows, vectorize, with_rows};
use crate::objective::Problem;
use crate::penalty::Strength;
use crate::runtime::alloc;
use crate::solver::stop::{DualPoint, conjugate};
use crate::solver::task::Task;

const PURPOSE: &str = "the solver's coefficients";
/// Values merged at a time, so that several loops over them stay in the L1 cache.
const TILE: usize = 1024;

pub(super) struct Copies<'a> {
    task: Task<'a>,
    pub layout: Layout,
    pub steps: Steps,
    /// Equal between sweeps.
    tables: Vec<Vec<f32>>,
    /// Laid out like a table. For SAGA's columns: the coefficients at the last merge.
    centre: Vec<f32>,
    velocity: Vec<f32>,
    /// For SAGA, the number of rows that have each column.
    counts: Vec<f32>,
    ridge: f64,
}

fn column_counts(task: Task, problem: &Problem) -> Result<Vec<f32>> {
    let view = problem.matrix.view();
    let parts = task.runtime.threads_for(task.outline.work() as usize).min(4);
    let parts =
        task.runtime.map(crate::runtime::even_ranges(problem.count(), parts), |positions| {
            let mut counts: Vec<u32> = alloc::zeros(view.columns, PURPOSE)?;
            let ids = positions.map(|position| problem.row(position));
            with_rows!(&view, rows => for id in ids.filter(|&id| problem.weight(id) > 0.0) {
                rows.entries(id).for_each(|(column, _)| counts[column] += 1);
            });
            Ok(counts)
        })?;
    alloc::collect(
        (0..view.columns)
            .map(|column| parts.iter().map(|counts| counts[column]).sum::<u32>() as f32),
        PURPOSE,
    )
}

impl Step {
    /// Moves the centre for `portion` of an epoch. Returns the gain and the L2 penalty.
    fn follow(
        &self,
        portion: f32,
        sums: &mut [f32],
        centre: &mut [f32],
        velocity: &mut [f32],
    ) -> [f64; 2] {
        let [gain, squares] = vectorize!(simd => {
            let load = |values: &[f32; LANES]| f32x8::load_array_ref(simd, values);
            let (mut gain, mut squares) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 0.0));
            let motion = centre.as_chunks_mut().0.iter_mut().zip(velocity.as_chunks_mut().0);
            for (sums, (centre, velocity)) in sums.as_chunks_mut().0.iter_mut().zip(motion) {
                let weights = shrink_lanes(load(sums), self.threshold());
                squares = weights.mul_add(weights, squares);
                if self.damping > 0.0 {
                    // Flushing what is negligible keeps slow subnormal numbers out.
                    let lag = weights - load(centre);
                    let kept = load(velocity) * (1.0 - self.friction * portion);
                    let speed = shrink_lanes(kept + lag * (self.momentum * portion), 1e-18);
                    let moved = lag.mul_add(self.pursuit, speed) * portion;
                    gain = (moved * lag).abs() + gain;
                    speed.store_array(velocity);
                    shrink_lanes(load(centre) + moved, 1e-18).store_array(centre);
                    moved.mul_add(self.size * self.damping, load(sums)).store_array(sums);
                }
            }
            [gain.reduce_sum(), squares.reduce_sum()]
        });
        [f64::from(self.damping * gain), f64::from(0.5 * self.l2 * squares)]
    }

    /// The entry of `X' slopes` behind a sum.
    #[inline(always)]
    fn slope(&self, sum: f32, centre: f32) -> f32 {
        if self.size > 0.0 { self.damping * centre - sum / self.size } else { 0.0 }
    }
}

impl<'a> Copies<'a> {
    /// `shifts` are subtracted from the columns, which moves the intercepts.
    pub fn new(
        task: Task<'a>,
        problem: &Problem,
        layout: Layout,
        count: usize,
        steps: Steps,
        start: &[f64],
        shifts: &[f64],
    ) -> Result<Self> {
        let mut centre: Vec<f32> = alloc::zeros(layout.len(), PURPOSE)?;
        let (weights, intercepts) = start.split_at(start.len() - layout.width);
        let mut intercepts = intercepts.to_vec();
        if weights.iter().any(|&weight| weight != 0.0) {
            for (column, weights) in weights.chunks_exact(layout.width).enumerate() {
                for (class, weight) in weights.iter().enumerate() {
                    centre[column * layout.column_step + class * layout.class_step] =
                        *weight as f32;
                    intercepts[class] += weight * shifts.get(column).unwrap_or(&0.0);
                }
            }
        }
        centre[layout.intercepts..]
            .iter_mut()
            .zip(intercepts)
            .for_each(|(centre, intercept)| *centre = intercept as f32);
        let tables = task.runtime.map(0..count, |_| {
            let mut table = alloc::copy(&centre, PURPOSE)?;
            let (columns, intercepts) = table.split_at_mut(layout.intercepts);
            intercepts
                .iter_mut()
                .for_each(|sum| *sum *= steps.intercept.size * steps.intercept.damping);
            if !layout.saga {
                columns
                    .iter_mut()
                    .for_each(|sum| *sum *= steps.columns.size * steps.columns.damping);
            }
            Ok(table)
        })?;
        let counts = if layout.saga { column_counts(task, problem)? } else { Vec::new() };
        let mut copies = Self {
            task,
            layout,
            steps,
            tables,
            centre,
            velocity: alloc::zeros(layout.len(), PURPOSE)?,
            counts,
            ridge: 0.0,
        };
        copies.share_steps();
        Ok(copies)
    }

    pub fn count(&self) -> usize {
        self.tables.len()
    }

    /// The L2 penalty at the last merge.
    pub fn ridge(&self) -> f64 {
        self.ridge * self.task.outline.mean_weight()
    }

    /// Each thread's table.
    pub fn tables(&mut self) -> &mut [Vec<f32>] {
        &mut self.tables
    }

    /// Averages the tables within `span`, lets `change` work on each tile of that, of the centre
    /// and of its velocity, and gives the result to every table. Sums what `change` returns.
    fn rewrite(
        &mut self,
        span: Range<usize>,
        change: impl Fn(&mut [f32], &mut [f32], &mut [f32]) -> [f64; 2] + Sync,
    ) -> Result<[f64; 2]> {
        let tile = TILE.next_multiple_of(self.layout.column_step);
        let piece =
            span.len().div_ceil(self.task.runtime.threads_for(span.len())).next_multiple_of(tile);
        let mut tables: Vec<_> =
            self.tables.iter_mut().map(|table| table[span.clone()].chunks_mut(piece)).collect();
        let motion =
            self.centre[span.clone()].chunks_mut(piece).zip(self.velocity[span].chunks_mut(piece));
        let pieces = motion.map(|motion| {
            (motion, tables.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>())
        });
        let parts = self.task.runtime.map(pieces, |((centre, velocity), mut tables)| {
            let (share, mut totals) = (1.0 / tables.len() as f32, [0.0; 2]);
            let (first, others) = tables.split_at_mut(1);
            let tiles = first[0]
                .chunks_mut(tile)
                .zip(centre.chunks_mut(tile).zip(velocity.chunks_mut(tile)));
            for (start, (values, (centre, velocity))) in (0..).step_by(tile).zip(tiles) {
                vectorize!(_ => for (index, other) in others.iter().enumerate() {
                    let scale = if index + 1 == others.len() { share } else { 1.0 };
                    for (value, other) in values.iter_mut().zip(&other[start..]) {
                        *value = (*value + other) * scale;
                    }
                });
                totals
                    .iter_mut()
                    .zip(change(values, centre, velocity))
                    .for_each(|(total, term)| *total += term);
                others
                    .iter_mut()
                    .for_each(|other| other[start..][..values.len()].copy_from_slice(values));
            }
            Ok(totals)
        })?;
        Ok(parts.iter().fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]))
    }

    /// Averages the tables after `portion` of an epoch, and moves the centre towards the
    /// coefficients. Returns what that gained.
    pub fn merge(&mut self, portion: f32) -> Result<f64> {
        let (Layout { lanes, column_step, intercepts, saga, .. }, steps) =
            (self.layout, self.steps);
        let [gain, ridge] = match saga {
            false => self.rewrite(0..intercepts, |sums, centre, velocity| {
                steps.columns.follow(portion, sums, centre, velocity)
            })?,
            true => self.rewrite(0..intercepts, |records, centre, _| {
                let (mut moved, mut ridge) = (0.0, 0.0);
                for (record, centre) in
                    records.chunks_exact(column_step).zip(centre.chunks_exact_mut(column_step))
                {
                    for (weight, centre) in record[..lanes].iter().zip(centre) {
                        moved += (weight - std::mem::replace(centre, *weight)).powi(2);
                        ridge += weight * weight;
                    }
                }
                [
                    f64::from(if portion > 0.0 {
                        steps.columns.damping * moved / portion
                    } else {
                        0.0
                    }),
                    f64::from(0.5 * steps.columns.l2 * ridge),
                ]
            })?,
        };
        self.ridge = ridge;
        let [more, _] = self.rewrite(intercepts..self.layout.len(), |sums, centre, velocity| {
            steps.intercept.follow(portion, sums, centre, velocity)
        })?;
        Ok(gain + more)
    }

    /// Changes the steps, and leaves `X' slopes` as it is.
    pub fn retune(&mut self, mut steps: Steps) -> Result<()> {
        let convert = |old: Step, new: Step| {
            move |sums: &mut [f32], centre: &mut [f32], _: &mut [f32]| {
                // Moving the centre to make up for the new damping keeps the coefficient still.
                let kept =
                    if new.damping > 0.0 { (old.damping / new.damping).min(4.0) } else { 0.0 };
                vectorize!(_ => for (sum, centre) in sums.iter_mut().zip(centre) {
                    let (weight, slope) = (shrink(*sum, old.threshold()), old.slope(*sum, *centre));
                    *centre = weight + (*centre - weight) * kept;
                    *sum = new.size * (new.damping * *centre - slope);
                });
                [0.0; 2]
            }
        };
        let (old, intercepts) = (self.steps, self.layout.intercepts);
        if (steps.columns.size / old.columns.size - 1.0).abs() < 0.1 {
            steps.columns = Step { friction: steps.columns.friction, ..old.columns };
        }
        self.steps = steps;
        self.rewrite(intercepts..self.layout.len(), convert(old.intercept, steps.intercept))?;
        if steps.columns.size != old.columns.size {
            if self.layout.saga {
                self.share_steps();
            } else {
                self.rewrite(0..intercepts, convert(old.columns, steps.columns))?;
            }
        }
        Ok(())
    }

    /// Gives each of SAGA's columns the share of a step that one visit takes.
    fn share_steps(&mut self) {
        let (copies, Step { size, l2, .. }) = (self.count() as f32, self.steps.columns);
        let factors = self.task.penalty.factors.as_deref();
        for table in &mut self.tables {
            for (column, (record, count)) in
                table.chunks_exact_mut(self.layout.column_step).zip(&self.counts).enumerate()
            {
                let stiffest = l2 * factors.map_or(1.0, |factors| factors[column] as f32);
                record[2 * self.layout.lanes] =
                    (size * (copies / count).min(1.0)).min(stiffest.recip());
            }
        }
    }

    /// The current coefficients.
    pub fn coefficients(&self, shifts: &[f64]) -> Result<Vec<f64>> {
        let (task, layout, step) = (self.task, self.layout, self.steps.columns);
        let (table, scale) = (&self.tables[0], task.outline.mean_weight().recip());
        let read = |at: usize| table[at];
        let mut coefficients = task.zeros()?;
        let (weights, intercepts) = coefficients.split_at_mut(task.outline.size() - layout.width);
        task.runtime.map_pieces(weights, layout.width, |first, weights| {
            for (column, weights) in
                (first / layout.width..).zip(weights.chunks_exact_mut(layout.width))
            {
                for (at, weight) in
                    (column * layout.column_step..).step_by(layout.class_step).zip(weights)
                {
                    *weight = f64::from(if layout.saga {
                        // Single visits keep jostling a coefficient that a whole step would zero.
                        let pull = (read(at) * step.damping - read(at + layout.lanes)).abs();
                        if f64::from(pull) < task.strength(column).l1 * scale
                            || self.counts[column] == 0.0
                        {
                            0.0
                        } else {
                            read(at)
                        }
                    } else {
                        shrink(read(at), step.threshold())
                    });
                }
            }
        })?;
        for (class, intercept) in intercepts.iter_mut().enumerate() {
            let shift: f64 = shifts
                .iter()
                .zip(weights[class..].iter().step_by(layout.width))
                .map(|(shift, weight)| shift * weight)
                .sum();
            *intercept = f64::from(shrink(
                read(layout.intercepts + class),
                self.steps.intercept.threshold(),
            )) - shift;
        }
        task.centre(&mut coefficients)?;
        Ok(coefficients)
    }

    /// The dual point of the remembered slopes, whose entropy is given.
    pub fn dual_point(
        &self,
        entropy: f64,
        coefficients: &[f64],
        shifts: &[f64],
    ) -> Result<DualPoint> {
        let (task, layout, table) = (self.task, self.layout, &self.tables[0]);
        let scale = task.outline.mean_weight();
        let slope =
            |step: Step, at: usize| scale * f64::from(step.slope(table[at], self.centre[at]));
        let parts = task.runtime.map_ranges(task.outline.columns, layout.width, |columns| {
            let mut sum = 0.0;
            for column in columns {
                let strength = task.strength(column);
                for at in
                    (column * layout.column_step..).step_by(layout.class_step).take(layout.width)
                {
                    sum += conjugate(
                        strength,
                        if layout.saga {
                            scale * f64::from(table[at + layout.lanes])
                        } else {
                            slope(self.steps.columns, at)
                        },
                    );
                }
            }
            Ok(sum)
        })?;
        let mut bound = entropy - parts.iter().sum::<f64>();
        let mut imbalance: Vec<f64> = (0..layout.width)
            .map(|class| slope(self.steps.intercept, layout.intercepts + class))
            .collect();
        let strength: Strength = task.strength(task.outline.columns);
        for (class, slope) in imbalance.iter_mut().enumerate() {
            if strength.is_zero() {
                let weights = coefficients[class..].iter().step_by(layout.width);
                let shift: f64 =
                    shifts.iter().zip(weights).map(|(shift, weight)| shift * weight).sum();
                bound +=
                    *slope * (coefficients[task.outline.size() - layout.width + class] + shift);
            } else {
                bound -= conjugate(strength, std::mem::take(slope));
            }
        }
        Ok(DualPoint { bound, imbalance })
    }
}
