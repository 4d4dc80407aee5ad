//! The choice of instruction set.

use std::sync::atomic::{AtomicU8, Ordering};

/// The instruction sets that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SimdLevel {
    /// What every processor of the target has: SSE2 on x86-64, NEON on ARM.
    Portable = 1,
    /// AVX2 with fused multiply-add.
    Avx2 = 2,
}

/// The level in use: the best available, unless `FASTLOGIT_SIMD` is `portable`.
#[inline(always)]
pub fn simd_level() -> SimdLevel {
    // Not a `OnceLock`: a fork during its initialisation would hang the child.
    static LEVEL: AtomicU8 = AtomicU8::new(0);
    match LEVEL.load(Ordering::Relaxed) {
        1 => SimdLevel::Portable,
        2 => SimdLevel::Avx2,
        _ => {
            let level = detect();
            LEVEL.store(level as u8, Ordering::Relaxed);
            level
        }
    }
}

#[cold]
fn detect() -> SimdLevel {
    #[cfg(target_arch = "x86_64")]
    if fearless_simd::Level::new().as_avx2().is_some()
        && std::env::var_os("FASTLOGIT_SIMD").is_none_or(|name| name != "portable")
    {
        return SimdLevel::Avx2;
    }
    SimdLevel::Portable
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn avx2() -> Option<fearless_simd::Avx2> {
    // SAFETY: `detect` chooses this level only on a processor that has it.
    (simd_level() == SimdLevel::Avx2).then(|| unsafe { fearless_simd::Avx2::assume_supported() })
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn portable() -> fearless_simd::Sse2 {
    // SAFETY: SSE2 is part of x86-64.
    unsafe { fearless_simd::Sse2::assume_supported() }
}

/// `vectorize!(simd => body)` compiles `body` for each level and runs the one in use. What the
/// body calls must be `#[inline(always)]`, or it is compiled for the portable level alone.
///
/// The library's own dispatch would compile every kernel for four x86 levels, to no gain.
macro_rules! vectorize {
    ($simd:pat => $body:expr) => {{
        #[cfg(target_arch = "x86_64")]
        let result = match $crate::kernels::simd::avx2() {
            Some(token) => fearless_simd::Simd::vectorize(
                token,
                #[inline(always)]
                || {
                    let $simd = token;
                    $body
                },
            ),
            None => fearless_simd::Simd::vectorize(
                $crate::kernels::simd::portable(),
                #[inline(always)]
                || {
                    let $simd = $crate::kernels::simd::portable();
                    $body
                },
            ),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!(fearless_simd::Level::baseline(), $simd => $body);
        result
    }};
}
pub(crate) use vectorize;
