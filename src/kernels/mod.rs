//! The hot loops, with SIMD chosen at run time. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

pub mod by_column;
pub mod gather;
pub mod gram;
pub mod lanes;
pub mod leader;
pub mod linalg;
pub mod math;
mod memory;
pub mod predict;
pub mod reserve;
pub mod rows;
pub mod scan;
pub mod scatter;
pub mod simd;
pub mod sparse_factor;
pub mod table;
mod table_dense;
mod table_single;
pub mod text;
pub mod vector;

pub use memory::prefetch;
pub(crate) use rows::with_rows;
pub use rows::{Real, Rows};
pub(crate) use simd::vectorize;
pub use simd::{SimdLevel, simd_level};
