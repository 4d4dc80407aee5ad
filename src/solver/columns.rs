//! A problem's matrix without its empty columns, where those would be most of a solver's state.

use std::borrow::Cow;

use super::Report;
use crate::Result;
use crate::matrix::Matrix;
use crate::objective::Problem;
use crate::penalty::Penalty;
use crate::runtime::{Runtime, alloc};

const PURPOSE: &str = "the coefficients";

pub(crate) struct Columns<'a> {
    /// The columns that are kept.
    pub matrix: Matrix<'a>,
    /// Where each stands in the caller's matrix, if any were dropped.
    pub used: Option<Vec<u32>>,
    /// The columns of the caller's matrix.
    pub all: usize,
}

impl<'a> Columns<'a> {
    /// Drops the empty columns if `state` bytes for each of their coefficients outweigh a copy of
    /// the indices.
    pub fn of(problem: &Problem<'a>, state: usize, runtime: &Runtime) -> Result<Self> {
        let (matrix, all) = (problem.matrix, problem.matrix.columns());
        let pays = |dropped: usize| {
            dropped * state * problem.width() > 4 * matrix.stored() && 4 * dropped > all
        };
        // Finding out costs a pass, so the saving must be plausible first.
        if matrix.is_sparse() && pays(all / 2) {
            let used = matrix.used_columns(runtime)?;
            if pays(all - used.len()) {
                return Ok(Self {
                    matrix: matrix.renumbered(&used, runtime)?,
                    used: Some(used),
                    all,
                });
            }
        }
        Ok(Self { matrix: matrix.clone(), used: None, all })
    }

    /// The same problem over the kept columns.
    pub fn problem<'p>(&'p self, problem: &Problem<'p>) -> Problem<'p> {
        Problem { matrix: &self.matrix, ..*problem }
    }

    /// Checks a penalty for all columns, and returns that on the kept ones.
    pub fn penalty<'p>(&self, penalty: &'p Penalty) -> Result<Cow<'p, Penalty>> {
        penalty.validate(self.all)?;
        Ok(match &self.used {
            Some(used) => Cow::Owned(penalty.restricted(used)?),
            None => Cow::Borrowed(penalty),
        })
    }

    /// The kept columns' part of `coefficients`, with the intercepts.
    pub fn narrow<'c>(&self, coefficients: &'c [f64]) -> Result<Cow<'c, [f64]>> {
        let Some(used) = &self.used else { return Ok(coefficients.into()) };
        let width = coefficients.len() / (self.all + 1);
        let mut narrow = alloc::with_capacity((used.len() + 1) * width, PURPOSE)?;
        for column in used.iter().map(|&column| column as usize).chain([self.all]) {
            narrow.extend_from_slice(&coefficients[column * width..][..width]);
        }
        Ok(narrow.into())
    }

    /// The kept columns' `coefficients` in their places among all columns.
    pub fn widen(&self, coefficients: Vec<f64>) -> Result<Vec<f64>> {
        let Some(used) = &self.used else { return Ok(coefficients) };
        let width = coefficients.len() / (used.len() + 1);
        let mut wide = alloc::zeros((self.all + 1) * width, PURPOSE)?;
        let places = used.iter().map(|&column| column as usize).chain([self.all]);
        for (column, values) in places.zip(coefficients.chunks_exact(width)) {
            wide[column * width..][..width].copy_from_slice(values);
        }
        Ok(wide)
    }

    /// Gives the columns in a report the caller's numbers.
    pub fn rename(&self, report: &mut Report) {
        if let Some(used) = &self.used {
            report.separating.iter_mut().for_each(|column| *column = used[*column] as usize);
            report.separating.sort_unstable();
        }
    }
}
