//! The hashing trick, with exactly the results of scikit-learn's `HashingVectorizer`.
//!
//! A document is folded (`alphabet`), split (`terms`), hashed, summed (`tally`) and weighted.

mod alphabet;
mod tally;
mod terms;
mod weights;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

pub use alphabet::{Alphabet, Casing, Character, Describe};
pub use weights::{Norm, Weights};

use super::buffers::push;
use super::rows::Block;
use super::{Floats, Integers, Precision, Rows, pipeline};
use crate::Result;
use crate::error::ensure;
use crate::kernels::text::{PADDING, murmur3};
use crate::runtime::{Runtime, alloc};
use tally::Tally;
use terms::Terms;

/// What the n-grams are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Analyzer {
    /// Runs of two or more word characters.
    Word,
    /// Characters.
    Char,
    /// Characters within one word, which has a space on each side.
    CharInWord,
}

/// Which terms there are, and where they go.
pub struct Options {
    /// The lengths of the n-grams.
    pub ngrams: RangeInclusive<usize>,
    /// The number of columns.
    pub columns: u32,
    /// Whether half of all terms count negatively.
    pub alternate_sign: bool,
    /// The folded words to leave out.
    pub stop_words: foldhash::HashSet<Vec<u8>>,
}

/// A batch of documents, for a [`Source`] to fill.
#[derive(Default)]
pub struct Documents {
    text: Vec<u8>,
    ends: Vec<usize>,
    first_row: usize,
    wanted_bytes: usize,
}

impl Documents {
    /// Adds a document: UTF-8, in which surrogates are allowed.
    pub fn push(&mut self, document: &[u8]) -> Result<()> {
        alloc::reserve(&mut self.text, document.len() + PADDING, "a document")?;
        self.text.extend_from_slice(document);
        push(&mut self.ends, self.text.len())
    }

    /// The row that the next document will have.
    pub fn next_row(&self) -> usize {
        self.first_row + self.ends.len()
    }

    /// Whether the batch is large enough.
    pub fn is_full(&self) -> bool {
        self.size() >= self.wanted_bytes
    }

    /// Empty documents take room too.
    fn size(&self) -> usize {
        self.text.len() + size_of_val(&self.ends[..])
    }

    fn pad(&mut self) {
        self.text.extend([0; PADDING]);
    }
}

/// Adds documents until the batch is full (true) or there are no more (false).
pub type Source<'a> = &'a mut (dyn FnMut(&mut Documents) -> Result<bool> + Send);

#[derive(Default)]
struct Chunk {
    documents: Documents,
    terms: Terms,
    tally: Tally,
    block: Block<u32>,
}

/// Turns documents into sparse rows.
pub struct Hasher {
    alphabet: Arc<Alphabet>,
    options: Options,
}

impl Hasher {
    /// Checks the options.
    pub fn new(alphabet: Arc<Alphabet>, options: Options) -> Result<Self> {
        let Options { ngrams, columns, .. } = &options;
        ensure!(
            *ngrams.start() >= 1 && !ngrams.is_empty(),
            "ngram_range must have 1 <= min_n <= max_n, not {:?}",
            (ngrams.start(), ngrams.end())
        );
        ensure!((1..1 << 31).contains(columns), "n_features must be 1 to 2**31 - 1, not {columns}");
        Ok(Self { alphabet, options })
    }

    /// One row for each document.
    pub fn transform(
        &self,
        runtime: &Runtime,
        source: Source,
        describe: Describe,
        weights: Weights,
        precision: Precision,
    ) -> Result<Rows> {
        let columns = self.options.columns;
        ensure!(
            weights.idf.is_none_or(|idf| idf.len() == columns as usize),
            "idf must have one value for each of the {columns} columns"
        );
        self.stream(runtime, source, describe, (weights, precision), |_| ())
    }

    /// Like [`transform`](Self::transform), with the idf of these documents, which it also returns.
    pub fn fit_transform(
        &self,
        runtime: &Runtime,
        source: Source,
        describe: Describe,
        weights: Weights,
    ) -> Result<(Rows, Vec<f64>)> {
        let mut idf = alloc::zeros::<f64>(self.options.columns as usize, "the idf")?;
        let counts = (Weights::default(), Precision::Double);
        let mut rows = self.stream(runtime, source, describe, counts, |columns| {
            columns.iter().for_each(|&column| idf[column as usize] += 1.0);
        })?;
        let count = rows.count();
        weights::invert_frequencies(&mut idf, count);
        let Rows { starts, columns: Integers::Narrow(columns), values: Floats::Double(values) } =
            &mut rows
        else {
            unreachable!("hashed columns fit 32 bits, and the counts are doubles");
        };
        let weights = Weights { idf: Some(&idf), ..weights };
        weights.apply_to_all(runtime, (count, starts), bytemuck::cast_slice(columns), values)?;
        Ok((rows, idf))
    }

    /// Calls `take` with each term of one document, and the term's column.
    pub fn terms(
        &self,
        runtime: &Runtime,
        document: &[u8],
        describe: Describe,
        mut take: impl FnMut(&[u8], u32) -> Result<()>,
    ) -> Result<()> {
        let Chunk { mut documents, mut terms, .. } = Chunk::default();
        documents.push(document)?;
        documents.pad();
        terms.split(runtime, self, (&documents.text, document.len()), 0, describe)?;
        terms.visit(self, |run| {
            runtime.check()?;
            run.spans().try_for_each(|span| {
                take(&terms.joined[span.clone()], self.key(&terms.joined, span) / 2)
            })
        })
    }

    /// `observe` sees the columns of every row once.
    fn stream(
        &self,
        runtime: &Runtime,
        source: Source,
        describe: Describe,
        (weights, precision): (Weights, Precision),
        mut observe: impl FnMut(&[u32]) + Send,
    ) -> Result<Rows> {
        let Options { ngrams, columns, .. } = &self.options;
        // A chunk's rows should fit the cache, and characters give many more terms than words.
        let lengths = (ngrams.end() - ngrams.start() + 1).min(16);
        let growth = lengths * if self.alphabet.analyzer == Analyzer::Word { 1 } else { 4 };
        let (mut rows, mut next_row, mut bytes) = (Rows::new(precision), 0, 0);
        let read = |Chunk { documents, .. }: &mut Chunk| {
            documents.text.clear();
            documents.ends.clear();
            documents.first_row = next_row;
            documents.wanted_bytes = pipeline::chunk_bytes(bytes * growth) / growth;
            let more = source(documents)?;
            (next_row, bytes) = (documents.next_row(), bytes + documents.size());
            documents.pad();
            Ok(more)
        };
        let work = |Chunk { documents, terms, tally, block }: &mut Chunk| {
            block.clear();
            let mut start = 0;
            for (row, &end) in (documents.first_row..).zip(&documents.ends) {
                terms.split(
                    runtime,
                    self,
                    (&documents.text[start..], end - start),
                    row,
                    describe,
                )?;
                self.count(runtime, terms, tally)?;
                let first = block.values.len();
                tally.drain_into(block, *columns)?;
                weights.apply(&block.columns[first..], &mut block.values[first..], precision);
                block.end_row()?;
                start = end;
            }
            Ok(())
        };
        pipeline::run(runtime, read, work, |Chunk { block, .. }| {
            observe(&block.columns);
            rows.append(block, (*columns).into())
        })?;
        Ok(rows)
    }

    fn count(&self, runtime: &Runtime, terms: &Terms, tally: &mut Tally) -> Result<()> {
        let (joined, mut unchecked) = (&terms.joined[..], 0);
        terms.visit(
            self,
            #[inline(always)]
            |run| {
                let spans = run.spans();
                unchecked += spans.len() * run.n;
                if unchecked >= terms::RUN {
                    unchecked = 0;
                    runtime.check()?;
                }
                tally.reserve(spans.len(), self.options.columns)?;
                tally.keys.extend(spans.map(|span| self.key(joined, span)));
                Ok(())
            },
        )
    }

    /// A term's key in the [`Tally`].
    #[inline(always)]
    fn key(&self, joined: &[u8], span: Range<usize>) -> u32 {
        let Options { columns, alternate_sign, .. } = self.options;
        let hash = murmur3(&joined[span.start..], span.end - span.start) as i32;
        let column = match columns & (columns - 1) {
            0 => hash.unsigned_abs() & (columns - 1),
            _ => hash.unsigned_abs() % columns,
        };
        column * 2 + u32::from(alternate_sign & (hash < 0))
    }

    #[inline(always)]
    fn is_stop_word(&self, word: &[u8]) -> bool {
        !self.options.stop_words.is_empty() && self.options.stop_words.contains(word)
    }
}
