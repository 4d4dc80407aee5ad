//! Coefficients kept compactly.

use std::borrow::Cow;

use crate::Result;
use crate::error::ensure;
use crate::runtime::alloc;
use crate::solver::Columns;

const PURPOSE: &str = "the path's coefficients";

/// A model's coefficients, less the columns in which all are zero.
pub struct Point {
    /// The columns that `values` covers, in any order; all if absent.
    pub columns: Option<Vec<u32>>,
    /// Feature-major, with the intercepts last.
    pub values: Vec<f64>,
}

impl Point {
    /// From coefficients for the columns `used`, or for all.
    pub(super) fn of(coefficients: Vec<f64>, used: Option<&[u32]>, width: usize) -> Result<Self> {
        let (weights, intercepts) = coefficients.split_at(coefficients.len() - width);
        let nonzero = || {
            let columns = weights.chunks_exact(width).enumerate();
            columns.filter(|(_, weights)| weights.iter().any(|&weight| weight != 0.0))
        };
        let count = nonzero().count();
        if used.is_none() && count * (2 * width + 1) >= 2 * weights.len() {
            return Ok(Self { columns: None, values: coefficients });
        }
        let mut columns = alloc::with_capacity(count, PURPOSE)?;
        let mut values = alloc::with_capacity((count + 1) * width, PURPOSE)?;
        for (at, weights) in nonzero() {
            columns.push(used.map_or(at as u32, |used| used[at]));
            values.extend_from_slice(weights);
        }
        values.extend_from_slice(intercepts);
        Ok(Self { columns: Some(columns), values })
    }

    /// The coefficients for the columns that are `kept`.
    pub(super) fn expand(&self, kept: &Columns, width: usize) -> Result<Cow<'_, [f64]>> {
        let covered = self.columns.as_ref().map_or(kept.all, Vec::len);
        ensure!(
            self.values.len() == (covered + 1) * width
                && self.columns.iter().flatten().all(|&column| (column as usize) < kept.all),
            "a path's start must have {width} values for each of its columns of X"
        );
        let Some(columns) = &self.columns else { return kept.narrow(&self.values) };
        // For each column, one more than its place in this point.
        let mut places: Vec<u32> = alloc::zeros(kept.all, PURPOSE)?;
        columns.iter().zip(1..).for_each(|(&column, place)| places[column as usize] = place);
        let count = kept.matrix.columns();
        let mut coefficients = alloc::zeros((count + 1) * width, PURPOSE)?;
        for (at, weights) in coefficients.chunks_exact_mut(width).take(count).enumerate() {
            let column = kept.used.as_ref().map_or(at, |used| used[at] as usize);
            if let Some(place) = (places[column] as usize).checked_sub(1) {
                weights.copy_from_slice(&self.values[place * width..][..width]);
            }
        }
        coefficients[count * width..].copy_from_slice(&self.values[covered * width..]);
        Ok(coefficients.into())
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.values[..]) + self.columns.as_deref().map_or(0, size_of_val)
    }
}
