//! SGD's update of eight coefficients of one class.
//!
//! It follows the regularised leader (McMahan et al., 2013): the rows seen so far are summed up by
//! a stiffness for each coefficient, and the penalty counts once beside them.

use fearless_simd::{f32x8, prelude::*};

use super::Real;
use super::table::LANES;

/// Some entries of a row. Spare lanes have the value 0.
#[derive(Clone, Copy)]
pub struct Group {
    pub columns: [usize; LANES],
    pub values: [f32; LANES],
    /// Multiplies the penalty.
    pub factors: [f32; LANES],
}

/// A group's coefficients, each with its stiffness and the pull that L1 is holding back.
pub trait Cells {
    fn weights(&self) -> [f32; LANES];
    fn stiffness(&self) -> [f32; LANES];
    fn held(&self) -> [f32; LANES];

    /// Where `values` is not 0, multiplies the coefficient by `kept` and replaces its held pull.
    fn hold(&mut self, values: &[f32; LANES], kept: [f32; LANES], held: [f32; LANES]);

    fn add(&mut self, steps: [f32; LANES], growth: [f32; LANES]);
}

/// Cells where they lie in the model. Only the first `LIVE` lanes count.
pub struct Scattered<'a, W, const LIVE: usize> {
    pub weights: &'a mut [W],
    pub state: &'a mut [[f32; 2]],
    pub columns: &'a [usize; LANES],
    /// The distance between columns.
    pub width: usize,
}

impl<W, const LIVE: usize> Scattered<'_, W, LIVE> {
    #[inline(always)]
    fn lanes(&self, value: impl Fn(usize) -> f32) -> [f32; LANES] {
        let mut values = [0.0; LANES];
        for (slot, column) in values.iter_mut().zip(self.columns).take(LIVE) {
            *slot = value(column * self.width);
        }
        values
    }
}

impl<W: Real, const LIVE: usize> Cells for Scattered<'_, W, LIVE> {
    #[inline(always)]
    fn weights(&self) -> [f32; LANES] {
        self.lanes(|index| self.weights[index].narrow())
    }

    #[inline(always)]
    fn stiffness(&self) -> [f32; LANES] {
        self.lanes(|index| self.state[index][0])
    }

    #[inline(always)]
    fn held(&self) -> [f32; LANES] {
        self.lanes(|index| self.state[index][1])
    }

    #[inline(always)]
    fn hold(&mut self, values: &[f32; LANES], kept: [f32; LANES], held: [f32; LANES]) {
        for lane in (0..LIVE).filter(|&lane| values[lane] != 0.0) {
            let index = self.columns[lane] * self.width;
            let weight = &mut self.weights[index];
            *weight = W::from_f64((*weight).into() * f64::from(kept[lane]) + 0.0);
            self.state[index][1] = held[lane];
        }
    }

    #[inline(always)]
    fn add(&mut self, steps: [f32; LANES], growth: [f32; LANES]) {
        for lane in 0..LIVE {
            let index = self.columns[lane] * self.width;
            let weight = &mut self.weights[index];
            *weight = W::from_f64((*weight).into() + f64::from(steps[lane]));
            self.state[index][0] += growth[lane];
        }
    }
}

/// A copy of neighbouring cells, which dense rows update as whole vectors.
#[derive(Clone, Copy, Default)]
pub struct Packed {
    pub weights: [f32; LANES],
    pub stiffness: [f32; LANES],
    pub held: [f32; LANES],
}

impl Cells for &mut Packed {
    #[inline(always)]
    fn weights(&self) -> [f32; LANES] {
        self.weights
    }

    #[inline(always)]
    fn stiffness(&self) -> [f32; LANES] {
        self.stiffness
    }

    #[inline(always)]
    fn held(&self) -> [f32; LANES] {
        self.held
    }

    #[inline(always)]
    fn hold(&mut self, values: &[f32; LANES], kept: [f32; LANES], held: [f32; LANES]) {
        for lane in (0..LANES).filter(|&lane| values[lane] != 0.0) {
            (self.weights[lane], self.held[lane]) =
                (self.weights[lane] * kept[lane] + 0.0, held[lane]);
        }
    }

    #[inline(always)]
    fn add(&mut self, steps: [f32; LANES], growth: [f32; LANES]) {
        self.weights = std::array::from_fn(|lane| self.weights[lane] + steps[lane]);
        self.stiffness = std::array::from_fn(|lane| self.stiffness[lane] + growth[lane]);
    }
}

/// A group between the two halves of its update.
#[derive(Clone, Copy, Default)]
pub struct Pending {
    growth: [f32; LANES],
    flexibility: [f32; LANES],
}

impl Group {
    /// The group's terms of the score.
    #[inline(always)]
    pub fn score<S: Simd>(&self, simd: S, cells: impl Cells) -> f32x8<S> {
        f32x8::load_array(simd, cells.weights()) * f32x8::load_array(simd, self.values)
    }

    /// Prepares `pending` for a row of this weight and weighted curvature. Returns the group's
    /// terms of how far a unit of slope moves the score.
    #[inline(always)]
    pub fn prepare<S: Simd>(
        &self,
        simd: S,
        cells: impl Cells,
        l2: f32,
        (weight, curvature): (f32, f32),
        pending: &mut Pending,
    ) -> f32x8<S> {
        let stiffness = f32x8::load_array(simd, cells.stiffness());
        let values = f32x8::load_array(simd, self.values);
        // Stiffness grows by whole curvatures at first, and then like t^(2/3). Growing like t
        // would suit independent columns, but freezes correlated ones too early.
        let whole = values * values * weight;
        let growth = values * values * curvature * (whole / (whole + stiffness + 1e-30)).sqrt();
        let firmness = f32x8::load_array(simd, self.factors)
            .mul_add(l2, whole.mul_add(1e-3, stiffness + growth));
        let flexibility = f32x8::splat(simd, 1.0) / (firmness + 1e-30);
        growth.store_array(&mut pending.growth);
        flexibility.store_array(&mut pending.flexibility);
        values * values * flexibility
    }

    /// Takes in the row's weighted `slope`.
    #[inline(always)]
    pub fn update<S: Simd>(
        &self,
        simd: S,
        mut cells: impl Cells,
        l1: f32,
        pending: &Pending,
        slope: f32,
    ) {
        let (values, zero) = (f32x8::load_array(simd, self.values), f32x8::splat(simd, 0.0));
        let flexibility = f32x8::load_array(simd, pending.flexibility);
        let mut steps = values * -slope * flexibility;
        if l1 > 0.0 {
            let weights = f32x8::load_array(simd, cells.weights());
            let l1 = f32x8::load_array(simd, self.factors) * l1;
            let held = f32x8::load_array(simd, cells.held());
            let pull = weights.simd_eq(0.0).select(held, l1.copysign(weights));
            let force = weights / flexibility + pull - values * slope;
            let held = force.min(l1).max(-l1);
            let zeroed = force.simd_eq(held);
            steps = zeroed.select(zero, (pull - held).mul_add(flexibility, steps));
            cells.hold(&self.values, zeroed.select(zero, zero + 1.0).to_array(), held.to_array());
            steps = values.simd_eq(0.0).select(zero, steps);
        }
        cells.add(steps.to_array(), pending.growth);
    }
}
