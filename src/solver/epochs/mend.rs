//! A step for the few coefficients that are left behind when the objective is already close.
//!
//! They are mostly rare words, which barely interact and which shared step sizes move slowly, so
//! one Newton step on each saves many epochs.

use crate::Result;
use crate::objective::Depth;
use crate::solver::line_search::Search;
use crate::solver::session::{Iterate, Session};
use crate::solver::stop::is_behind;

/// A better iterate, if there is one.
pub(super) fn step(session: &Session, iterate: &Iterate) -> Result<Option<Iterate>> {
    // Those that only just pass are taken along.
    let limit = session.coefficient_limit() / 4.0;
    let direction = session.task.vector(|index, strength| {
        let curvature = iterate.diagonal[index] + strength.l2;
        if is_behind(iterate, index, strength, limit) && curvature > 0.0 {
            strength.newton_step(
                iterate.coefficients[index],
                iterate.gradient[index],
                curvature.recip(),
            )
        } else {
            0.0
        }
    })?;
    Search {
        from: iterate,
        direction: &direction,
        orthant: None,
        extend_above: 1.0,
        depth: Depth::Diagonal,
        trials: 1,
    }
    .run(session)
}
