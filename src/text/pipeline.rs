//! Reads a stream in chunks, works on them in parallel, and writes the results in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::Duration;

use crate::Result;
use crate::runtime::{Runtime, lock};

/// Reading and writing are serial, so further threads would only hold chunks.
const MOST_THREADS: usize = 16;

/// The size for the next chunk: small at first, so that short streams use every thread too.
pub(super) fn chunk_bytes(bytes_so_far: usize) -> usize {
    (bytes_so_far / 16).clamp(32 << 10, 512 << 10)
}

#[derive(Default)]
struct Queues<C> {
    waiting: VecDeque<(usize, C)>,
    finished: BTreeMap<usize, (C, Result<()>)>,
    /// Written chunks, whose buffers are used again.
    spare: Vec<C>,
    read: usize,
    written: usize,
    exhausted: bool,
    stopped: bool,
}

/// Lets the other threads go when one leaves, be it by an error or a panic.
struct StopOnDrop<'a, C>(&'a Mutex<Queues<C>>, &'a Condvar);

impl<C> Drop for StopOnDrop<'_, C> {
    fn drop(&mut self) {
        lock(self.0).stopped = true;
        self.1.notify_all();
    }
}

/// `read` fills a chunk and says whether more may follow. It runs on the calling thread alone,
/// since a source such as a database cursor may belong to it. Only a few chunks exist at a time.
pub(super) fn run<C: Default + Send>(
    runtime: &Runtime,
    mut read: impl FnMut(&mut C) -> Result<bool> + Send,
    work: impl Fn(&mut C) -> Result<()> + Sync,
    mut write: impl FnMut(&C) -> Result<()> + Send,
) -> Result<()> {
    let mut first = C::default();
    if !read(&mut first)? {
        work(&mut first)?;
        return write(&first);
    }
    let threads = runtime.threads().min(MOST_THREADS);
    let caller = thread::current().id();
    let (read, write) = (Mutex::new(read), Mutex::new(write));
    let shared = Mutex::new(Queues { waiting: [(0, first)].into(), read: 1, ..Queues::default() });
    let changed = Condvar::new();

    // A worker stays in its first task until the end, so one task is always left for the caller.
    let take_part = |_| {
        let _stop = StopOnDrop(&shared, &changed);
        let reads = thread::current().id() == caller;
        loop {
            runtime.check()?;
            let mut queues = lock(&shared);
            let next = queues.written;
            if queues.stopped || (queues.exhausted && next == queues.read) {
                return Ok(());
            }
            let wanted = queues.waiting.len() < threads && queues.read - next < 2 * threads + 1;
            if reads && wanted && !queues.exhausted {
                let (position, mut chunk) = (queues.read, queues.spare.pop().unwrap_or_default());
                drop(queues);
                let more = lock(&read)(&mut chunk)?;
                let mut queues = lock(&shared);
                queues.waiting.push_back((position, chunk));
                queues.read += 1;
                queues.exhausted = !more;
            } else if let Some((chunk, outcome)) = queues.finished.remove(&next) {
                drop(queues);
                outcome?;
                lock(&write)(&chunk)?;
                let mut queues = lock(&shared);
                queues.spare.push(chunk);
                queues.written += 1;
            } else if let Some((position, mut chunk)) = queues.waiting.pop_front() {
                drop(queues);
                let outcome = work(&mut chunk);
                lock(&shared).finished.insert(position, (chunk, outcome));
            } else {
                drop(changed.wait_timeout(queues, Duration::from_millis(20)));
                continue;
            }
            changed.notify_all();
        }
    };
    runtime.map(0..threads, take_part).map(drop)
}
