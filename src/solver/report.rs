//! What a fit tells its caller.

use crate::Result;
use crate::runtime::alloc;

/// A fitted model.
#[derive(Clone, Debug)]
pub struct Fit {
    /// Feature-major, with the intercepts last.
    pub coefficients: Vec<f64>,
    /// The diagonal of the loss's Hessian there, from which SGD can go on learning.
    pub curvature: Vec<f32>,
    /// The columns that `curvature` covers before the intercepts, if not all. The rest are empty.
    pub used: Option<Vec<u32>>,
    /// How it went.
    pub report: Report,
}

/// Why a fit ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StopReason {
    /// It met the stopping rule.
    Converged,
    /// It used up its iterations.
    #[default]
    MaxIter,
    /// No method could get closer.
    Stalled,
    /// Unpenalised columns separate the classes, so there is no minimum.
    Separation,
    /// The callback asked for it.
    Callback,
}

/// Where a gap comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GapKind {
    /// A lower bound on the minimum.
    Duality,
    /// Curvature and the rate of progress, with a margin.
    #[default]
    Estimate,
}

/// One point of a fit's history.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measurement {
    /// Time since the fit began.
    pub seconds: f64,
    /// Passes over the data so far.
    pub passes: usize,
    /// Loss plus penalty. Between exact checks, stochastic methods give a running estimate.
    pub objective: f64,
    /// How far the objective may be above its minimum, relative to the objective.
    pub gap: f64,
}

/// How a fit went.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The methods that ran, in order.
    pub methods: Vec<&'static str>,
    /// Why it ended.
    pub stop_reason: StopReason,
    /// The exact measurement of the result.
    pub last: Measurement,
    /// Where its gap comes from.
    pub gap_kind: GapKind,
    /// Iterations and epochs of all methods.
    pub iterations: usize,
    /// The most threads that it used.
    pub threads: usize,
    /// One entry for each iteration.
    pub history: Vec<Measurement>,
    /// The columns that separate the classes, where they are known.
    pub separating: Vec<usize>,
}

/// A fit in progress.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    /// Iterations so far.
    pub iterations: usize,
    /// Where the fit stands.
    pub now: Measurement,
    /// Makes a copy of the current coefficients.
    pub coefficients: &'a dyn Fn() -> Result<Vec<f64>>,
}

impl Fit {
    /// A fit over all columns, with the Hessian's `diagonal` at its end.
    pub(crate) fn new(coefficients: Vec<f64>, diagonal: &[f64], report: Report) -> Result<Self> {
        let curvature = diagonal.iter().map(|&value| value.min(1e38) as f32);
        let curvature = alloc::collect(curvature, "the curvature")?;
        Ok(Self { coefficients, curvature, used: None, report })
    }
}
