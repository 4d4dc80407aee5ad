//! The hot loops, with SIMD chosen at run time. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

pub mod math;
mod memory;
pub(crate) mod predict;
pub(crate) mod simd;
pub(crate) mod text;

pub use memory::{advise_huge_pages, prefetch};
pub(crate) use simd::vectorize;
pub use simd::{SimdLevel, simd_level};
