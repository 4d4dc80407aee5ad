//! The loop that SAGA and the dual method share: shuffle, sweep on several threads, merge, and
//! check once the sweeps themselves suggest that the fit is done.

mod copies;
mod landmarks;
mod mend;
mod prospects;
mod schedule;
mod steps;
mod sweep;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::StopReason;
use super::curvature::LARGEST_BLOCK;
use super::session::{Iterate, Outcome, Session};
use super::stop::MARGIN;
use super::task::Task;
use crate::kernels::table::{Batch, Layout};
use crate::objective::{Depth, Problem};
use crate::penalty::Strength;
use crate::runtime::alloc;
use crate::{Error, Result};
use copies::Copies;
use landmarks::Landmarks;
pub(super) use prospects::Prospects;
use schedule::Schedule;
use steps::{Sample, Steps};
use sweep::{Seen, Sweep};

/// One row in this many is visited again before a check.
const FADING_SHARE: usize = 16;
/// Resting the rows below this slope cost no epochs on text; 0.02 did.
const EASY: f32 = 0.007;

struct Epochs<'a> {
    task: Task<'a>,
    schedule: Schedule<'a>,
    sample: Sample,
    copies: Copies<'a>,
    /// Each row's remembered slopes.
    slopes: Vec<f32>,
    merges: usize,
    /// Kept where no batch method would be quicker than many epochs.
    landmarks: Option<Landmarks>,
    random: Pcg64Mcg,
}

/// Whether values and penalties lie well within the range of single precision.
fn suits_single_precision(task: Task, problem: &Problem) -> bool {
    let Strength { l1, l2 } = task.penalty.strength.scaled(task.outline.mean_weight().recip());
    (1e-8..1e8).contains(&problem.matrix.largest()) && l1.max(l2) < 1e15
}

/// The dual method centres dense rows.
fn sample(task: Task, problem: &Problem, saga: bool) -> Result<Sample> {
    let dense = !saga && !problem.matrix.is_sparse();
    let mut sample = Sample::new(task, problem, dense && task.has_free_intercept())?;
    sample.means.resize(if dense { task.outline.columns } else { 0 }, 0.0);
    Ok(sample)
}

/// The method that suits a problem.
pub(super) struct Plan<'a> {
    problem: &'a Problem<'a>,
    saga: bool,
    sample: Sample,
    pub prospects: Prospects,
}

impl<'a> Plan<'a> {
    /// None if neither method can run. The slopes of very many classes would dwarf the matrix.
    pub fn new(task: Task<'a>) -> Result<Option<Self>> {
        let Some(problem) = task.objective.problem() else { return Ok(None) };
        let slopes = problem.count() as f64 * task.outline.width() as f64;
        if task.penalty.has_free_columns()
            || !suits_single_precision(task, problem)
            || slopes > 5e8 + 4.0 * problem.matrix.stored() as f64
        {
            return Ok(None);
        }
        // Only SAGA takes a penalty for each column.
        let saga = task.penalty.factors.is_some();
        let sample = sample(task, problem, saga)?;
        let prospects = Prospects::of(task, problem, &sample)?;
        Ok(Some(Self { problem, saga, sample, prospects }))
    }

    /// None if there is not enough memory.
    pub fn run(self, session: &mut Session, start: &[f64], warm: bool) -> Result<Option<Outcome>> {
        match run(session, self.problem, self.saga, self.sample, start, warm) {
            Err(Error::Memory { .. }) => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

impl<'a> Epochs<'a> {
    fn new(
        task: Task<'a>,
        problem: &'a Problem<'a>,
        saga: bool,
        sample: Sample,
        start: &[f64],
        seed: u64,
    ) -> Result<Self> {
        let outline = task.outline;
        let layout = Layout::new(&problem.matrix.view(), saga, outline.width());
        let slopes = alloc::zeros(
            problem.count().saturating_mul(layout.lanes),
            "one slope for each row and class",
        )?;
        // Averaging copies costs epochs in proportion to a row's reach, and a merge reads them all.
        let reach = sample.squares * outline.mean_weight() / task.penalty.strength.l2;
        let depth = (outline.rows * outline.row_length) as f64 / (outline.columns + 1) as f64;
        let worthwhile = (6.0 / reach).clamp(3.0, 6.0).min(depth / 4.0).max(2.0);
        let count = task.runtime.threads_for(outline.work() as usize / 4).min(worthwhile as usize);
        let steps = Steps::first(task, &sample, count);
        Ok(Self {
            task,
            schedule: Schedule::new(problem, outline, layout.lanes),
            copies: Copies::new(task, problem, layout, count, steps, start, &sample.means)?,
            sample,
            slopes,
            merges: (depth / 8.0).clamp(3.0, 8.0) as usize,
            landmarks: (task.penalty.has_l1() && outline.size() > LARGEST_BLOCK)
                .then(Landmarks::default),
            random: Pcg64Mcg::seed_from_u64(seed),
        })
    }

    /// One epoch. Returns what it saw and what the merges gained.
    fn epoch(&mut self) -> Result<(Seen, f64)> {
        let outcome = self.sweep(false);
        self.schedule.epoch += 1;
        if let Some(landmarks) = &mut self.landmarks {
            let travel = self.copies.steps.columns.travel(self.copies.layout.saga);
            landmarks.advance(travel / self.task.outline.mean_weight());
        }
        outcome
    }

    /// Sweeps all rows, or with `fading` just enough of them to calm the coefficients.
    fn sweep(&mut self, fading: bool) -> Result<(Seen, f64)> {
        let (view, runtime) = (self.schedule.problem.matrix.view(), self.task.runtime);
        let (mut steps, layout, count) =
            (self.copies.steps, self.copies.layout, self.copies.count());
        if !self.sample.means.is_empty() {
            steps.batch = 1;
        }
        let template = Batch {
            view: &view,
            ids: &[],
            next: &[],
            head: self.task.outline.row_length.min(64),
            layout,
            step: count as f32 * steps.columns.size,
            threshold: if layout.saga { 0.0 } else { steps.columns.threshold() },
            penalty: (steps.columns.l1, steps.columns.l2),
            factors: self.task.penalty.factors.as_deref(),
            copies: count as f32,
            fade: 1.0,
        };
        let sweep = Sweep {
            schedule: &self.schedule,
            steps: &steps,
            template,
            means: &self.sample.means,
            runtime,
        };
        let mut runs = self.schedule.runs(&mut self.slopes)?;
        runs.shuffle(&mut self.random);
        let (mut seen, mut gain, total) = (Seen::default(), 0.0, runs.len());
        // Without damping there is no centre to move, and more merges saved no epochs.
        let merges =
            if steps.columns.damping > 0.0 { self.merges } else { count.clamp(2, self.merges) };
        let (part, parts) = if fading {
            (total.div_ceil(FADING_SHARE), 1)
        } else {
            (total.div_ceil(merges), merges)
        };
        for runs in runs.chunks_mut(part).take(parts) {
            // A move of the centre would undo the calm.
            let portion = if fading { 0.0 } else { runs.len() as f32 / total as f32 };
            let shares = runs.chunks_mut(runs.len().div_ceil(count)).zip(self.copies.tables());
            let sweeps = runtime.map(shares, |(runs, table)| sweep.run(runs, table, fading))?;
            sweeps.into_iter().for_each(|part| seen += part);
            gain += self.copies.merge(portion)?;
        }
        Ok((seen, gain))
    }

    /// Fills in the slopes at the current coefficients, and leaves those as they are.
    fn prime(&mut self) -> Result<()> {
        let steps = self.copies.steps;
        self.copies.retune(steps.frozen())?;
        self.sweep(false)?;
        self.copies.retune(steps)
    }

    /// At the minimum, the objective is the rows' entropy less the L2 penalty.
    fn estimate_objective(&self) -> Result<f64> {
        let stride = (self.task.outline.rows / 16384).max(1);
        Ok((self.schedule.entropy(&self.slopes, stride, self.task.runtime)? - self.copies.ridge())
            .abs())
    }

    fn is_stalled(&self, session: &Session, objective: f64) -> bool {
        // Momentum brings plateaus of up to a third of the epochs so far.
        let patience = (2 * self.schedule.epoch as usize / 5).clamp(8, 32);
        match &self.landmarks {
            Some(landmarks) => landmarks.is_stalled(session.allowance(objective)),
            None => session.evidence.is_slower_than(0.5, patience),
        }
    }

    /// Learns what it can from an exact objective.
    fn survey(&mut self, session: &mut Session, iterate: &Iterate) -> Result<()> {
        let (Some(landmarks), epoch) = (&mut self.landmarks, self.schedule.epoch) else {
            return Ok(());
        };
        if let Some(change) = landmarks.recent_change(epoch, iterate.objective) {
            session.evidence.learn(change.max(landmarks.drift(self.task, iterate)?));
        }
        if landmarks.is_due(epoch) {
            let risen =
                landmarks.rise(iterate.objective) > 0.1 * session.allowance(iterate.objective);
            self.copies.steps.heed(self.task, risen);
            landmarks.record(epoch, iterate)?;
        }
        Ok(())
    }

    fn check(
        &mut self,
        session: &mut Session,
        fallback: Option<&[f64]>,
    ) -> Result<(Iterate, Option<StopReason>)> {
        self.sweep(true)?;
        let mut iterate =
            session.evaluate(self.copies.coefficients(&self.sample.means)?, Depth::Diagonal)?;
        let mut dual = None;
        if let Some(fallback) = fallback {
            // A method that lost its way hands over the better of its start and its end.
            let start =
                session.evaluate(alloc::copy(fallback, "the coefficients")?, Depth::Diagonal)?;
            if iterate.objective > start.objective || iterate.objective.is_nan() {
                iterate = start;
                session.evidence.forget_progress();
            }
        } else if self.task.has_duality_gap() {
            dual = Some(self.copies.dual_point(
                self.schedule.entropy(&self.slopes, 1, self.task.runtime)?,
                &iterate.coefficients,
                &self.sample.means,
            )?);
        }
        if fallback.is_none() {
            self.survey(session, &iterate)?;
        }
        let mut verdict = session.judge_afresh(&iterate, dual.as_ref())?;
        let mut bar = 1000;
        for _ in 0..3 {
            let close = session.report.last.gap <= session.tol && session.evidence.behind <= bar;
            if verdict.is_some() || !close {
                break;
            }
            let Some(mended) = mend::step(session, &iterate)? else { break };
            iterate = mended;
            bar = session.evidence.behind / 2;
            verdict = session.judge_afresh(&iterate, dual.as_ref())?;
        }
        Ok((iterate, verdict))
    }
}

/// SAGA, whatever the problem.
pub(super) fn saga(
    session: &mut Session,
    problem: &Problem,
    start: &[f64],
    warm: bool,
) -> Result<Outcome> {
    if suits_single_precision(session.task, problem) {
        return run(session, problem, true, sample(session.task, problem, true)?, start, warm);
    }
    session.name_method("saga");
    stay(session, start)
}

/// Ends the method where it began.
fn stay(session: &mut Session, start: &[f64]) -> Result<Outcome> {
    session.conclude(session.evaluate(alloc::copy(start, "the coefficients")?, Depth::Coupling)?)
}

fn run(
    session: &mut Session,
    problem: &Problem,
    saga: bool,
    sample: Sample,
    start: &[f64],
    warm: bool,
) -> Result<Outcome> {
    session.name_method(if saga { "saga" } else { "dual" });
    session.evidence.restart(0.08);
    let task = session.task;
    if session.limit().is_some() {
        return stay(session, start);
    }
    let mut epochs = Epochs::new(task, problem, saga, sample, start, session.settings.seed)?;
    if warm && saga {
        session.count_pass();
        epochs.prime()?;
    }
    let margin = if task.has_duality_gap() && !saga { 1.5 } else { MARGIN };
    // A check is due when the remaining gain falls below this share of the objective.
    let (mut due, mut checked) = (session.allowance(1.0) / margin, 0);
    loop {
        session.count_pass();
        let (seen, gain) = epochs.epoch()?;
        let objective = epochs.estimate_objective()?;
        // No epoch gains more than the objective, and the first one would pose as a steep trend.
        let progress = epochs.copies.steps.progress(task, &seen, gain);
        session.evidence.record((task.outline.mean_weight() * progress).min(objective));
        let epoch = epochs.schedule.epoch;
        if !task.has_duality_gap() {
            // A fit that has taken long is on a slow tail, however fast its latest gains shrink.
            session.evidence.doubt(0.75 * (1.0 - (30.0 / f64::from(epoch)).powi(2)));
        }
        let remaining = session.evidence.remaining();
        session.count_iteration(objective, remaining, &|| {
            epochs.copies.coefficients(&epochs.sample.means)
        })?;
        let stalled = !(seen.distance + gain).is_finite() || epochs.is_stalled(session, objective);
        // In a long fit the coefficients can be done well before the rows look it. A duality gap
        // can show that, so it is worth a pass now and then.
        let hopeful = task.has_duality_gap()
            && epoch >= checked + 10 + checked / 8
            && epoch >= 20
            && 5.0 * task.outline.mean_weight() * gain <= session.allowance(objective);
        let expected = remaining <= due * objective;
        let marked = epochs.landmarks.as_ref().is_some_and(|landmarks| landmarks.is_due(epoch));
        if stalled || session.limit().is_some() || expected || hopeful || marked {
            let (iterate, verdict) = epochs.check(session, stalled.then_some(start))?;
            if let Some(reason) = verdict.or(stalled.then_some(StopReason::Stalled)) {
                return Ok((iterate, reason));
            }
            // Check again when the sweeps have gained what this check found missing.
            if expected {
                due = remaining
                    / objective
                    / (session.report.last.gap / session.tol).clamp(2.0, 30.0);
            }
            checked = epoch;
        }
        let steps =
            epochs.copies.steps.next(task, &epochs.sample, &seen, gain, epochs.copies.count());
        epochs.copies.retune(steps)?;
        if !saga {
            // With a rare class nearly all slopes are small, and yet they carry the curvature.
            epochs.schedule.easy =
                EASY.min((0.5 * seen.curvature / task.outline.rows as f64) as f32);
        }
    }
}
