//! The exact objective now and then in a long fit under L1.
//!
//! Such a fit creeps along nearly flat directions, and the sweeps' own gains are then mostly noise.
//! They can suggest an end that is far off, or a stall that is none.

use crate::Result;
use crate::penalty::Strength;
use crate::runtime::alloc;
use crate::solver::session::Iterate;
use crate::solver::task::Task;

/// Most fits end before this epoch, and so pay for no landmark.
const FIRST: u32 = 32;
/// The barrier method costs about as much as this many epochs.
const MOST: f64 = 4000.0;
/// Until this epoch, the objective may stand still while the steps are being calmed.
const SETTLED: u32 = 200;

struct Mark {
    epoch: u32,
    objective: f64,
}

#[derive(Default)]
pub(super) struct Landmarks {
    marks: Vec<Mark>,
    /// The coefficients at the last mark.
    coefficients: Vec<f32>,
    /// How far a unit of slope has moved a coefficient since then.
    travel: f64,
}

impl Landmarks {
    /// Counts an epoch in which a unit of slope moves a coefficient by `travel`.
    pub fn advance(&mut self, travel: f64) {
        self.travel += travel;
    }

    pub fn is_due(&self, epoch: u32) -> bool {
        epoch >= self.marks.last().map_or(0, |last| last.epoch + last.epoch / 4).max(FIRST)
    }

    pub fn record(&mut self, epoch: u32, iterate: &Iterate) -> Result<()> {
        self.marks.push(Mark { epoch, objective: iterate.objective });
        let coefficients = iterate.coefficients.iter().map(|&weight| weight as f32);
        self.coefficients = alloc::collect(coefficients, "the coefficients")?;
        self.travel = 0.0;
        Ok(())
    }

    /// What is left if the coefficients that drift towards zero get there, and hand their work to
    /// others. Their speed since the last mark tells the slope, free of noise.
    pub fn drift(&self, task: Task, iterate: &Iterate) -> Result<f64> {
        let [gain] = task.sum(|index, Strength { l1, l2 }| {
            let size = iterate.coefficients[index].abs();
            let slope = (f64::from(self.coefficients[index]).abs() - size) / self.travel;
            [if l1 > 0.0 && slope > 0.0 { slope * size.min(slope / l2) } else { 0.0 }]
        })?;
        Ok(gain)
    }

    fn lowest(&self, epoch: u32) -> Option<f64> {
        let marks = self.marks.iter().filter(|mark| mark.epoch <= epoch);
        marks.map(|mark| mark.objective).reduce(f64::min)
    }

    /// What the last third of the fit has changed, to reach `objective`. Where the excess falls
    /// like `1 / t`, that is half of what remains.
    pub fn recent_change(&self, epoch: u32, objective: f64) -> Option<f64> {
        let (before, lowest) = (self.lowest(2 * epoch / 3)?, self.lowest(epoch)?);
        Some(before.max(objective) - lowest.min(objective))
    }

    /// How far `objective` is above the lowest so far.
    pub fn rise(&self, objective: f64) -> f64 {
        self.lowest(u32::MAX).map_or(0.0, |lowest| objective - lowest)
    }

    /// Whether the fit has come to a standstill, or would need too many epochs to get within
    /// `allowance`, even if its changes shrank like `1 / t^3` from now on.
    pub fn is_stalled(&self, allowance: f64) -> bool {
        let Some(&Mark { epoch, objective }) = self.marks.last() else { return false };
        let lowest = self.lowest(epoch / 2).zip(self.lowest(epoch));
        let still = lowest.is_some_and(|(then, now)| then - now <= 0.05 * allowance);
        let change = self.recent_change(epoch, objective).unwrap_or(0.0);
        let hopeless = change.max(allowance) * (f64::from(epoch) / MOST).powi(3) >= allowance;
        epoch >= SETTLED && (still || hopeless)
    }
}
