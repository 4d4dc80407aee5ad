//! Threads, cancellation and fallible allocation.

pub mod alloc;
mod limits;
mod pool;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

pub use limits::{allowed_threads, set_thread_limit};
pub use pool::release_threads;

use crate::kernels::reserve::reserve_shortfall;
use crate::{Error, Result};

/// Waking a worker costs about as much as touching this many values.
const WORK_PER_THREAD: usize = 100_000;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The threads that one call may use, and the way to interrupt it.
///
/// Work is split by the thread count alone, never by which workers happen to be free, so results
/// are repeatable.
#[derive(Clone)]
pub struct Runtime {
    request: limits::Request,
    /// Counting cores reads files, which a small job should not pay for.
    threads: OnceLock<usize>,
    interrupt: Option<Arc<Interrupt>>,
}

struct Interrupt {
    hook: Box<dyn Fn() -> bool + Send + Sync>,
    owner: ThreadId,
    last_poll: Mutex<Instant>,
    raised: AtomicBool,
}

impl Runtime {
    /// A positive `jobs` is a thread count. `None` and -1 mean all allowed cores, -2 all but one.
    pub fn new(jobs: Option<isize>) -> Self {
        Self { request: limits::Request::new(jobs), threads: OnceLock::new(), interrupt: None }
    }

    /// Polls `hook` on the current thread during long calls, which give up once it returns true.
    pub fn with_interrupt(mut self, hook: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.interrupt = Some(Arc::new(Interrupt {
            hook: Box::new(hook),
            owner: thread::current().id(),
            last_poll: Mutex::new(Instant::now()),
            raised: AtomicBool::new(false),
        }));
        self
    }

    /// The runtime for each of `tasks` jobs that run side by side.
    pub fn shared_among(&self, tasks: usize) -> Self {
        Self { threads: OnceLock::from((self.threads() / tasks.max(1)).max(1)), ..self.clone() }
    }

    /// The most threads that this call uses.
    pub fn threads(&self) -> usize {
        *self.threads.get_or_init(|| self.request.resolve())
    }

    /// The threads worth using on a job that touches `work` values.
    pub fn threads_for(&self, work: usize) -> usize {
        match work / WORK_PER_THREAD {
            0 | 1 => 1,
            useful => useful.min(self.threads()),
        }
    }

    /// Fails once the call has been interrupted, or memory has all but run out. Cheap enough for
    /// every block of rows.
    pub fn check(&self) -> Result<()> {
        if let Some(bytes) = reserve_shortfall() {
            return Err(alloc::shortage::<u8>(bytes, "working space"));
        }
        let Some(interrupt) = &self.interrupt else {
            return Ok(());
        };
        if interrupt.raised.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        if thread::current().id() == interrupt.owner {
            let mut last_poll = lock(&interrupt.last_poll);
            if last_poll.elapsed() >= POLL_INTERVAL {
                let raised = (interrupt.hook)();
                *last_poll = Instant::now();
                if raised {
                    interrupt.raised.store(true, Ordering::Relaxed);
                    return Err(Error::Interrupted);
                }
            }
        }
        Ok(())
    }

    /// Runs `work` on every task in parallel. Returns the results in order, or the first error.
    pub fn map<T: Send, R: Send>(
        &self,
        tasks: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let slots: Vec<_> = tasks.into_iter().map(|task| Mutex::new((Some(task), None))).collect();
        self.run(slots.len(), &|index| {
            let (task, outcome) = &mut *lock(&slots[index]);
            *outcome = task.take().map(|task| self.check().and_then(|()| work(task)));
            matches!(outcome, Some(Ok(_)))
        });
        // Tasks start in order, so one that was skipped always comes after an error.
        slots.iter().map(|slot| lock(slot).1.take().unwrap_or(Err(Error::Interrupted))).collect()
    }

    /// Splits `0..len` among the threads worth using when each item touches `cost` values.
    pub fn map_ranges<R: Send>(
        &self,
        len: usize,
        cost: usize,
        work: impl Fn(Range<usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let parts = self.threads_for(len.saturating_mul(cost));
        self.map(even_ranges(len, parts), work)
    }

    /// Splits `values` among threads at multiples of `unit`. `work` gets a piece and its offset.
    pub fn map_pieces<T: Send, R: Send>(
        &self,
        values: &mut [T],
        unit: usize,
        work: impl Fn(usize, &mut [T]) -> R + Sync,
    ) -> Result<Vec<R>> {
        let parts = self.threads_for(values.len());
        let piece = values.len().div_ceil(parts).max(1).next_multiple_of(unit);
        self.map(values.chunks_mut(piece).enumerate(), |(index, values)| {
            Ok(work(index * piece, values))
        })
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) -> bool + Sync)) {
        let threads = if tasks > 1 { self.threads().min(tasks) } else { 1 };
        // While it waits, the caller only raises the flag; the tasks report the error.
        pool::run(threads, tasks, task, &|| drop(self.check()));
    }
}

/// `0..len` as `parts` consecutive ranges of nearly equal length.
pub fn even_ranges(len: usize, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let boundary = move |part: usize| (len as u128 * part as u128 / parts as u128) as usize;
    (0..parts).map(move |part| boundary(part)..boundary(part + 1))
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
