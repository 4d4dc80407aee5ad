//! L-BFGS (Liu and Nocedal, 1989), with a model of the Hessian as its initial matrix. Under L1 it
//! is orthant-wise (Andrew and Gao, 2007), on the coefficients that are free to move.

use std::collections::VecDeque;

use super::StopReason;
use super::curvature::Curvature;
use super::line_search::{MOST_TRIALS, Orthant, Search};
use super::session::{Iterate, Outcome, Session};
use super::stop::MARGIN;
use super::task::Task;
use crate::Result;
use crate::objective::Depth;
use crate::runtime::alloc;

/// A past step, and how it changed the gradient.
struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    product: f64,
}

struct Memory {
    pairs: VecDeque<Pair>,
    capacity: usize,
    /// Corrects the size of the initial matrix.
    scale: f64,
}

/// Whether L1 lets each coefficient move.
pub(super) fn free_coefficients<'a>(
    task: Task,
    iterate: &'a Iterate,
    downhill: &'a [f64],
) -> impl Fn(usize) -> bool + Sync + use<'a> {
    let (smooth, intercepts) = (!task.penalty.has_l1(), task.outline.size() - task.outline.width());
    let free_from =
        if task.strength(task.outline.columns).l1 == 0.0 { intercepts } else { usize::MAX };
    move |index| {
        smooth || iterate.coefficients[index] != 0.0 || downhill[index] != 0.0 || index >= free_from
    }
}

impl Memory {
    /// The two-loop recursion. Each update of the vector also yields the next product.
    fn direction(&self, task: Task, iterate: &Iterate, model: &mut Curvature) -> Result<Vec<f64>> {
        let mut vector = task.vector(|index, strength| -iterate.subgradient(index, strength))?;
        let downhill = if task.penalty.has_l1() {
            alloc::copy(&vector, "the solver's vectors")?
        } else {
            Vec::new()
        };
        let free = free_coefficients(task, iterate, &downhill);
        let add_then_dot =
            |vector: &mut [f64], keep: f64, scale: f64, added: &[f64], next: &[f64]| {
                task.update(vector, |index, _, value| {
                    *value = if free(index) { keep * *value + scale * added[index] } else { 0.0 };
                    *value * next[index]
                })
            };
        let pairs = &self.pairs;
        let mut weights = vec![0.0; pairs.len()];
        let mut product = pairs.back().map_or(Ok(0.0), |pair| task.dot(&pair.step, &vector))?;
        for (age, pair) in pairs.iter().enumerate().rev() {
            weights[age] = product / pair.product;
            let next = age.checked_sub(1).map_or(&pair.change, |older| &pairs[older].step);
            product = add_then_dot(&mut vector, 1.0, -weights[age], &pair.change, next)?;
        }
        model.precondition(task, &mut vector, &free)?;
        let mut keep = self.scale;
        product = keep * pairs.front().map_or(Ok(0.0), |pair| task.dot(&pair.change, &vector))?;
        for (age, pair) in pairs.iter().enumerate() {
            let next = pairs.get(age + 1).map_or(&pair.step, |newer| &newer.change);
            product = add_then_dot(
                &mut vector,
                keep,
                weights[age] - product / pair.product,
                &pair.step,
                next,
            )?;
            keep = 1.0;
        }
        Ok(vector)
    }

    /// Learns from a step, reusing the vectors of the iterate that it left.
    fn learn(
        &mut self,
        task: Task,
        old: Iterate,
        new: &Iterate,
        model: &mut Curvature,
    ) -> Result<()> {
        let (mut step, mut change, smooth) =
            (old.coefficients, old.gradient, !task.penalty.has_l1());
        task.assign(&mut step, |index, _, old| new.coefficients[index] - old)?;
        let moved = |index: usize| smooth || step[index] != 0.0;
        let product = task.update(&mut change, |index, _, value| {
            *value = if moved(index) { new.gradient[index] - *value } else { 0.0 };
            *value * step[index]
        })?;
        if product > 0.0 && product.is_finite() {
            if !model.is_complete() {
                self.scale = product / model.inverse_square(task, &change, moved)?;
            }
            if self.pairs.len() == self.capacity {
                self.pairs.pop_front();
            }
            self.pairs.push_back(Pair { step, change, product });
        }
        Ok(())
    }

    fn forget(&mut self) {
        self.pairs.clear();
        self.scale = 1.0;
    }
}

pub(super) fn run(session: &mut Session, start: Vec<f64>) -> Result<Outcome> {
    descend(session, start, false)
}

/// Like [`run`], but none if the first two steps show that it would need many.
pub(super) fn attempt(session: &mut Session, start: &[f64]) -> Result<Option<Outcome>> {
    let outcome = descend(session, alloc::copy(start, "the coefficients")?, true)?;
    Ok((!fails_trial(session)).then_some(outcome))
}

/// The second step gained 0.13 of the first on independent columns, and over 0.6 on text.
fn fails_trial(session: &Session) -> bool {
    session.limit().is_none()
        && session.report.iterations == 2
        && session.evidence.is_slower_than(0.3, 1)
}

fn descend(session: &mut Session, mut start: Vec<f64>, on_trial: bool) -> Result<Outcome> {
    session.task.centre(&mut start)?;
    session.name_method("lbfgs");
    // Its gains come in bursts, so one quiet stretch proves little, and less among L1's kinks.
    session.evidence.restart(if session.task.penalty.has_l1() { 0.75 } else { 0.5 });
    let task = session.task;
    // A longer memory saves passes, but with few values to a column it costs as much as they do.
    let capacity =
        (task.outline.work() / task.outline.size() as f64 / 4.0).clamp(5.0, 30.0) as usize;
    let mut memory = Memory { pairs: VecDeque::new(), capacity, scale: 1.0 };
    let resumed = start.iter().rev().skip(task.outline.width()).any(|&weight| weight != 0.0);
    let mut iterate = session.evaluate(start, Depth::Coupling)?;
    if session.limit().is_some() {
        return session.conclude(iterate);
    }
    let mut model = Curvature::steadied(session, &iterate)?;
    let (mut modelled_at, mut age, mut expected) = (iterate.objective, 0.0, f64::INFINITY);
    let mut nearly_done = false;
    loop {
        if nearly_done || (model.is_complete() && age == 0.0) {
            // Only a model of this very point, and one that was not steadied, may end the fit.
            let fresh = age == 0.0 && (model.is_complete() || !task.penalty.has_l1());
            let verdict = session.judge(&iterate, None, |session| {
                match model.estimate(session, &iterate)? {
                    excess if fresh || excess > session.allowance(iterate.objective) => Ok(excess),
                    _ => Curvature::affordable(session, &iterate)?.estimate(session, &iterate),
                }
            })?;
            if let Some(reason) = verdict {
                return Ok((iterate, reason));
            }
        }
        let direction = memory.direction(task, &iterate, &mut model)?;
        let [promised] = task.sum(|index, strength| {
            [-0.5 * iterate.subgradient(index, strength) * direction[index]]
        })?;
        let left = if model.is_complete() { 0.2 * promised } else { 0.5 * expected };
        nearly_done = MARGIN * left <= session.allowance(iterate.objective);
        // The curvature has changed once the objective has. In long rows a diagonal says less.
        let change = if model.is_complete() || task.outline.row_length < 100 { 0.1 } else { 0.4 };
        let outdated = age + 1.0 >= model.cost
            && (modelled_at - iterate.objective + promised > change * iterate.objective
                || age >= 15.0 * (1.0 + model.cost));
        let depth = if outdated || nearly_done { Depth::Coupling } else { Depth::Gradient };
        // Centring at every step took three times the passes, for the zeros that it makes.
        let centred = session.report.iterations % 15 == 14;
        let search = Search {
            from: &iterate,
            direction: &direction,
            orthant: Some(Orthant { model: &model, centred }),
            extend_above: 0.8,
            trials: MOST_TRIALS,
            depth,
        };
        let Some(next) = search.run(session)? else {
            if memory.pairs.is_empty() {
                return session.conclude(iterate);
            }
            memory.forget();
            nearly_done = false;
            continue;
        };
        session.evidence.wary =
            task.penalty.has_l1() && (resumed || session.report.iterations >= 100);
        session.evidence.record(iterate.objective - next.objective);
        expected = if model.is_complete() { promised } else { session.evidence.remaining() };
        let old = std::mem::replace(&mut iterate, next);
        age += 1.0;
        if outdated {
            model = Curvature::steadied(session, &iterate)?;
            (modelled_at, age) = (iterate.objective, 0.0);
        }
        if outdated && model.is_complete() {
            memory.forget();
        } else {
            memory.learn(task, old, &iterate, &mut model)?;
        }
        session.count_iteration(iterate.objective, MARGIN * expected, &|| {
            alloc::copy(&iterate.coefficients, "the coefficients")
        })?;
        if on_trial && fails_trial(session) {
            return Ok((iterate, StopReason::Stalled));
        }
        let patience = if model.is_complete() { 15 } else { 100 };
        if session.limit().is_some() || session.evidence.is_slower_than(0.5, patience) {
            return session.conclude(iterate);
        }
    }
}
