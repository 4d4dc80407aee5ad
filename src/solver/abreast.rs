//! Many binary L2 fits of one sparse matrix at once, by dual coordinate ascent in SIMD lanes.
//!
//! A fit of such a matrix spends its time waiting for coefficients, and the cache line that
//! brings one has room for sixteen. So the cells of a grid, across folds and strengths, share each
//! pass. The free intercept is damped towards a centre that follows it after every epoch.
//!
//! A fit is returned only once a duality gap proves that it meets the stopping rule. One that is
//! too slow for that is left to the ordinary solvers.

use std::time::Instant;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::stop::coefficient_limit;
use super::{GapKind, Measurement, Report, Settings, Solver, StopReason};
use crate::Result;
use crate::kernels::lanes::{self, Duals, Header, LANES, Line, Tally};
use crate::kernels::{Rows, with_rows};
use crate::matrix::Matrix;
use crate::objective::Problem;
use crate::penalty::Penalty;
use crate::runtime::{Runtime, alloc, even_ranges};

const PURPOSE: &str = "fitting a grid side by side";
/// With fewer columns, Newton's method is as quick and gives more digits.
const LEAST_COLUMNS: usize = 2048;
/// The passes of an ordinary fit, and the fewest in which this method's stricter proof succeeds.
const USUAL_PASSES: usize = 12;
/// Stored values between two looks at the interrupt, and between sums in single precision.
const CHUNK: usize = 1 << 18;

/// Whether this method takes such a fit, and single precision has room for it.
pub(crate) fn suits(problem: &Problem, penalty: &Penalty, settings: &Settings) -> bool {
    let (matrix, ordinary) = (problem.matrix, |value: f64| (1e-10..1e10).contains(&value));
    let plain = !penalty.has_l1() && penalty.factors.is_none() && penalty.intercept.is_zero();
    let binary = problem.width() == 1 && problem.offsets.is_none();
    let wide = matrix.is_sparse() && matrix.columns() >= LEAST_COLUMNS;
    let open = settings.solver == Solver::Auto && settings.tol >= 1e-7;
    plain && binary && wide && open && ordinary(penalty.strength.l2) && ordinary(matrix.largest())
}

/// The epochs after which ordinary fits of a group would have been quicker, on several `threads`.
fn affordable_epochs(matrix: &Matrix, fits: usize, threads: usize) -> usize {
    // What a pass for sixteen was measured to cost, in passes for one. Short rows pay for their
    // dual variables too, once those outgrow the cache.
    let short = if matrix.rows() > 1 << 18 { 64.0 / matrix.row_length() as f64 } else { 0.0 };
    ((fits.min(LANES) * USUAL_PASSES) as f64 / (3.5 + short) / threads.min(4) as f64) as usize
}

/// The threads that each group of so many fits gets.
fn share(fits: usize, runtime: &Runtime) -> Runtime {
    runtime.shared_among(fits.div_ceil(LANES))
}

/// Whether so many fits are worth trying in groups.
pub(crate) fn pays(matrix: &Matrix, fits: usize, runtime: &Runtime) -> bool {
    affordable_epochs(matrix, fits, share(fits, runtime).threads()) >= USUAL_PASSES
}

/// Fits problems that [`suits`] takes, each with its L2 strength, in as few groups as will do.
/// Each proven fit goes through `finish` with its index, as soon as its group is done.
pub(crate) fn fit<T: Send>(
    cells: &[(Problem, f64)],
    settings: &Settings,
    runtime: &Runtime,
    finish: impl Fn(usize, Proven, &Runtime) -> Result<T> + Sync,
) -> Result<Vec<Option<T>>> {
    let share = share(cells.len(), runtime);
    let groups = runtime.map(even_ranges(cells.len(), cells.len().div_ceil(LANES)), |group| {
        let fits = group.clone().zip(fit_group(&cells[group], settings, &share)?);
        fits.map(|(index, fit)| fit.map(|fit| finish(index, fit, &share)).transpose())
            .collect::<Result<Vec<_>>>()
    })?;
    Ok(groups.into_iter().flatten().collect())
}

/// Coefficients that meet the stopping rule, and their report.
type Proven = (Vec<f64>, Report);

/// Zeroed lines that start on a cache line.
struct Lines(Vec<f32>);

impl Lines {
    fn new(count: usize) -> Result<Self> {
        Ok(Self(alloc::zeros((count + 1) * LANES, PURPOSE)?))
    }

    fn get(&mut self) -> &mut [Line] {
        let (skip, len) = (self.0.as_ptr().align_offset(64).min(LANES), self.0.len() - LANES);
        self.0[skip..][..len].as_chunks_mut().0
    }
}

/// One model's way to the stopping rule.
struct Lane {
    l2: f64,
    has_intercept: bool,
    /// The rule's bound on a coefficient's squared gradient over its curvature.
    limit: f64,
    /// The running distance over what the rule allows, after each epoch.
    shortfalls: Vec<f64>,
    /// The shortfall at which an exact check is worth its pass. The running one lags behind.
    trigger: f64,
    fit: Option<Proven>,
}

impl Lane {
    fn is_ready(&self) -> bool {
        self.fit.is_none() && self.shortfalls.last().is_some_and(|&last| last <= self.trigger)
    }

    /// Whether more epochs are needed, and at the present rate would be enough.
    fn is_under_way(&self, most_epochs: usize) -> bool {
        let (epochs, left) = (self.shortfalls.len(), most_epochs - self.shortfalls.len());
        let promising = epochs < 6 || {
            let span = epochs / 2;
            let (now, before) = (self.shortfalls[epochs - 1], self.shortfalls[epochs - 1 - span]);
            now * (now / before).powf(left as f64 / span as f64) <= self.trigger
        };
        self.fit.is_none() && !self.is_ready() && left > 0 && promising
    }
}

struct Group<'a> {
    matrix: &'a Matrix<'a>,
    settings: &'a Settings,
    runtime: &'a Runtime,
    lanes: Vec<Lane>,
    header: Header,
    table: &'a mut [Line],
    duals: &'a mut [Duals],
    /// The rows that have weight in any lane.
    rows: Vec<u32>,
    passes: usize,
    began: Instant,
}

/// Fits up to [`LANES`] problems.
fn fit_group(
    cells: &[(Problem, f64)],
    settings: &Settings,
    runtime: &Runtime,
) -> Result<Vec<Option<Proven>>> {
    let matrix = cells[0].0.matrix;
    let (mut table, mut duals) = (Lines::new(matrix.columns())?, Lines::new(2 * matrix.rows())?);
    let mut group = Group {
        matrix,
        settings,
        runtime,
        lanes: Vec::new(),
        header: Header::default(),
        table: table.get(),
        duals: duals.get().as_chunks_mut().0,
        rows: Vec::new(),
        passes: 0,
        began: Instant::now(),
    };
    let norm = mean_squared_norm(matrix);
    cells.iter().try_for_each(|(problem, l2)| group.add(problem, *l2, norm))?;
    let weighty = |&row: &u32| group.duals[row as usize][0] != [0.0; LANES];
    group.rows = alloc::collect((0..matrix.rows() as u32).filter(weighty), PURPOSE)?;
    group.run()?;
    Ok(group.lanes.into_iter().map(|lane| lane.fit).collect())
}

fn mean_squared_norm(matrix: &Matrix) -> f64 {
    let sample = (0..matrix.rows() as u32).step_by(matrix.rows() / 256 + 1);
    let sum: f64 = with_rows!(&matrix.view(), rows => {
        sample.clone().flat_map(|row| rows.entries(row)).map(|(_, x)| f64::from(x).powi(2)).sum()
    });
    sum / sample.len() as f64
}

impl Group<'_> {
    fn add(&mut self, problem: &Problem, l2: f64, norm: f64) -> Result<()> {
        let (at, outline) = (self.lanes.len(), problem.outline(self.runtime)?);
        // Weights of mean 1 keep single precision in range, and leave the minimum where it is.
        let scale = outline.mean_weight();
        for row in (0..problem.count()).map(|position| problem.row(position)) {
            let sign = 2.0 * f64::from(problem.label(row)) - 1.0;
            self.duals[row as usize][0][at] += (sign * problem.weight(row) / scale) as f32;
        }
        let [negatives, positives] = [0, 1].map(|class| outline.class_weights[class] / scale);
        self.header.c[at] = (scale / l2) as f32;
        if problem.intercept {
            // The centre converges once this step outweighs the intercept's variance, which comes
            // from the counts under a strong penalty and from the columns under a weak one.
            let step = 50.0 * (1.0 / negatives + 1.0 / positives) + 0.05 * norm * scale / l2;
            self.header.intercept_step[at] = step as f32;
            self.header.intercept[at] = (positives / negatives).ln() as f32;
        }
        self.lanes.push(Lane {
            l2,
            has_intercept: problem.intercept,
            limit: coefficient_limit(self.settings.tol, 1.0),
            shortfalls: Vec::new(),
            trigger: 2.0,
            fit: None,
        });
        Ok(())
    }

    fn chunk(&self) -> usize {
        (CHUNK / (self.matrix.row_length() + LANES)).max(16)
    }

    fn run(&mut self) -> Result<()> {
        let affordable = affordable_epochs(self.matrix, self.lanes.len(), self.runtime.threads());
        let most = self.settings.max_iter.unwrap_or(usize::MAX).min(affordable);
        let mut random = Pcg64Mcg::seed_from_u64(self.settings.seed);
        let (mut order, view) = (alloc::copy(&self.rows, PURPOSE)?, self.matrix.view());
        while self.lanes.iter().any(|lane| lane.is_under_way(most)) {
            order.shuffle(&mut random);
            let mut tally = Tally::default();
            for rows in order.chunks(self.chunk()) {
                self.runtime.check()?;
                lanes::sweep(&view, rows, &mut self.header, self.table, self.duals, &mut tally);
            }
            self.passes += 1;
            for (at, lane) in self.lanes.iter_mut().enumerate() {
                let allowed = lane.limit.min(self.settings.tol * tally.loss[at]);
                lane.shortfalls.push(tally.distance[at] / allowed);
            }
            let sums = self.residual_sums();
            let waiting = self.lanes.iter().any(|lane| lane.is_under_way(most));
            if !waiting && self.lanes.iter().any(Lane::is_ready) {
                self.check(&sums)?;
            }
            for (at, intercept) in self.header.intercept.iter_mut().enumerate() {
                *intercept += self.header.intercept_step[at] * (sums[1][at] - sums[0][at]) as f32;
            }
        }
        Ok(())
    }

    /// The weighted dual variables of each label. A free intercept needs the two to be equal.
    fn residual_sums(&self) -> [[f64; LANES]; 2] {
        let mut sums = [[0.0; LANES]; 2];
        for [signed, duals] in self.duals.iter() {
            for at in 0..LANES {
                let residual = f64::from(signed[at]) * f64::from(duals[at]);
                sums[0][at] -= residual.min(0.0);
                sums[1][at] += residual.max(0.0);
            }
        }
        sums
    }

    /// Applies the stopping rule at a feasible dual point, which implies the coefficients `v`.
    ///
    /// The gap is the rows' divergences from it, each at most its chi-squared distance, plus
    /// `l2 / 2 * |w - v|^2`. By Cauchy and Schwarz, the distance plus `l2 * (w_j - v_j)^2` also
    /// bounds coefficient `j`'s squared gradient over its curvature.
    fn check(&mut self, sums: &[[f64; LANES]; 2]) -> Result<()> {
        let mut scales = [[1.0; LANES]; 2];
        for (at, _) in self.lanes.iter().enumerate().filter(|(_, lane)| lane.has_intercept) {
            let heavier = usize::from(sums[1][at] > sums[0][at]);
            scales[heavier][at] = sums[1 - heavier][at] / sums[heavier][at];
        }
        let (mut implied, mut tally) = (Lines::new(self.table.len())?, Tally::default());
        let (view, implied) = (self.matrix.view(), implied.get());
        for rows in self.rows.chunks(self.chunk()) {
            self.runtime.check()?;
            let models = (&self.header, &*self.table, &*self.duals);
            lanes::measure(&view, rows, models, &scales, implied, &mut tally);
        }
        self.passes += 1;
        let [mut squares, mut apart, mut furthest] = [[0.0f64; LANES]; 3];
        for (weights, implied) in self.table.iter().zip(implied) {
            for at in 0..LANES {
                let error = f64::from(weights[at] - implied[at]).powi(2);
                squares[at] += f64::from(weights[at]).powi(2);
                apart[at] += error;
                furthest[at] = if error > furthest[at] { error } else { furthest[at] };
            }
        }
        let (tol, mut proven) = (self.settings.tol, Vec::new());
        for (at, lane) in self.lanes.iter_mut().enumerate().filter(|(_, lane)| lane.fit.is_none()) {
            let l2 = 1.0 / f64::from(self.header.c[at]);
            let objective = tally.loss[at] + 0.5 * l2 * squares[at];
            let gap = (tally.distance[at] + 0.5 * l2 * apart[at]) / objective;
            let by_gap = gap * (1.0 + tol) / tol;
            let by_gradient = (tally.distance[at] + l2 * furthest[at]) / lane.limit;
            if by_gap <= 1.0 && by_gradient <= 1.0 {
                let (seconds, passes) = (self.began.elapsed().as_secs_f64(), self.passes);
                let report = Report {
                    methods: vec!["dual"],
                    stop_reason: StopReason::Converged,
                    last: Measurement { seconds, passes, objective: objective * lane.l2 / l2, gap },
                    gap_kind: GapKind::Duality,
                    iterations: lane.shortfalls.len(),
                    threads: 1,
                    ..Report::default()
                };
                proven.push((at, alloc::with_capacity(self.table.len() + 1, PURPOSE)?, report));
            } else {
                let running = lane.shortfalls.last().copied().unwrap_or_default();
                lane.trigger = running * 0.5 / by_gap.max(by_gradient).max(1.0);
            }
        }
        for lines in self.table.chunks(256).chain([&[self.header.intercept][..]]) {
            for (at, coefficients, _) in &mut proven {
                coefficients.extend(lines.iter().map(|line| f64::from(line[*at])));
            }
        }
        for (at, coefficients, report) in proven {
            self.lanes[at].fit = Some((coefficients, report));
        }
        Ok(())
    }
}
