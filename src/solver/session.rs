//! The bookkeeping that all methods share during one fit.

use std::cell::Cell;
use std::time::Instant;

use super::stop::Evidence;
use super::task::Task;
use super::{Callback, Measurement, Progress, Report, Settings, StopReason};
use crate::Result;
use crate::error::ensure;
use crate::objective::{Depth, Objective};
use crate::penalty::{Penalty, Strength};
use crate::runtime::Runtime;

/// A point and what is known there.
pub(super) struct Iterate {
    pub coefficients: Vec<f64>,
    pub loss: f64,
    pub objective: f64,
    /// Of the loss and the L2 penalty.
    pub gradient: Vec<f64>,
    /// Of the loss alone; empty below [`Depth::Diagonal`].
    pub diagonal: Vec<f64>,
    /// Empty below [`Depth::Coupling`].
    pub coupling: Vec<f64>,
}

/// Where a method ended. The iterate has its diagonal.
pub(super) type Outcome = (Iterate, StopReason);

pub(super) struct Session<'a, 'c> {
    pub task: Task<'a>,
    pub settings: &'a Settings,
    /// The tolerance to aim for: that of the settings, unless digits are nearly free.
    pub tol: f64,
    pub report: Report,
    pub evidence: Evidence,
    passes: Cell<usize>,
    began: Instant,
    callback: Option<Callback<'c>>,
    called_off: bool,
}

impl Iterate {
    #[inline(always)]
    pub fn subgradient(&self, index: usize, strength: Strength) -> f64 {
        strength.subgradient(self.coefficients[index], self.gradient[index])
    }

    pub fn depth(&self) -> Depth {
        match (self.diagonal.is_empty(), self.coupling.is_empty()) {
            (true, _) => Depth::Gradient,
            (_, true) => Depth::Diagonal,
            _ => Depth::Coupling,
        }
    }
}

impl<'a, 'c> Session<'a, 'c> {
    pub fn new(
        objective: &'a dyn Objective,
        penalty: &'a Penalty,
        settings: &'a Settings,
        callback: Option<Callback<'c>>,
        runtime: &'a Runtime,
        began: Instant,
    ) -> Result<Self> {
        let outline = objective.outline();
        ensure!(outline.rows > 0, "every sample weight is zero, so there is nothing to fit");
        ensure!(settings.tol >= 0.0, "tol must not be negative, but is {}", settings.tol);
        Ok(Self {
            task: Task { objective, outline, penalty, runtime, levels: true },
            settings,
            tol: settings.tol,
            report: Report {
                threads: runtime.threads_for(outline.work() as usize),
                ..Report::default()
            },
            evidence: Evidence::default(),
            passes: Cell::new(0),
            began,
            callback,
            called_off: false,
        })
    }

    /// A session for a problem that is solved on the way to this one.
    pub fn nested<'n>(
        &self,
        objective: &'n dyn Objective,
        penalty: &'n Penalty,
        settings: &'n Settings,
    ) -> Result<Session<'n, 'n>>
    where
        'a: 'n,
    {
        Session::new(objective, penalty, settings, None, self.task.runtime, self.began)
    }

    /// Counts a nested session's passes.
    pub fn absorb(&self, nested: &Session) {
        self.passes.set(self.passes() + nested.passes());
    }

    pub fn passes(&self) -> usize {
        self.passes.get()
    }

    /// Notes that a method runs.
    pub fn name_method(&mut self, method: &'static str) {
        if !self.report.methods.contains(&method) {
            self.report.methods.push(method);
        }
    }

    pub fn count_pass(&self) {
        self.passes.set(self.passes.get() + 1);
    }

    pub fn evaluate(&self, coefficients: Vec<f64>, depth: Depth) -> Result<Iterate> {
        self.count_pass();
        let mut at = self.task.objective.evaluate(&coefficients, depth)?;
        let penalty = self.task.update(&mut at.gradient, |index, strength, slope| {
            *slope += strength.l2 * coefficients[index];
            strength.value(coefficients[index])
        })?;
        Ok(Iterate {
            coefficients,
            loss: at.loss,
            objective: at.loss + penalty,
            gradient: at.gradient,
            diagonal: at.diagonal,
            coupling: at.coupling,
        })
    }

    /// The same point, evaluated again if it lacks `depth`.
    pub fn deepen(&self, iterate: Iterate, depth: Depth) -> Result<Iterate> {
        if iterate.depth() >= depth {
            Ok(iterate)
        } else {
            self.evaluate(iterate.coefficients, depth)
        }
    }

    /// `excess` is how far `objective` may be above its minimum.
    pub fn measure(&self, objective: f64, excess: f64) -> Measurement {
        // The objective is never negative, so no more than all of it is excess.
        let gap =
            if excess > 0.0 || excess.is_nan() { (excess / objective).abs().min(1.0) } else { 0.0 };
        Measurement {
            seconds: self.began.elapsed().as_secs_f64(),
            passes: self.passes.get(),
            objective,
            gap,
        }
    }

    /// Counts an iteration that ended near `objective`, and tells the callback.
    pub fn count_iteration(
        &mut self,
        objective: f64,
        excess: f64,
        coefficients: &dyn Fn() -> Result<Vec<f64>>,
    ) -> Result<()> {
        let now = self.measure(objective, excess);
        self.report.iterations += 1;
        self.report.history.push(now);
        if let Some(callback) = &mut self.callback {
            self.called_off =
                callback(&Progress { iterations: self.report.iterations, now, coefficients })?;
        }
        self.task.runtime.check()
    }

    /// Why no further iteration may start, if so.
    pub fn limit(&self) -> Option<StopReason> {
        if self.called_off {
            Some(StopReason::Callback)
        } else {
            self.settings
                .max_iter
                .filter(|&most| self.report.iterations >= most)
                .map(|_| StopReason::MaxIter)
        }
    }
}
