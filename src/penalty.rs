//! The mathematics of one coefficient: `l1 * |w| + l2 / 2 * w^2`.

use crate::Result;
use crate::error::ensure;
use crate::kernels::vector::shrink;
use crate::runtime::alloc;

/// The penalty on one coefficient.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Strength {
    /// The weight of `|w|`.
    pub l1: f64,
    /// The weight of `w^2 / 2`.
    pub l2: f64,
}

/// The penalty on a model, in the units of the summed loss.
#[derive(Clone, Debug, Default)]
pub struct Penalty {
    /// The penalty on each coefficient.
    pub strength: Strength,
    /// A multiplier for each column.
    pub factors: Option<Vec<f64>>,
    /// The penalty on the intercepts, normally none.
    pub intercept: Strength,
}

impl Strength {
    /// Whether there is no penalty at all.
    pub fn is_zero(self) -> bool {
        self.l1 == 0.0 && self.l2 == 0.0
    }

    /// The penalty times `factor`.
    #[inline(always)]
    pub fn scaled(self, factor: f64) -> Self {
        Self { l1: self.l1 * factor, l2: self.l2 * factor }
    }

    #[inline(always)]
    pub(crate) fn value(self, weight: f64) -> f64 {
        self.l1 * weight.abs() + 0.5 * self.l2 * weight * weight
    }

    /// The smallest subgradient of the objective, given the `slope` of its smooth part.
    #[inline(always)]
    pub(crate) fn subgradient(self, weight: f64, slope: f64) -> f64 {
        if weight == 0.0 { shrink(slope, self.l1) } else { slope + self.l1.copysign(weight) }
    }

    /// The step that minimises `slope * d + d^2 / (2 * flexibility) + l1 * |weight + d|`.
    #[inline(always)]
    pub(crate) fn newton_step(self, weight: f64, slope: f64, flexibility: f64) -> f64 {
        // This form keeps a tiny step exact beside a large weight, and lands exactly on zero.
        let (lowest, highest) =
            ((-slope - self.l1) * flexibility, (-slope + self.l1) * flexibility);
        (-weight).max(lowest).min(highest)
    }

    /// Shifts one column's classes together, which the softmax ignores, to their least penalty.
    pub(crate) fn centre(self, weights: &mut [f64]) {
        let count = weights.len() as f64;
        let total: f64 = weights.iter().sum();
        let mut shift = total / count;
        if self.l1 > 0.0 {
            let zeros = weights.iter().filter(|&&weight| weight == 0.0).count() as f64;
            let signs: f64 =
                weights.iter().filter(|&&weight| weight != 0.0).map(|weight| weight.signum()).sum();
            if (self.l1 * signs + self.l2 * total).abs() <= self.l1 * zeros {
                return;
            }
            // Walk up the kinks to where the derivative in the shift turns positive.
            let mut kinks = weights.to_vec();
            kinks.sort_by(f64::total_cmp);
            for (below, &kink) in kinks.iter().enumerate() {
                let pull = self.l1 * (2.0 * below as f64 - count) - self.l2 * total;
                let before = pull + self.l2 * count * kink;
                shift = if before > 0.0 { -pull / (self.l2 * count) } else { kink };
                if before + 2.0 * self.l1 >= 0.0 {
                    break;
                }
            }
        }
        weights.iter_mut().for_each(|weight| *weight -= shift);
    }
}

impl Penalty {
    /// The same penalty on every coefficient, and none on the intercepts.
    pub fn new(l1: f64, l2: f64) -> Self {
        Self { strength: Strength { l1, l2 }, ..Self::default() }
    }

    pub(crate) fn validate(&self, columns: usize) -> Result<()> {
        let factors = self.factors.as_deref().unwrap_or_default();
        ensure!(
            self.factors.is_none() || factors.len() == columns,
            "penalty_factor has {} entries, but X has {columns} columns",
            factors.len()
        );
        let most = factors.iter().copied().fold(1.0, f64::max);
        let Strength { l1, l2 } = self.strength.scaled(most);
        for &value in factors.iter().chain(&[l1, l2, self.intercept.l1, self.intercept.l2]) {
            ensure!(
                value.is_finite() && value >= 0.0,
                "a penalty must be finite and not negative, but is {value}"
            );
        }
        Ok(())
    }

    /// The penalty in `column`, where column `columns` is the intercept.
    #[inline(always)]
    pub(crate) fn at(&self, column: usize, columns: usize) -> Strength {
        match &self.factors {
            _ if column == columns => self.intercept,
            None => self.strength,
            Some(factors) => self.strength.scaled(factors[column]),
        }
    }

    pub(crate) fn has_l1(&self) -> bool {
        self.strength.l1 > 0.0 || self.intercept.l1 > 0.0
    }

    /// Whether any column, the intercept aside, goes unpenalised.
    pub(crate) fn has_free_columns(&self) -> bool {
        self.strength.is_zero()
            || self.factors.as_ref().is_some_and(|factors| factors.contains(&0.0))
    }

    /// The penalty on the given columns alone.
    pub(crate) fn restricted(&self, columns: &[u32]) -> Result<Self> {
        let pick = |factors: &Vec<f64>| {
            alloc::collect(
                columns.iter().map(|&column| factors[column as usize]),
                "the penalty factors",
            )
        };
        Ok(Self { factors: self.factors.as_ref().map(pick).transpose()?, ..*self })
    }
}
