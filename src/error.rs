//! The crate's one error type.

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input is at fault; the message names the cause.
    #[error("{0}")]
    Invalid(String),
    /// An allocation failed, or would be unreasonably large.
    #[error("{purpose} needs {} of memory, which is not available", readable_size(*.bytes))]
    Memory {
        /// What the memory was for.
        purpose: &'static str,
        /// The size that was needed.
        bytes: u128,
    },
    /// The caller's interrupt hook or callback asked to give up.
    #[error("interrupted")]
    Interrupted,
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Returns early with a formatted [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

fn readable_size(bytes: u128) -> String {
    match bytes as f64 {
        size if size >= 1e9 => format!("{:.1} GB", size / 1e9),
        size if size >= 1e6 => format!("{:.1} MB", size / 1e6),
        _ => format!("{bytes} bytes"),
    }
}
