//! Coefficients kept compactly.

use crate::Result;
use crate::error::ensure;
use crate::runtime::alloc;

const PURPOSE: &str = "the path's coefficients";

/// A model's coefficients, less the columns in which all are zero.
pub struct Point {
    /// The columns that `values` covers, ascending; all if absent.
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

    /// The coefficients for `count` columns: those in `used`, or all.
    pub(super) fn expand(
        &self,
        used: Option<&[u32]>,
        count: usize,
        width: usize,
    ) -> Result<Vec<f64>> {
        let Some(columns) = &self.columns else { return alloc::copy(&self.values, PURPOSE) };
        ensure!(
            self.values.len() == (columns.len() + 1) * width,
            "a path's start must have {width} values for each of its columns"
        );
        let mut coefficients = alloc::zeros((count + 1) * width, PURPOSE)?;
        let mut places = (0..count).map(|at| (at, used.map_or(at as u32, |used| used[at])));
        for (&column, weights) in columns.iter().zip(self.values.chunks_exact(width)) {
            if let Some((at, _)) = places.find(|&(_, other)| other == column) {
                coefficients[at * width..][..width].copy_from_slice(weights);
            }
        }
        coefficients[count * width..].copy_from_slice(&self.values[columns.len() * width..]);
        Ok(coefficients)
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.values[..]) + self.columns.as_deref().map_or(0, size_of_val)
    }
}
