//! Many problems under one penalty, such as each label against the rest.

use crate::Result;
use crate::kernels::lanes::LANES;
use crate::objective::{DataLoss, Depth, Objective, Problem};
use crate::penalty::Penalty;
use crate::runtime::{Runtime, alloc};
use crate::solver::{self, Fit, Report, Settings, abreast};

/// Fits the problems side by side, each from its start if `starts` has one.
pub fn fit_each(
    problems: &[Problem],
    penalty: &Penalty,
    settings: &Settings,
    starts: &[&[f64]],
    runtime: &Runtime,
) -> Result<Vec<Fit>> {
    let suits = |problem: &Problem| {
        let matrix = problem.matrix;
        matrix.is_same(problems[0].matrix)
            && matrix.columns() <= matrix.stored()
            && abreast::suits(problem, penalty, settings)
    };
    let mut proven = Vec::new();
    if starts.is_empty() && abreast::pays(problems.len(), runtime) && problems.iter().all(suits) {
        let cells: Vec<_> =
            problems.iter().map(|&problem| (problem, penalty.strength.l2)).collect();
        let share = runtime.shared_among(cells.len().div_ceil(LANES));
        let groups =
            runtime.map(abreast::groups(&cells), |cells| abreast::fit(cells, settings, &share))?;
        proven.extend(groups.into_iter().flatten());
    }
    proven.resize(problems.len(), None);
    let share = runtime.shared_among(problems.len());
    runtime.map(problems.iter().zip(proven).enumerate(), |(index, (problem, proven))| {
        let Some((coefficients, report)) = proven else {
            return solver::fit(
                problem,
                penalty,
                settings,
                starts.get(index).copied(),
                None,
                &share,
            );
        };
        let diagonal =
            DataLoss::new(*problem, &share)?.evaluate(&coefficients, Depth::Diagonal)?.diagonal;
        let curvature =
            alloc::collect(diagonal.iter().map(|&value| value as f32), "the curvature")?;
        Ok(Fit {
            coefficients,
            curvature,
            used: None,
            report: Report { history: vec![report.last], ..report },
        })
    })
}
