//! The objective against a plain loop and finite differences, and the solvers against the
//! conditions for a minimum.

mod sample;

use fastlogit::matrix::{Entries, Indices, Matrix, Outlier, Values};
use fastlogit::objective::{DataLoss, Depth, Evaluation, HessianPart, Objective, Outline, Problem};
use fastlogit::penalty::{Penalty, Strength};
use fastlogit::runtime::Runtime;
use fastlogit::solver::{self, Settings, Solver, StopReason};
use sample::{Sample, noise};

/// Rows, columns and classes on either side of the vector widths and the block of rows.
const SHAPES: [(usize, usize, usize); 7] =
    [(2, 1, 2), (7, 3, 2), (257, 17, 2), (5, 1, 3), (255, 9, 5), (513, 7, 9), (67, 5, 17)];

/// Runs `check` on each shape, sparse and dense, with and without weights and offsets.
fn for_each_loss(shapes: &[(usize, usize, usize)], check: impl Fn(&DataLoss, &[f64], &str)) {
    let runtime = Runtime::new(Some(3));
    for &(rows, columns, classes) in shapes {
        for (longest, plain) in [(None, true), (None, false), (Some(19), true), (Some(4), false)] {
            let sample = Sample::new(rows, columns, classes, longest);
            let matrix = Matrix::new(sample.view(), &runtime).unwrap();
            let mut problem = Problem::new(&matrix, &sample.labels, sample.classes);
            let weights: Vec<f64> = noise(rows, 2).iter().map(|value| value.exp()).collect();
            let offsets = noise(rows * problem.width(), 3);
            if !plain {
                problem.weights = Some(&weights);
                problem.offsets = Some(&offsets);
            }
            let loss = DataLoss::new(problem, &runtime).unwrap();
            let case = format!("{rows} x {columns}, {classes} classes, {longest:?}, plain {plain}");
            check(&loss, &noise(loss.outline().size(), 4), &case);
        }
    }
}

/// The loss by its definition, with none of the crate's arithmetic.
fn plain_loss(problem: &Problem, point: &[f64]) -> f64 {
    let (view, width) = (problem.matrix.view(), problem.width());
    let Values::F64(values) = view.values else { panic!("samples are f64") };
    let row_loss = |row: usize| {
        let entries: Vec<(usize, f64)> = match view.entries {
            Entries::Sparse { starts: Indices::U32(starts), columns: Indices::U32(columns) } => {
                let range = starts[row] as usize..starts[row + 1] as usize;
                range.map(|at| (columns[at] as usize, values[at])).collect()
            }
            _ => values[row * view.columns..][..view.columns].iter().copied().enumerate().collect(),
        };
        let mut scores = if width == 1 { vec![0.0] } else { Vec::new() };
        scores.extend((0..width).map(|class| {
            entries.iter().map(|(column, x)| x * point[column * width + class]).sum::<f64>()
                + point[view.columns * width + class]
                + problem.offsets.map_or(0.0, |offsets| offsets[row * width + class])
        }));
        let total: f64 = scores.iter().map(|score| score.exp()).sum();
        problem.weights.map_or(1.0, |weights| weights[row])
            * (total.ln() - scores[problem.labels[row] as usize])
    };
    (0..view.rows).map(row_loss).sum()
}

fn axis(size: usize, position: usize) -> Vec<f64> {
    (0..size).map(|other| f64::from(other == position)).collect()
}

/// The central difference of `function` along `direction`.
fn slope(function: impl Fn(&[f64]) -> Vec<f64>, point: &[f64], direction: &[f64]) -> Vec<f64> {
    const STEP: f64 = 1e-4;
    let at = |step: f64| {
        function(&point.iter().zip(direction).map(|(x, d)| x + step * d).collect::<Vec<_>>())
    };
    at(STEP).iter().zip(at(-STEP)).map(|(ahead, behind)| (ahead - behind) / (2.0 * STEP)).collect()
}

fn plain_gradient(problem: &Problem, point: &[f64]) -> Vec<f64> {
    let value = |point: &[f64]| vec![plain_loss(problem, point)];
    (0..point.len()).flat_map(|at| slope(value, point, &axis(point.len(), at))).collect()
}

fn gradient_slope(loss: &DataLoss, point: &[f64], direction: &[f64]) -> Vec<f64> {
    slope(|point| loss.evaluate(point, Depth::Gradient).unwrap().gradient, point, direction)
}

fn hessian_by_differences(loss: &DataLoss, point: &[f64]) -> Vec<Vec<f64>> {
    (0..point.len()).map(|at| gradient_slope(loss, point, &axis(point.len(), at))).collect()
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, case: &str) {
    assert_eq!(actual.len(), expected.len(), "{case}");
    let scale = expected.iter().fold(1.0, |largest, value| value.abs().max(largest));
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let error = (actual - expected).abs();
        assert!(error <= tolerance * scale, "{case}: {actual} is not {expected} at {at}");
    }
}

#[test]
fn loss_and_gradient_match_a_plain_loop_at_every_depth() {
    for_each_loss(&SHAPES, |loss, point, case| {
        let problem = loss.problem().unwrap();
        let (value, gradient) = (plain_loss(problem, point), plain_gradient(problem, point));
        for depth in [Depth::Gradient, Depth::Diagonal, Depth::Coupling] {
            let evaluation = loss.evaluate(point, depth).unwrap();
            assert_close(&[evaluation.loss], &[value], 1e-12, case);
            assert_close(&evaluation.gradient, &gradient, 1e-6, case);
        }
    });
}

#[test]
fn passes_split_among_threads_match_a_plain_loop() {
    for_each_loss(&[(60_001, 33, 2), (30_011, 13, 5)], |loss, point, case| {
        let (problem, direction) = (loss.problem().unwrap(), noise(point.len(), 5));
        let evaluation = loss.evaluate(point, Depth::Gradient).unwrap();
        let along = evaluation.gradient.iter().zip(&direction).map(|(g, d)| g * d).sum();
        let expected = slope(|point| vec![plain_loss(problem, point)], point, &direction);
        assert_close(&[evaluation.loss], &[plain_loss(problem, point)], 1e-11, case);
        assert_close(&[along], &expected, 1e-6, case);
    });
}

#[test]
fn hessian_product_is_the_slope_of_the_gradient() {
    for_each_loss(&SHAPES, |loss, point, case| {
        let direction = noise(point.len(), 5);
        let product = loss.product(point, &direction).unwrap();
        assert_close(&product, &gradient_slope(loss, point, &direction), 1e-6, case);
    });
}

#[test]
fn hessian_diagonal_and_coupling_match_finite_differences() {
    for_each_loss(&SHAPES, |loss, point, case| {
        let (hessian, width) = (hessian_by_differences(loss, point), loss.outline().width());
        let intercept_of = |at: usize| point.len() - width + at % width;
        let (diagonal, coupling): (Vec<f64>, Vec<f64>) =
            hessian.iter().enumerate().map(|(at, row)| (row[at], row[intercept_of(at)])).unzip();
        let deepest = loss.evaluate(point, Depth::Coupling).unwrap();
        assert_close(&deepest.diagonal, &diagonal, 1e-6, case);
        assert_close(&deepest.coupling, &coupling, 1e-6, case);
        assert_close(
            &loss.evaluate(point, Depth::Diagonal).unwrap().diagonal,
            &diagonal,
            1e-6,
            case,
        );
    });
}

#[test]
fn hessian_blocks_match_finite_differences() {
    for_each_loss(&SHAPES, |loss, point, case| {
        let hessian = hessian_by_differences(loss, point);
        let (columns, width) = (loss.outline().columns, loss.outline().width());
        for stride in [1, 3] {
            let chosen = (0..columns).step_by(stride);
            let part = HessianPart::exact(chosen.clone().map(|column| column as u32).collect());
            let kept: Vec<usize> =
                chosen.chain([columns]).flat_map(|j| j * width..(j + 1) * width).collect();
            let expected: Vec<f64> = kept
                .iter()
                .flat_map(|&i| kept.iter().map(move |&j| (i, j)))
                .map(|(i, j)| hessian[i][j])
                .collect();
            assert_close(&loss.hessian(point, &part).unwrap(), &expected, 1e-6, case);
        }
    });
}

/// Runs `check` on fits under L2, L1 and both.
fn for_each_fit(settings: Settings, check: impl Fn(&DataLoss, &Penalty, &solver::Fit, &str)) {
    for_each_loss(&[(257, 17, 2), (301, 7, 5)], |loss, _, case| {
        for (l1, l2) in [(0.0, 1.0), (1.0, 0.0), (0.5, 0.5)] {
            let penalty = Penalty { strength: Strength { l1, l2 }, ..Penalty::default() };
            let (problem, runtime) = (loss.problem().unwrap(), Runtime::new(Some(2)));
            let fit = solver::fit(problem, &penalty, &settings, None, None, &runtime).unwrap();
            check(loss, &penalty, &fit, &format!("{:?}, {case}, l1 {l1}", settings.solver));
        }
    });
}

fn plain_objective(problem: &Problem, penalty: &Penalty, point: &[f64]) -> f64 {
    let (Strength { l1, l2 }, weights) =
        (penalty.strength, &point[..point.len() - problem.width()]);
    plain_loss(problem, point)
        + weights.iter().map(|w| l1 * w.abs() + l2 / 2.0 * w * w).sum::<f64>()
}

#[test]
fn solvers_reach_the_optimality_conditions() {
    use Solver::{Auto, Lbfgs, Newton, NewtonCg, NewtonCholesky, Saga};
    for solver in [Auto, Lbfgs, Saga, Newton, NewtonCg, NewtonCholesky] {
        let settings = Settings { solver, tol: 1e-10, ..Settings::default() };
        for_each_fit(settings, |loss, penalty, fit, case| {
            let (problem, point) = (loss.problem().unwrap(), &fit.coefficients);
            assert_eq!(fit.report.stop_reason, StopReason::Converged, "{case}");
            let objective = plain_objective(problem, penalty, point);
            assert_close(&[fit.report.last.objective], &[objective], 1e-10, case);
            for (at, (slope, w)) in plain_gradient(problem, point).iter().zip(point).enumerate() {
                let is_intercept = at >= point.len() - problem.width();
                let Strength { l1, l2 } =
                    if is_intercept { penalty.intercept } else { penalty.strength };
                let violation = match w {
                    0.0 => slope.abs() - l1,
                    _ => (slope + l2 * w + l1 * w.signum()).abs(),
                };
                // An objective within 1e-10 of about 300, at a curvature of about 100, allows this.
                assert!(violation < 3e-3, "{case}: coefficient {at} is off by {violation}");
            }
        });
    }
}

#[test]
fn sgd_comes_near_the_minimum_and_claims_no_more() {
    let settings = Settings { solver: Solver::Sgd, ..Settings::default() };
    for_each_fit(settings, |loss, penalty, fit, case| {
        let (problem, runtime) = (loss.problem().unwrap(), Runtime::new(Some(1)));
        let tight = Settings { tol: 1e-10, ..Settings::default() };
        let best = solver::fit(problem, penalty, &tight, None, None, &runtime).unwrap();
        let excess = plain_objective(problem, penalty, &fit.coefficients)
            / plain_objective(problem, penalty, &best.coefficients)
            - 1.0;
        let converged = fit.report.stop_reason == StopReason::Converged;
        assert!(excess < if converged { settings.tol } else { 0.02 }, "{case}: {excess} above");
    });
}

/// A loss that shows its sums and not its rows, as one on a cluster does.
struct Remote<'a>(DataLoss<'a>);

impl Objective for Remote<'_> {
    fn outline(&self) -> &Outline {
        self.0.outline()
    }

    fn evaluate(&self, point: &[f64], depth: Depth) -> fastlogit::Result<Evaluation> {
        self.0.evaluate(point, depth)
    }

    fn product(&self, point: &[f64], direction: &[f64]) -> fastlogit::Result<Vec<f64>> {
        self.0.product(point, direction)
    }

    fn hessian(&self, point: &[f64], part: &HessianPart) -> fastlogit::Result<Vec<f64>> {
        self.0.hessian(point, part)
    }

    fn outliers(&self) -> fastlogit::Result<Vec<Outlier>> {
        self.0.outliers()
    }
}

#[test]
fn the_barrier_reaches_the_same_minimum_without_the_rows() {
    let (sample, runtime) = (Sample::new(2200, 3000, 2, Some(10)), Runtime::new(Some(1)));
    let matrix = Matrix::new(sample.view(), &runtime).unwrap();
    let problem = Problem::new(&matrix, &sample.labels, 2);
    let (penalty, settings) = (Penalty::new(1e-5, 0.0), Settings::default());
    let remote = Remote(DataLoss::new(problem, &runtime).unwrap());
    let fit = solver::minimize(&remote, &penalty, &settings, None, None, &runtime).unwrap();
    assert_eq!(fit.report.stop_reason, StopReason::Converged);
    assert_eq!(fit.report.methods.last(), Some(&"barrier"));
    let tight = Settings { tol: 1e-7, ..settings };
    let best = solver::fit(&problem, &penalty, &tight, None, None, &runtime).unwrap();
    let [reached, least] =
        [fit, best].map(|fit| plain_objective(&problem, &penalty, &fit.coefficients));
    assert!(reached <= least * (1.0 + settings.tol), "{reached} against {least}");
}
