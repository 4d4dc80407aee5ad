//! The process's worker threads.
//!
//! The calling thread always works too, and borrows only idle workers. So no call waits behind
//! another, nested calls cannot deadlock, and a call still finishes if no thread can be started.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{limits, lock};

/// One process's pool. A forked child inherits neither threads nor a usable lock, so it appends
/// an entry of its own and never touches its ancestors'.
struct Process {
    id: u32,
    pool: Mutex<Pool>,
    child: OnceLock<Box<Process>>,
}

#[derive(Default)]
struct Pool {
    workers: Option<Arc<rayon::ThreadPool>>,
    handles: Vec<JoinHandle<()>>,
    size: usize,
    busy: usize,
}

fn pool() -> &'static Mutex<Pool> {
    static FIRST: OnceLock<Box<Process>> = OnceLock::new();
    let id = std::process::id();
    let mut entry = &FIRST;
    loop {
        let process = entry.get_or_init(|| {
            Box::new(Process { id, pool: Mutex::default(), child: OnceLock::new() })
        });
        if process.id == id {
            return &process.pool;
        }
        entry = &process.child;
    }
}

impl Pool {
    fn grow(&mut self, size: usize) {
        self.handles.retain(|handle| !handle.is_finished());
        let built = rayon::ThreadPoolBuilder::new()
            .num_threads(size)
            .spawn_handler(|worker| {
                let builder = thread::Builder::new().name("fastlogit".into());
                self.handles.push(builder.spawn(|| worker.run())?);
                Ok(())
            })
            .build();
        if let Ok(workers) = built {
            self.workers = Some(Arc::new(workers));
            self.size = size;
        }
    }
}

/// Workers borrowed until this is dropped.
struct Loan {
    workers: Arc<rayon::ThreadPool>,
    count: usize,
}

impl Loan {
    fn take(wanted: usize) -> Option<Self> {
        if wanted == 0 {
            return None;
        }
        let mut pool = lock(pool());
        if pool.size < pool.busy + wanted {
            let size = (pool.busy + wanted).min(wanted.max(limits::cores() - 1));
            if size > pool.size {
                pool.grow(size);
            }
        }
        let workers = pool.workers.clone()?;
        let count = wanted.min(pool.size - pool.busy);
        pool.busy += count;
        Some(Self { workers, count })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        lock(pool()).busy -= self.count;
    }
}

/// Ends the worker threads if none is in use; the next parallel call starts new ones.
pub fn release_threads() {
    let mut pool = lock(pool());
    if pool.busy == 0 {
        let Pool { workers, handles, .. } = std::mem::take(&mut *pool);
        drop((pool, workers));
        for handle in handles {
            let _ = handle.join();
        }
    }
}

/// Runs tasks `0..tasks` on up to `threads` threads, and starts no more after one returns false.
/// The caller runs `idle` now and then while it waits for the others.
pub(super) fn run(
    threads: usize,
    tasks: usize,
    task: &(dyn Fn(usize) -> bool + Sync),
    idle: &dyn Fn(),
) {
    let next = AtomicUsize::new(0);
    let drain = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            if index >= tasks {
                return;
            }
            if !task(index) {
                next.fetch_max(tasks, Ordering::Relaxed);
            }
        }
    };
    let Some(loan) = Loan::take(threads - 1) else {
        return drain();
    };
    // Each worker holds a sender, so the channel closes when the last has finished or panicked.
    let (working, finished) = std::sync::mpsc::channel::<()>();
    loan.workers.in_place_scope(|scope| {
        for working in std::iter::repeat_n(working, loan.count) {
            scope.spawn(move |_| {
                drain();
                drop(working);
            });
        }
        drain();
        // Even shares end close together, and a short spin is cheaper than a sleep.
        let start = Instant::now();
        while start.elapsed() < Duration::from_micros(200)
            && finished.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty)
        {
            thread::yield_now();
        }
        while finished.recv_timeout(Duration::from_millis(20))
            == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
        {
            idle();
        }
    });
}
