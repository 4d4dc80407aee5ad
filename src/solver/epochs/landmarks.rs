//! The exact objective now and then in a long fit under L1.
//!
//! Such a fit creeps along nearly flat directions, and the sweeps' own gains are then mostly noise.
//! They can suggest an end that is far off, or a stall that is none.

/// Most fits end before this epoch, and so pay for no landmark.
const FIRST: u32 = 32;
/// From this epoch on, a fit that has slowed down goes to a batch method.
const WEARY: u32 = 1000;

/// Epochs with their objectives.
#[derive(Default)]
pub(super) struct Landmarks(Vec<(u32, f64)>);

impl Landmarks {
    pub fn is_due(&self, epoch: u32) -> bool {
        epoch >= self.0.last().map_or(FIRST, |(last, _)| (last + last / 4).max(FIRST))
    }

    pub fn record(&mut self, epoch: u32, objective: f64) {
        self.0.push((epoch, objective));
    }

    /// The lowest objective up to `epoch`.
    fn lowest(&self, epoch: u32) -> Option<f64> {
        self.0.iter().filter(|mark| mark.0 <= epoch).map(|mark| mark.1).reduce(f64::min)
    }

    /// What the last third of the fit has changed. Where the excess falls like `1 / t`, that is
    /// half of what remains.
    pub fn recent_change(&self) -> Option<f64> {
        let &(epoch, objective) = self.0.last()?;
        let (before, lowest) = (self.lowest(2 * epoch / 3)?, self.lowest(epoch)?);
        Some(before.max(objective) - lowest)
    }

    /// Whether the last half of the fit gained no more than `noise`, or a very long fit is slow.
    pub fn is_stalled(&self, noise: f64) -> bool {
        let Some(&(epoch, _)) = self.0.last() else { return false };
        let [Some(now), Some(half)] = [epoch, epoch / 2].map(|epoch| self.lowest(epoch)) else {
            return false;
        };
        let slow = |quarter: f64| half - now > 0.25 * (quarter - half);
        half - now <= noise || epoch >= WEARY && self.lowest(epoch / 4).is_some_and(slow)
    }
}
