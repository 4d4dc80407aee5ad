//! From bytes to sparse rows: feature hashing and svmlight files.

mod buffers;
pub mod hashing;
mod pipeline;
mod rows;
pub mod svmlight;

pub use rows::{Floats, Integers, Precision, Rows};
