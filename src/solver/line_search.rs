//! The line search of the batch methods.

use super::curvature::Curvature;
use super::separation::is_complete;
use super::session::{Iterate, Session};
use crate::Result;
use crate::objective::Depth;

/// The share of the predicted decrease that a step must deliver.
const SUFFICIENT: f64 = 1e-4;
/// Rounding in a long sum. Below it the objective cannot tell two points apart, but slopes can.
pub(super) const NOISE: f64 = 1e-13;
pub(super) const MOST_TRIALS: usize = 40;
/// What crossing zero takes off a step, in steps that L1 alone would cause. Without correlations 2
/// would be exact. Stopping at zero regardless would spoil the direction where L1 is weak.
const TOLL: f64 = 8.0;

/// For a direction that treats L1 as linear: a coefficient that would cross zero is held back.
#[derive(Clone, Copy)]
pub(super) struct Orthant<'a> {
    /// Its column means tell the intercepts how to make up for that.
    pub model: &'a Curvature,
    /// Whether the step also moves each column's classes together, to their least penalty.
    pub centred: bool,
}

pub(super) struct Search<'a> {
    pub from: &'a Iterate,
    pub direction: &'a [f64],
    pub orthant: Option<Orthant<'a>>,
    /// A full step is doubled while the slope keeps more than this share of its steepness.
    pub extend_above: f64,
    pub depth: Depth,
    pub trials: usize,
}

impl Search<'_> {
    fn point(&self, session: &Session, length: f64) -> Result<Vec<f64>> {
        let (task, from) = (session.task, &self.from.coefficients);
        let unclipped = |index: usize| from[index] + length * self.direction[index];
        let Some(Orthant { model, centred }) = self.orthant.filter(|_| task.penalty.has_l1())
        else {
            return task.vector(|index, _| unclipped(index));
        };
        let mut point = task.vector(|index, strength| {
            let side = if from[index] == 0.0 {
                -self.from.subgradient(index, strength)
            } else {
                from[index]
            };
            let end = unclipped(index);
            if strength.l1 == 0.0 || end * side > 0.0 {
                return end;
            }
            let beyond = end.abs() - TOLL * strength.l1 * model.flexibility_alone(index);
            if beyond > 0.0 { beyond.copysign(end) } else { 0.0 }
        })?;
        let (width, last) = (task.outline.width(), task.outline.size() - task.outline.width());
        for index in (0..last).filter(|&index| self.direction[index] != 0.0) {
            if point[index] != unclipped(index) {
                point[last + index % width] +=
                    model.means()[index / width] * (unclipped(index) - point[index]);
            }
        }
        if centred {
            task.centre(&mut point)?;
        }
        Ok(point)
    }

    /// The change from `self.from` to `to` by the linear model of the smooth part at `at`.
    fn linear_change(&self, session: &Session, to: &[f64], at: &Iterate) -> Result<f64> {
        let from = &self.from.coefficients;
        let [change] = session.task.sum(|index, strength| {
            [at.gradient[index] * (to[index] - from[index])
                + strength.l1 * (to[index].abs() - from[index].abs())]
        })?;
        Ok(change)
    }

    /// A better iterate, or none if this direction has none to offer.
    pub fn run(&self, session: &Session) -> Result<Option<Iterate>> {
        let objective = self.from.objective;
        let (mut length, mut too_long) = (1.0, f64::INFINITY);
        let mut best: Option<(f64, Iterate)> = None;
        for _ in 0..self.trials {
            let point = self.point(session, length)?;
            let predicted = self.linear_change(session, &point, self.from)?;
            if predicted == 0.0 {
                break;
            }
            let (mut shrink, mut accepted) =
                (if predicted.is_finite() { 0.25 } else { 1e-10 }, false);
            if predicted < 0.0 && predicted.is_finite() {
                let trial = session.evaluate(point, self.depth)?;
                let change = trial.objective - objective;
                let at_end = self.linear_change(session, &trial.coefficients, &trial)?;
                let noise = change.abs() <= NOISE * objective;
                accepted =
                    match noise {
                        true => at_end < -0.9 * predicted,
                        false => change <= SUFFICIENT * predicted,
                    } && best.as_ref().is_none_or(|(_, best)| trial.objective <= best.objective);
                if accepted {
                    // A shortened step that is still steep has stopped well before some row's
                    // loss sets in. The next direction needs to feel that row.
                    let flat = if length < 1.0 { 0.9 } else { self.extend_above };
                    if noise || at_end >= flat * predicted || is_complete(session.task, &trial) {
                        return Ok(Some(trial));
                    }
                    best = Some((length, trial));
                }
                // The minimum of the parabola through what is known, unless the step was wild.
                shrink = match change <= 1e3 * objective {
                    true => (0.5 * predicted / (predicted - change)).clamp(0.1, 0.5),
                    false => 1e-3,
                };
            }
            if !accepted {
                too_long = length;
            }
            length = match best {
                None => length * shrink,
                Some(_) if too_long.is_infinite() => 2.0 * length,
                Some((good, _)) if good < 1.0 && too_long > 1.1 * good => (good * too_long).sqrt(),
                Some(_) => break,
            };
        }
        Ok(best.map(|(_, iterate)| iterate))
    }
}
