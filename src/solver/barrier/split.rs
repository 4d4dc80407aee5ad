//! Each coefficient under L1 as the difference of two positive parts.
//!
//! The penalty is `l1` times their sum, and the barrier `-mu` times the sum of their logarithms.
//! Each part has a dual slack, and the two slacks add up to `2 * l1`. On the central path every
//! part times its slack is `mu`.

use crate::Result;
use crate::runtime::alloc;
use crate::solver::task::Task;

/// The share of the way to a bound that a step may go.
const REACH: f64 = 0.995;

#[derive(Clone, Copy)]
struct Split {
    /// The positive part, then the negative.
    parts: [f64; 2],
    slacks: [f64; 2],
}

impl Split {
    /// The point of the central path that has this coefficient.
    fn new(weight: f64, l1: f64, mu: f64) -> Self {
        let pull = l1 * weight.abs();
        let lesser = (mu + mu * mu / (mu.hypot(pull) + pull)) / (2.0 * l1);
        let parts = [lesser + weight.max(0.0), lesser + (-weight).max(0.0)];
        Self { parts, slacks: parts.map(|part| mu / part) }
    }

    fn l1(self) -> f64 {
        (self.slacks[0] + self.slacks[1]) / 2.0
    }

    fn stiffness(self) -> f64 {
        (self.parts[0] / self.slacks[0] + self.parts[1] / self.slacks[1]).recip()
    }

    /// How far each part is from `mu` over its slack.
    fn lags(self, mu: f64) -> [f64; 2] {
        [0, 1].map(|side| mu / self.slacks[side] - self.parts[side])
    }

    /// The changes of the parts and of the slacks that go with a `step` of the coefficient.
    fn changes(self, step: f64, mu: f64) -> ([f64; 2], [f64; 2]) {
        let lags = self.lags(mu);
        let rise = (step - lags[0] + lags[1]) * self.stiffness();
        let slacks = [-rise, rise];
        ([0, 1].map(|at| lags[at] - self.parts[at] * slacks[at] / self.slacks[at]), slacks)
    }
}

/// One for each coefficient, and none for those without L1.
pub(super) struct Splits(Vec<Option<Split>>);

impl Splits {
    pub fn new(task: Task, weights: &[f64], mu: f64) -> Result<Self> {
        let splits = weights.iter().enumerate().map(|(index, &weight)| {
            let l1 = task.strength(index / task.outline.width()).l1;
            (l1 > 0.0).then(|| Split::new(weight, l1, mu))
        });
        alloc::collect(splits, "the barrier").map(Self)
    }

    /// The mean of part times slack.
    pub fn complementarity(&self) -> f64 {
        let (mut count, mut total) = (0.0, 0.0);
        for Split { parts, slacks } in self.0.iter().flatten() {
            (count, total) = (count + 2.0, total + parts[0] * slacks[0] + parts[1] * slacks[1]);
        }
        total / f64::max(count, 1.0)
    }

    /// What the barrier adds to the Hessian's diagonal.
    pub fn stiffness(&self, index: usize) -> f64 {
        self.0[index].map_or(0.0, Split::stiffness)
    }

    /// The slope of the L1 penalty that the slacks stand for.
    pub fn dual(&self, index: usize) -> f64 {
        self.0[index].map_or(0.0, |split| (split.slacks[1] - split.slacks[0]) / 2.0)
    }

    /// What the penalty and the barrier add to the gradient in Newton's system.
    pub fn slope(&self, index: usize, mu: f64) -> f64 {
        self.0[index].map_or(0.0, |split| {
            let lags = split.lags(mu);
            self.dual(index) - (lags[0] - lags[1]) * split.stiffness()
        })
    }

    /// Whether a coefficient is heading for zero, where the barrier's hold on it grows without end.
    /// Zeroing it then costs some ten times `mu` at most.
    pub fn vanishes(&self, index: usize, curvature: f64) -> bool {
        self.0[index].is_some_and(|split| 30.0 * split.stiffness() > curvature)
    }

    /// The shares of a step that keep all parts positive, and all slacks.
    pub fn room(&self, steps: &[f64], mu: f64) -> (f64, f64) {
        let (mut primal, mut dual) = (REACH, REACH);
        for (split, &step) in self.0.iter().zip(steps) {
            let Some(split) = split else { continue };
            let (parts, slacks) = split.changes(step, mu);
            for side in 0..2 {
                primal = primal.max(-parts[side] / split.parts[side]);
                dual = dual.max(-slacks[side] / split.slacks[side]);
            }
        }
        (REACH / primal, REACH / dual)
    }

    /// How a share `length` of a coefficient's `step` changes its penalty and barrier.
    pub fn change(&self, index: usize, step: f64, mu: f64, length: f64) -> f64 {
        self.0[index].map_or(0.0, |split| {
            let changes = split.changes(step, mu).0.map(|change| length * change);
            let [a, b] = [0, 1].map(|side| changes[side] / split.parts[side]);
            split.l1() * (changes[0] + changes[1]) - mu * (a + b + a * b).ln_1p()
        })
    }

    pub fn advance(&mut self, steps: &[f64], mu: f64, primal: f64, dual: f64) {
        for (split, &step) in self.0.iter_mut().zip(steps) {
            let Some(split) = split else { continue };
            let (parts, slacks) = split.changes(step, mu);
            for side in 0..2 {
                split.parts[side] += primal * parts[side];
                split.slacks[side] += dual * slacks[side];
            }
        }
    }
}
