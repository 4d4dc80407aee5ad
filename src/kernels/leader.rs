//! SGD's update of eight coefficients of one class, which it reads and writes where they lie.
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

/// One class's coefficients, each with its stiffness and the pull that L1 is holding back.
pub struct Class<'a, W> {
    pub weights: &'a mut [W],
    pub state: &'a mut [[f32; 2]],
    /// The distance between columns.
    pub width: usize,
    pub l1: f32,
    pub l2: f32,
}

/// A group between the two halves of its update.
#[derive(Clone, Copy)]
pub struct Pending<S: Simd> {
    growth: f32x8<S>,
    flexibility: f32x8<S>,
}

#[inline(always)]
fn lanes<S: Simd, const LIVE: usize>(simd: S, value: impl Fn(usize) -> f32) -> f32x8<S> {
    let mut values = [0.0; LANES];
    for (lane, slot) in values.iter_mut().enumerate().take(LIVE) {
        *slot = value(lane);
    }
    f32x8::load_array(simd, values)
}

impl<W: Real> Class<'_, W> {
    /// The group's terms of the score. Only the first `LIVE` lanes count.
    #[inline(always)]
    pub fn score<S: Simd, const LIVE: usize>(&self, simd: S, group: &Group) -> f32x8<S> {
        lanes::<S, LIVE>(simd, |lane| self.weights[group.columns[lane] * self.width].narrow())
            * f32x8::load_array(simd, group.values)
    }

    /// Prepares for a row of this weight and weighted curvature. Also returns the group's terms
    /// of how far a unit of slope moves the score.
    #[inline(always)]
    pub fn prepare<S: Simd, const LIVE: usize>(
        &self,
        simd: S,
        group: &Group,
        weight: f32,
        curvature: f32,
    ) -> (Pending<S>, f32x8<S>) {
        let stiffness =
            lanes::<S, LIVE>(simd, |lane| self.state[group.columns[lane] * self.width][0]);
        let values = f32x8::load_array(simd, group.values);
        // Stiffness grows by whole curvatures at first, and then like t^(2/3). Growing like t
        // would suit independent columns, but freezes correlated ones too early.
        let whole = values * values * weight;
        let growth = values * values * curvature * (whole / (whole + stiffness + 1e-30)).sqrt();
        let firmness = f32x8::load_array(simd, group.factors)
            .mul_add(self.l2, whole.mul_add(1e-3, stiffness + growth));
        let flexibility = f32x8::splat(simd, 1.0) / (firmness + 1e-30);
        (Pending { growth, flexibility }, values * values * flexibility)
    }

    /// Takes in the row's weighted `slope`.
    #[inline(always)]
    pub fn update<S: Simd, const LIVE: usize>(
        &mut self,
        simd: S,
        group: &Group,
        pending: Pending<S>,
        slope: f32,
    ) {
        let index = |lane: usize| group.columns[lane] * self.width;
        let (values, zero) = (f32x8::load_array(simd, group.values), f32x8::splat(simd, 0.0));
        let mut steps = values * -slope * pending.flexibility;
        if self.l1 > 0.0 {
            let weights = lanes::<S, LIVE>(simd, |lane| self.weights[index(lane)].narrow());
            let l1 = f32x8::load_array(simd, group.factors) * self.l1;
            let held = lanes::<S, LIVE>(simd, |lane| self.state[index(lane)][1]);
            let pull = weights.simd_eq(0.0).select(held, l1.copysign(weights));
            let force = weights / pending.flexibility + pull - values * slope;
            let held = force.min(l1).max(-l1);
            let zeroed = force.simd_eq(held);
            steps = zeroed.select(zero, (pull - held).mul_add(pending.flexibility, steps));
            let kept = zeroed.select(zero, zero + 1.0);
            for lane in (0..LIVE).filter(|&lane| group.values[lane] != 0.0) {
                let weight = &mut self.weights[index(lane)];
                *weight = W::from_f64((*weight).into() * f64::from(kept[lane]) + 0.0);
                self.state[index(lane)][1] = held[lane];
            }
            steps = values.simd_eq(0.0).select(zero, steps);
        }
        let (steps, growth) = (steps.to_array(), pending.growth.to_array());
        for lane in 0..LIVE {
            let weight = &mut self.weights[index(lane)];
            *weight = W::from_f64((*weight).into() + f64::from(steps[lane]));
            self.state[index(lane)][0] += growth[lane];
        }
    }
}
