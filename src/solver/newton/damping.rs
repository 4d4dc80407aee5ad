//! Levenberg and Marquardt's damping. Under L1 the Hessian is often singular on the free
//! coefficients, so steps are held back by how badly the last ones were predicted.

use crate::solver::task::Task;

/// Shares of the Hessian's diagonal that are added to it.
#[derive(Clone, Copy, Default)]
pub(super) struct Damping {
    pub conjugate: f64,
    /// For a dense Hessian, which cannot judge the fit unless this is 0.
    pub direct: f64,
}

impl Damping {
    pub fn new(task: Task) -> Self {
        Self { conjugate: if task.penalty.has_l1() { 0.1 } else { 0.0 }, direct: 0.0 }
    }

    /// After a step that delivered this share of its promise. `far` tells that it was a direct one
    /// with a gain above the tolerance.
    pub fn learn(&mut self, delivered: f64, far: bool) {
        if !(0.3..0.7).contains(&delivered) {
            let change = if delivered < 0.5 { 4.0 } else { 0.25 };
            self.conjugate = (self.conjugate * change).clamp(1e-8, 1e2);
        }
        self.direct = match delivered {
            _ if !far => 0.0,
            ..0.1 => (10.0 * self.direct).clamp(1e-3, 1.0),
            0.5.. if self.direct < 1e-7 => 0.0,
            0.5.. => self.direct / 10.0,
            _ => self.direct,
        };
    }
}
