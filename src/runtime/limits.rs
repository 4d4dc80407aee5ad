//! How many threads the machine, the environment and the caller allow.

use std::sync::atomic::{AtomicUsize, Ordering};

/// More threads than this only cost memory.
const MOST_THREADS: usize = 1024;

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Caps the threads of every later call in this process. `None` lifts the cap.
pub fn set_thread_limit(limit: Option<usize>) {
    LIMIT.store(limit.unwrap_or(usize::MAX), Ordering::Relaxed);
}

/// The threads that a call gets when it asks for no particular number.
pub fn allowed_threads() -> usize {
    Request::new(None).resolve()
}

/// The cores left by the affinity mask and the CPU quota.
pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    jobs: isize,
    /// joblib, Dask and Ray limit their workers through `OMP_NUM_THREADS`.
    environment: Option<usize>,
}

impl Request {
    pub(super) fn new(jobs: Option<isize>) -> Self {
        let environment = std::env::var("OMP_NUM_THREADS")
            .ok()
            .and_then(|list| list.split(',').next()?.trim().parse().ok())
            .filter(|&threads| threads > 0);
        Self { jobs: jobs.unwrap_or(-1), environment }
    }

    pub(super) fn resolve(self) -> usize {
        let wanted = if self.jobs > 0 {
            self.jobs.unsigned_abs()
        } else {
            let allowed = cores().min(self.environment.unwrap_or(usize::MAX));
            (allowed + 1).saturating_sub(self.jobs.unsigned_abs().max(1))
        };
        wanted.min(LIMIT.load(Ordering::Relaxed)).clamp(1, MOST_THREADS)
    }
}
