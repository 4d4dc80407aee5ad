//! The svmlight format: `label [qid:number] index:value ... [# comment]` on each line.

mod parse;

use std::sync::atomic::{AtomicBool, Ordering};

use super::buffers::{extend, lengthen, split_off};
use super::{Precision, Rows, pipeline};
use crate::kernels::text::PADDING;
use crate::runtime::{Runtime, alloc};
use crate::{Error, Result};
use parse::Chunk;

/// How to read a file.
#[derive(Clone, Copy)]
pub struct Options {
    /// The type of the values.
    pub precision: Precision,
    /// Whether column 0 has index 0, or else index 1.
    pub zero_based: bool,
    /// The number of columns, if it is known. An index beyond it is an error.
    pub columns: Option<u64>,
    /// Whether a row has any number of labels, with commas between them.
    pub multilabel: bool,
    /// Whether every row must have a `qid`, which is then kept.
    pub query_ids: bool,
}

/// Rows of a file.
pub struct Table {
    /// The features.
    pub rows: Rows,
    /// One more than the largest column so far.
    pub width: u64,
    /// The labels of all rows, ascending within a row.
    pub labels: Vec<f64>,
    /// How many labels each row has. Empty unless the file is multilabel.
    pub label_counts: Vec<usize>,
    /// Each row's `qid`. Empty unless they were asked for.
    pub query_ids: Vec<i64>,
}

impl Table {
    fn append(&mut self, chunk: &Chunk) -> Result<()> {
        self.width = self.width.max(chunk.width);
        self.rows.append(&chunk.block, self.width)?;
        extend(&mut self.labels, chunk.labels.iter().copied())?;
        extend(&mut self.label_counts, chunk.label_counts.iter().copied())?;
        extend(&mut self.query_ids, chunk.query_ids.iter().copied())
    }

    fn split_off(&mut self, row: usize) -> Result<Self> {
        let label = self.label_counts.get(..row).map_or(row, |counts| counts.iter().sum());
        Ok(Self {
            rows: self.rows.split_off(row)?,
            width: self.width,
            labels: split_off(&mut self.labels, label)?,
            label_counts: split_off(&mut self.label_counts, row)?,
            query_ids: split_off(&mut self.query_ids, row)?,
        })
    }
}

/// Puts the file's next bytes into the buffer, and returns their number: 0 at the end.
pub type Source<'a> = &'a mut (dyn FnMut(&mut [u8]) -> Result<usize> + Send);

/// Cuts a stream into chunks of whole lines.
#[derive(Default)]
struct Lines {
    unfinished: Vec<u8>,
    bytes: usize,
    ended: bool,
}

impl Lines {
    fn fill(&mut self, runtime: &Runtime, source: Source, chunk: &mut Chunk) -> Result<()> {
        let Chunk { text, len, .. } = chunk;
        let step = pipeline::chunk_bytes(self.bytes);
        let mut filled = self.unfinished.len();
        lengthen(text, filled)?;
        text[..filled].copy_from_slice(&self.unfinished);
        *len = loop {
            runtime.check()?;
            lengthen(text, filled + step + PADDING)?;
            let (start, count) = (filled, source(&mut text[filled..filled + step])?);
            (filled, self.bytes) = (filled + count, self.bytes + count);
            if count == 0 {
                self.ended = true;
                // Carriage returns end lines only in a file that has no line feed. Elsewhere one
                // may stand in a comment, whose rest must not become a row.
                if filled == self.bytes {
                    text[..filled].iter_mut().filter(|b| **b == b'\r').for_each(|b| *b = b'\n');
                }
                text[filled] = b'\n';
                filled += 1;
                break filled;
            }
            if let Some(last) = memchr::memrchr(b'\n', &text[start..filled]) {
                break start + last + 1;
            }
        };
        self.unfinished = alloc::copy(&text[*len..filled], "a line")?;
        Ok(())
    }
}

/// Reads one file, whole or in parts.
pub struct Reader {
    name: String,
    options: Options,
    lines: Lines,
    lines_parsed: usize,
    pending: Table,
}

impl Reader {
    /// `name` is what errors call the file.
    pub fn new(name: String, options: Options) -> Self {
        let pending = Table {
            rows: Rows::new(options.precision),
            width: 0,
            labels: Vec::new(),
            label_counts: Vec::new(),
            query_ids: Vec::new(),
        };
        Self { name, options, lines: Lines::default(), lines_parsed: 0, pending }
    }

    /// The rest of the file. With `batch`, only the next few batches of that many rows: the file's
    /// last batch may be short, and after it there are no rows.
    pub fn read(
        &mut self,
        runtime: &Runtime,
        source: Source,
        batch: Option<usize>,
    ) -> Result<Table> {
        let Self { name, options, lines, lines_parsed, pending } = self;
        let batch = batch.unwrap_or(usize::MAX).max(1);
        let enough = AtomicBool::new(false);
        let read = |chunk: &mut Chunk| {
            lines.fill(runtime, source, chunk)?;
            Ok(!lines.ended && !enough.load(Ordering::Relaxed))
        };
        let write = |chunk: &Chunk| {
            *lines_parsed += chunk.lines;
            if let Some(fault) = &chunk.fault {
                return Err(Error::Invalid(format!("{name}, line {}: {fault}", *lines_parsed + 1)));
            }
            pending.append(chunk)?;
            enough.store(pending.rows.count() >= batch, Ordering::Relaxed);
            Ok(())
        };
        pipeline::run(runtime, read, |chunk| chunk.parse(options), write)?;
        let count = pending.rows.count();
        let rest = pending.split_off(if lines.ended { count } else { count / batch * batch })?;
        Ok(std::mem::replace(pending, rest))
    }
}
