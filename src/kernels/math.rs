//! Vectorised exponentials and logarithms.

use fearless_simd::{f32x8, f64x4, prelude::*};

/// Horner's rule, highest power first.
#[inline(always)]
fn polynomial<S: Simd, V: SimdFloat<S>>(simd: S, x: V, coefficients: &[V::Element]) -> V {
    let mut sum = V::splat(simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, V::splat(simd, coefficient));
    }
    sum
}

/// `1 / k!` for `k` from `N - 1` down to 0.
const fn exp_series<const N: usize>() -> [f64; N] {
    let mut terms = [1.0; N];
    let mut k = 1;
    while k < N {
        terms[N - 1 - k] = terms[N - k] / k as f64;
        k += 1;
    }
    terms
}

/// `2 / (2k + 1)` for `k` from `N - 1` down to 0: `ln((1 + s) / (1 - s)) / s` in powers of `s^2`.
const fn log_series<const N: usize>() -> [f64; N] {
    let mut terms = [0.0; N];
    let mut k = 0;
    while k < N {
        terms[N - 1 - k] = 2.0 / (2 * k + 1) as f64;
        k += 1;
    }
    terms
}

const fn narrowed<const N: usize>(terms: [f64; N]) -> [f32; N] {
    let mut narrow = [0.0; N];
    let mut k = 0;
    while k < N {
        narrow[k] = terms[k] as f32;
        k += 1;
    }
    narrow
}

/// `e^x` for `x <= 0`, to about one ulp. It is 0 below -700, which keeps subnormal numbers, and
/// their slowness, out of the callers. NaN stays NaN.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: f64x4<S>) -> f64x4<S> {
    // Adding this rounds to an integer and leaves it, plus the exponent bias, in the low bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64 + 1023.0;
    // ln 2 in two parts, the first short enough that its product with a power is exact.
    const LN_2_HIGH: f64 = f64::from_bits(std::f64::consts::LN_2.to_bits() >> 32 << 32);
    const LN_2_LOW: f64 = 4.749_325_039_031_672_6e-7;
    let shifted = x.mul_add(std::f64::consts::LOG2_E, ROUNDER);
    let power = shifted - ROUNDER;
    let rest = power.mul_add(-LN_2_LOW, power.mul_add(-LN_2_HIGH, x));
    let scale = f64x4::from_bits(shifted.to_bits() << 52);
    let value = polynomial(simd, rest, &const { exp_series::<14>() }) * scale;
    x.simd_lt(-700.0).select(f64x4::splat(simd, 0.0), value)
}

/// `ln(1 + x)` for `x` in `[0, 1]`, to a few ulps even when `x` is tiny.
#[inline(always)]
pub fn ln_1p<S: Simd>(simd: S, x: f64x4<S>) -> f64x4<S> {
    let (zero, one) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, 1.0));
    let halved = x.simd_gt(std::f64::consts::SQRT_2 - 1.0).select(one, zero);
    let s = (x - halved) / (x + halved + 2.0);
    let series = polynomial(simd, s * s, &const { log_series::<10>() });
    s.mul_add(series, halved * std::f64::consts::LN_2)
}

/// `e^x` for `x <= 0`, to six digits. It stops at `e^-40`, so that squares stay normal numbers.
#[inline(always)]
pub fn exp_f32<S: Simd>(simd: S, x: f32x8<S>) -> f32x8<S> {
    const ROUNDER: f32 = 1.5 * (1u32 << 23) as f32 + 127.0;
    let x = x.max(-40.0);
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let rest = (shifted - ROUNDER).mul_add(-std::f32::consts::LN_2, x);
    let scale = f32x8::from_bits(shifted.to_bits() << 23);
    polynomial(simd, rest, &const { narrowed(exp_series::<7>()) }) * scale
}

/// `ln x` for positive normal `x`, to six digits.
#[inline(always)]
pub fn ln_f32<S: Simd>(simd: S, x: f32x8<S>) -> f32x8<S> {
    // Split x into 2^power times a factor between the roots of 1/2 and of 2.
    let low = std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32;
    let bits = x.to_bits().cast_signed();
    let power = (bits - low) >> 23;
    let factor = f32x8::from_bits((bits - (power << 23)).cast_unsigned());
    let s = (factor - 1.0) / (factor + 1.0);
    let series = polynomial(simd, s * s, &const { narrowed(log_series::<4>()) });
    s.mul_add(series, power.to_float::<f32x8<S>>() * std::f32::consts::LN_2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::vectorize;

    #[test]
    fn functions_match_the_standard_library() {
        for step in 0..=10_000 {
            let unit = (f64::from(step) / 1e4).powi(5);
            let (wide, narrow) = (-700.0 * unit, -40.0 * unit as f32);
            let got = vectorize!(simd => [
                exp(simd, f64x4::splat(simd, wide))[0],
                ln_1p(simd, f64x4::splat(simd, unit))[0],
                exp_f32(simd, f32x8::splat(simd, narrow))[0].into(),
                ln_f32(simd, f32x8::splat(simd, narrow.exp()))[0].into(),
            ]);
            let want = [wide.exp(), unit.ln_1p(), narrow.exp().into(), narrow.exp().ln().into()];
            for ((got, want), tolerance) in got.iter().zip(want).zip([1e-15, 1e-15, 1e-6, 1e-6]) {
                assert!((got - want).abs() <= tolerance * want.abs(), "{got} against {want}");
            }
        }
    }
}
