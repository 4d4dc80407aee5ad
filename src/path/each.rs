//! Many problems under one penalty, such as each label against the rest.

use crate::Result;
use crate::objective::{DataLoss, Depth, Objective, Problem};
use crate::penalty::Penalty;
use crate::runtime::Runtime;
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
    let pays = |first: &Problem| abreast::pays(first.matrix, problems.len(), runtime);
    if starts.is_empty() && problems.first().is_some_and(pays) && problems.iter().all(suits) {
        let cells: Vec<_> =
            problems.iter().map(|&problem| (problem, penalty.strength.l2)).collect();
        proven =
            abreast::fit(&cells, settings, runtime, |index, (coefficients, report), share| {
                let loss = DataLoss::new(problems[index], share)?;
                let diagonal = loss.evaluate(&coefficients, Depth::Diagonal)?.diagonal;
                Fit::new(coefficients, &diagonal, Report { history: vec![report.last], ..report })
            })?;
    }
    proven.resize_with(problems.len(), || None);
    let share = runtime.shared_among(problems.len());
    runtime.map(problems.iter().zip(proven).enumerate(), |(index, (problem, proven))| {
        let start = starts.get(index).copied();
        proven.map_or_else(|| solver::fit(problem, penalty, settings, start, None, &share), Ok)
    })
}
