//! Borrowed matrices.

mod view;

pub use view::{Entries, Indices, Values, View};
