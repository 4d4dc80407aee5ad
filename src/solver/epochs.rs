//! The loop that SAGA and the dual method share: shuffle, sweep on several threads, merge, and
//! check once the sweeps themselves suggest that the fit is done.
//!
//! Each thread has its own copy of the coefficients, because common words would make threads
//! fight over shared ones. The copies are merged several times an epoch.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::StopReason;
use super::schedule::{Run, Schedule, Seen};
use super::session::{Iterate, Outcome, Session, Task};
use super::steps::{Sizes, Step, Steps};
use super::stop::{DualPoint, MARGIN, conjugate};
use crate::Result;
use crate::kernels::table::{Layout, Rule, Shrinkage, Table};
use crate::objective::{Depth, Problem};
use crate::penalty::Strength;
use crate::runtime::alloc;

/// The merged state of one column, for weights of mean 1.
pub(super) struct Column<'a> {
    pub step: Step,
    /// `(l1, l2)`
    pub penalty: (f32, f32),
    /// The running sums at the last merge.
    pub sums: &'a mut [f32],
    /// The point that the damping pulls towards.
    pub centre: &'a mut [f32],
}

/// What differs between the methods.
pub(super) trait Method: Sync {
    fn rule(&self) -> Rule;

    /// Takes in the threads' summed moves of one class's sum and coefficient, after `portion` of
    /// an epoch. Returns how far the centre moved.
    fn merge(&self, column: &mut Column, class: usize, moves: [f32; 2], portion: f32) -> f32;

    /// Changes the column's step, and leaves its slope as it is.
    fn retune(&self, column: &mut Column, step: Step);

    /// The record's second number, for a column that is in this many rows.
    fn extra(&self, column: &Column, rows: f32) -> f32;

    /// A class's coefficient, and its entry of `X'` times the remembered slopes.
    fn read(&self, column: &Column, class: usize) -> (f32, f32);
}

struct State<'a, M> {
    task: Task<'a>,
    method: &'a M,
    layout: Layout,
    sizes: Sizes,
    steps: Vec<[f32; 3]>,
    sums: Vec<f32>,
    centre: Vec<f32>,
    tables: Vec<Table>,
}

/// The same columns in every thread's table.
type Records<'a> = [&'a mut [f32]];

impl<M: Method> State<'_, M> {
    /// Calls `visit` on each column in parallel, with its index, its place in the records and
    /// its part of `out`. Returns the sum of the results.
    #[inline(always)]
    fn each_column<const N: usize>(
        &mut self,
        out: &mut [f64],
        visit: impl Fn(usize, &mut Column, &mut Records, usize, &mut [f64]) -> [f32; N] + Sync,
    ) -> Result<[f64; N]> {
        let (task, Layout { width, record, .. }) = (self.task, self.layout);
        let piece = self.steps.len().div_ceil(task.runtime.threads_for(self.sums.len() * 4));
        let scale = task.outline.mean_weight().recip();
        let mut tables: Vec<_> = self
            .tables
            .iter_mut()
            .map(|table| table.records().chunks_mut(piece * record))
            .collect();
        let mut out = out.chunks_mut(piece * width);
        let merged = self.sums.chunks_mut(piece * width).zip(self.centre.chunks_mut(piece * width));
        let tasks = self.steps.chunks_mut(piece).zip(merged).enumerate().map(|task| {
            (
                task,
                tables.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>(),
                out.next().unwrap_or_default(),
            )
        });
        let parts =
            task.runtime.map(tasks, |((index, (steps, (sums, centre))), mut records, out)| {
                let mut totals = [0.0; N];
                for_width(
                    width,
                    #[inline(always)]
                    |width| {
                        let columns = steps
                            .iter_mut()
                            .zip(sums.chunks_exact_mut(width).zip(centre.chunks_exact_mut(width)));
                        for (at, (stored, (sums, centre))) in columns.enumerate() {
                            let Strength { l1, l2 } =
                                task.strength(index * piece + at).scaled(scale);
                            let [size, damping, sharing] = *stored;
                            let mut column = Column {
                                step: Step { size, damping, sharing },
                                penalty: (l1 as f32, l2 as f32),
                                sums,
                                centre,
                            };
                            let out = out.get_mut(at * width..(at + 1) * width).unwrap_or_default();
                            let terms = visit(
                                index * piece + at,
                                &mut column,
                                &mut records,
                                at * record,
                                out,
                            );
                            totals
                                .iter_mut()
                                .zip(terms)
                                .for_each(|(total, term)| *total += f64::from(term));
                            *stored = [column.step.size, column.step.damping, column.step.sharing];
                        }
                    },
                );
                Ok(totals)
            })?;
        Ok(parts.into_iter().fold([0.0; N], |a, b| std::array::from_fn(|at| a[at] + b[at])))
    }

    /// Returns what the move of the centre gained.
    fn merge(&mut self, portion: f32) -> Result<f64> {
        let (method, layout) = (self.method, self.layout);
        let [gain] = self.each_column(&mut [], |_, column, records, at, _| {
            let mut moved = 0.0;
            for class in 0..column.sums.len() {
                let mut moves = [0.0; 2];
                for record in records.iter() {
                    moves[0] += record[at + class] - column.sums[class];
                    if method.rule() == Rule::Saga {
                        moves[1] += record[at + layout.weights + class] - column.centre[class];
                    }
                }
                moved += method.merge(column, class, moves, portion).powi(2);
            }
            publish(method.rule(), layout, column, records, at);
            [column.step.damping * moved / portion]
        })?;
        Ok(gain)
    }

    /// Sets every column's step. With none, sweeps only fill in the slopes.
    fn retune(&mut self, steps: Option<&Steps>) -> Result<()> {
        let (method, layout, rows) = (self.method, self.layout, self.task.outline.rows as f32);
        let sizes = std::mem::take(&mut self.sizes.0);
        self.each_column(&mut [], |index, column, records, at, _| {
            let [size, share] = sizes[index];
            method.retune(
                column,
                steps.map_or(Step { sharing: 1.0, ..Step::default() }, |steps| {
                    steps.of(column.penalty.1, size)
                }),
            );
            publish(method.rule(), layout, column, records, at);
            for record in records.iter_mut() {
                record[at + layout.width] = column.step.size * column.step.sharing;
                if method.rule() != Rule::Dual {
                    record[at + layout.width + 1] = method.extra(column, share * rows);
                }
            }
            []
        })?;
        self.sizes.0 = sizes;
        Ok(())
    }

    /// Fills in `coefficients` unless it is empty. Returns their L2 penalty, and the penalty's
    /// conjugate and the imbalance at the remembered slopes.
    fn read(&mut self, coefficients: &mut [f64]) -> Result<(f64, DualPoint)> {
        let (task, method, scale) = (self.task, self.method, self.task.outline.mean_weight());
        let imbalance = std::sync::Mutex::new(Vec::new());
        let [ridge, conjugates] = self.each_column(coefficients, |index, column, _, _, out| {
            let strength = Strength { l1: column.penalty.0.into(), l2: column.penalty.1.into() };
            let mut sums = [0.0; 2];
            for class in 0..column.sums.len() {
                let (weight, slope) = method.read(column, class);
                if let Some(out) = out.get_mut(class) {
                    *out = weight.into();
                }
                sums[0] += 0.5 * column.penalty.1 * weight * weight;
                if strength.l2 > 0.0 {
                    sums[1] += conjugate(strength, slope.into()) as f32;
                }
                if index == task.outline.columns {
                    crate::runtime::lock(&imbalance).push(if strength.l2 > 0.0 {
                        0.0
                    } else {
                        scale * f64::from(slope)
                    });
                }
            }
            sums
        })?;
        let imbalance = std::mem::take(&mut *crate::runtime::lock(&imbalance));
        Ok((scale * ridge, DualPoint { entropy: 0.0, conjugate: scale * conjugates, imbalance }))
    }

    fn coefficients(&mut self) -> Result<(Vec<f64>, DualPoint)> {
        let mut coefficients = self.task.zeros()?;
        let (_, dual) = self.read(&mut coefficients)?;
        self.task.centre(&mut coefficients)?;
        Ok((coefficients, dual))
    }
}

/// Compiles `work` apart for a single score, where its loops over classes vanish.
#[inline(always)]
fn for_width(width: usize, mut work: impl FnMut(usize)) {
    if width == 1 { work(1) } else { work(width) }
}

#[inline(always)]
fn publish(rule: Rule, layout: Layout, column: &Column, records: &mut Records, at: usize) {
    for record in records {
        record[at..][..column.sums.len()].copy_from_slice(column.sums);
        if rule == Rule::Saga {
            record[at + layout.weights..][..column.centre.len()].copy_from_slice(column.centre);
        }
    }
}

fn shrinkage(task: Task) -> Result<Shrinkage> {
    let (columns, scale) = (task.outline.columns, task.outline.mean_weight().recip());
    let each = if task.penalty.factors.is_some() { 1 } else { columns };
    let strengths = (0..=columns).step_by(each).map(|column| task.strength(column).scaled(scale));
    Ok(Shrinkage {
        strengths: alloc::collect(
            strengths.map(|Strength { l1, l2 }| (l1 as f32, l2 as f32)),
            "the penalty factors",
        )?,
    })
}

/// Whether values and penalties lie well within the range of single precision.
fn suits_single_precision(task: Task, problem: &Problem) -> bool {
    let Strength { l1, l2 } = task.penalty.strength.scaled(task.outline.mean_weight().recip());
    (1e-8..1e8).contains(&problem.matrix.largest()) && l1.max(l2) < 1e15
}

/// With `prime`, the first sweep only fills in the slopes at `start`.
pub(super) fn run<M: Method>(
    session: &mut Session,
    problem: &Problem,
    method: &M,
    start: Vec<f64>,
    prime: bool,
) -> Result<Outcome> {
    let (task, outline) = (session.task, session.task.outline);
    if session.limit().is_some() || !suits_single_precision(task, problem) {
        let iterate = session.evaluate(start, Depth::Diagonal)?;
        let reason = session.judge_afresh(&iterate, None)?;
        return Ok((iterate, reason.unwrap_or(StopReason::Stalled)));
    }
    let (layout, scale) = (Layout::new(method.rule(), outline.width()), outline.mean_weight());
    // A merge reads every copy, so copies and merges are limited by the values to a column.
    let depth = (outline.rows * outline.row_length) as f64 / (outline.columns + 1) as f64;
    let copies = task
        .runtime
        .threads_for(outline.work() as usize / 4)
        .min((depth / 8.0).sqrt().ceil().max(2.0) as usize)
        .min(super::knob("COPIES", 16.0) as usize);
    let merges = super::knob("MERGES", (depth / 8.0).clamp(2.0, 16.0)) as usize;
    // Under L2 alone only the common columns are damped, and a sample finds those.
    let stride = if method.rule() == Rule::Dual { (outline.rows / 50_000).clamp(1, 16) } else { 1 };
    let mut slopes: Vec<f32> = alloc::zeros(
        problem.count().saturating_mul(layout.lanes),
        "one slope for each row and class",
    )?;
    let mut state = State {
        task,
        method,
        layout,
        sizes: Sizes::new(task, problem, stride)?,
        steps: alloc::zeros(outline.columns + 1, "the step sizes")?,
        sums: alloc::zeros(outline.size(), "the solver's coefficients")?,
        centre: alloc::collect(
            start.iter().map(|&weight| weight as f32),
            "the solver's coefficients",
        )?,
        tables: (0..copies).map(|_| Table::new(layout, outline.columns)).collect::<Result<_>>()?,
    };
    let shrinkage =
        if method.rule() == Rule::Saga { shrinkage(task)? } else { Shrinkage::default() };
    let run =
        (super::knob("RUN", 384.0) as usize / outline.row_length).min(outline.rows / 8192).max(1);
    let mut schedule = Schedule {
        problem,
        runtime: task.runtime,
        layout,
        shrinkage: &shrinkage,
        mean_weight: scale,
        run,
        batch: 1,
        epoch: 0,
        easy: 0.0,
    };
    let mut random = Pcg64Mcg::seed_from_u64(session.settings.seed);
    let mut sweep_all =
        |state: &mut State<M>, schedule: &Schedule, slopes: &mut [f32]| -> Result<(Seen, f64)> {
            let runs = slopes
                .chunks_mut(run * layout.lanes)
                .enumerate()
                .map(|(index, slopes)| Run { first: (index * run) as u32, slopes });
            let mut runs = alloc::collect(runs, "the order of the rows")?;
            runs.shuffle(&mut random);
            let (mut seen, mut gain, count) = (Seen::default(), 0.0, runs.len());
            for runs in runs.chunks_mut(count.div_ceil(merges)) {
                let portion = runs.len() as f32 / count as f32;
                let shares = runs.chunks_mut(runs.len().div_ceil(copies)).zip(&mut state.tables);
                task.runtime
                    .map(shares, |(runs, table)| schedule.sweep(runs, table))?
                    .into_iter()
                    .for_each(|part| seen += part);
                gain += state.merge(portion)?;
            }
            Ok((seen, gain))
        };
    let total: f64 = outline.class_weights.iter().sum();
    let mut curvature =
        outline.class_weights.iter().map(|weight| weight * (1.0 - weight / total)).sum::<f64>()
            / scale
            / outline.class_weights.len() as f64;
    if prime {
        session.count_pass();
        state.retune(None)?;
        curvature =
            sweep_all(&mut state, &schedule, &mut slopes)?.0.curvature / layout.width as f64;
    }
    let (mut best, mut wait, mut objective): (Option<Iterate>, f64, f64) =
        (None, 1.0, f64::INFINITY);
    loop {
        if schedule.epoch < 2 || schedule.epoch.is_power_of_two() {
            let moving = |column: usize| {
                schedule.epoch == 0
                    || method.rule() != Rule::DualL1
                    || super::knob("ACTIVE", 0.0) == 0.0
                    || state.centre[column * layout.width..][..layout.width]
                        .iter()
                        .any(|w| *w != 0.0)
            };
            let steps = Steps::new(task, &state.sizes, curvature, copies, merges, moving);
            schedule.batch = steps.batch;
            state.retune(Some(&steps))?;
            if schedule.epoch > 0 && method.rule() != Rule::Saga {
                schedule.easy = super::knob("EASY", 0.1) as f32 / steps.reach.max(1.0);
            }
        }
        session.count_pass();
        let (seen, gain) = sweep_all(&mut state, &schedule, &mut slopes)?;
        curvature = seen.curvature / layout.width as f64;
        schedule.epoch += 1;
        session.evidence.record(scale * (seen.distance + gain));
        let remaining = session.evidence.remaining();
        if super::knob("TRACE", 0.0) > 0.0 {
            eprintln!(
                "  visits {:.2} distance {:.2e} gain {:.2e}",
                seen.visits as f64 / outline.rows as f64,
                scale * seen.distance / objective,
                scale * gain / objective
            );
        }
        // At the minimum, the objective is the rows' entropy less the L2 penalty.
        if remaining > 0.01 * objective || schedule.epoch <= 2 {
            objective = (scale * schedule.entropy(&mut slopes)? - state.read(&mut [])?.0).abs();
        }
        let shared = std::cell::RefCell::new(&mut state);
        session
            .count_iteration(objective, remaining, &|| Ok(shared.borrow_mut().coefficients()?.0))?;
        let diverged = !(seen.distance + gain).is_finite();
        let stalled = diverged || session.evidence.is_slower_than(super::knob("SLOW", 0.6), 8);
        let margin =
            if task.has_duality_gap() && method.rule() != Rule::Saga { 1.5 } else { MARGIN };
        if stalled
            || session.limit().is_some()
            || wait * margin * remaining <= session.allowance(objective)
            || super::knob("ALWAYS", 0.0) > 0.0
        {
            let (coefficients, mut dual) = state.coefficients()?;
            dual.entropy = scale * schedule.entropy(&mut slopes)?;
            let mut iterate = session.evaluate(coefficients, Depth::Diagonal)?;
            let mut dual = Some(dual);
            if stalled {
                // A method that lost its way hands over the best point that is known.
                let fallback = best.take().map_or_else(
                    || session.evaluate(alloc::copy(&start, "the coefficients")?, Depth::Diagonal),
                    Ok,
                )?;
                if iterate.objective > fallback.objective || iterate.objective.is_nan() {
                    (iterate, dual) = (fallback, None);
                    session.evidence.forget_progress();
                }
            }
            let verdict = session.judge_afresh(&iterate, dual)?;
            if let Some(reason) = verdict.or(stalled.then_some(StopReason::Stalled)) {
                return Ok((iterate, reason));
            }
            // Check again when the sweeps have gained what this check found missing.
            objective = iterate.objective;
            let missing = (session.report.last.gap / session.settings.tol).clamp(2.0, 30.0);
            wait = session.allowance(objective) / (margin * remaining) * missing;
            best = Some(Iterate { gradient: Vec::new(), ..iterate }).filter(|_| false);
        }
    }
}
