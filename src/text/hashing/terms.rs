//! A document's terms: its n-grams of words or of characters.

use std::ops::Range;

use super::alphabet::{Describe, STRETCH, decode, width};
use super::{Analyzer, Hasher};
use crate::Result;
use crate::error::ensure;
use crate::kernels::text::{PADDING, space_bits};
use crate::runtime::Runtime;
use crate::text::buffers::{lengthen, push};

/// About the most units, over all of its terms, in a run. Interruptions are noticed between runs.
pub(super) const RUN: usize = 1 << 15;

/// A document as units (words or characters), laid out so that every term is one span of bytes.
#[derive(Default)]
pub(super) struct Terms {
    folded: Vec<u8>,
    /// The units, padded. Words are each followed by one space.
    pub joined: Vec<u8>,
    /// Where each unit begins in `joined`, and then where the next would.
    bounds: Vec<u32>,
}

/// Consecutive terms of `n` units each.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    bounds: &'a [u32],
    pub n: usize,
    gap: u32,
}

impl Run<'_> {
    #[inline(always)]
    pub fn spans(self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let ends = &self.bounds[self.n..];
        self.bounds.iter().zip(ends).map(move |(&start, &end)| start as _..(end - self.gap) as _)
    }
}

impl Terms {
    /// Splits the first `len` bytes of the padded `text`, which is the document in `row`.
    pub fn split(
        &mut self,
        runtime: &Runtime,
        hasher: &Hasher,
        (text, len): (&[u8], usize),
        row: usize,
        describe: Describe,
    ) -> Result<()> {
        let fits = |len: usize| len < u32::MAX as usize - PADDING;
        ensure!(fits(len), "the document in row {row} is larger than 4 GB");
        let len = hasher.alphabet.fold(runtime, text, len, &mut self.folded, describe)?;
        ensure!(fits(len), "the document in row {row} is larger than 4 GB once it is normalised");
        lengthen(&mut self.joined, len + PADDING)?;
        self.bounds.clear();
        if hasher.alphabet.analyzer == Analyzer::Word {
            return self.split_words(runtime, hasher, len);
        }
        let surrogate = self.split_characters(runtime, hasher, len, describe)?;
        let has_terms = hasher.alphabet.analyzer == Analyzer::CharInWord
            || self.bounds.len() > *hasher.options.ngrams.start();
        ensure!(
            !(surrogate && has_terms),
            "the document in row {row} has a lone surrogate, which has no UTF-8 form to hash"
        );
        Ok(())
    }

    /// Keeps the words of two or more characters that are not stop words.
    fn split_words(&mut self, runtime: &Runtime, hasher: &Hasher, len: usize) -> Result<()> {
        let (folded, joined) = (&self.folded[..], &mut self.joined[..]);
        let (mut written, mut after_space) = (0, 0);
        for block in (0..=len).step_by(64) {
            if (block + 64) % STRETCH == 0 {
                runtime.check()?;
            }
            let spaces = space_bits(&folded[block..]);
            let mut ends = spaces & !(spaces << 1 | u64::from(after_space == block));
            let after_last = |spaces: u64| match spaces {
                0 => after_space,
                _ => block + 64 - spaces.leading_zeros() as usize,
            };
            while ends != 0 {
                let end = block + ends.trailing_zeros() as usize;
                let start = after_last(spaces & (ends - 1) & !ends);
                ends &= ends - 1;
                let word = &folded[start..end];
                if word.len() > width(word[0]) && !hasher.is_stop_word(word) {
                    push(&mut self.bounds, written as u32)?;
                    copy_short::<32>(&folded[start..], word.len() + 1, &mut joined[written..]);
                    written += word.len() + 1;
                }
            }
            after_space = after_last(spaces);
        }
        push(&mut self.bounds, written as u32)
    }

    /// Turns each run of whitespace into one space. Returns whether there is a surrogate.
    fn split_characters(
        &mut self,
        runtime: &Runtime,
        hasher: &Hasher,
        len: usize,
        describe: Describe,
    ) -> Result<bool> {
        let (folded, joined) = (&self.folded[..], &mut self.joined[..]);
        // Within words, the text gets a space at both ends; the last comes from the padding.
        let framed = hasher.alphabet.analyzer == Analyzer::CharInWord;
        let frame = usize::from(framed);
        if framed {
            joined[0] = b' ';
            push(&mut self.bounds, 0)?;
        }
        let (mut read, mut written, mut previous) = (0, frame, 0);
        let (mut after_space, mut surrogate) = (framed, false);
        while read < len + frame {
            if read % STRETCH >= STRETCH - 4 {
                runtime.check()?;
            }
            let (code, width) = decode(&folded[read..]);
            let space = hasher.alphabet.is_space(code, describe)?;
            if space & after_space {
                joined[previous] = b' ';
                written = previous + 1;
            } else {
                push(&mut self.bounds, written as u32)?;
                copy_short::<4>(&folded[read..], width, &mut joined[written..]);
                (previous, written) = (written, written + width);
            }
            surrogate |= (0xd800..0xe000).contains(&code);
            (read, after_space) = (read + width, space);
        }
        push(&mut self.bounds, written as u32)?;
        Ok(surrogate)
    }

    /// Hands over every term of the document that was last split.
    #[inline(always)]
    pub fn visit(&self, hasher: &Hasher, mut take: impl FnMut(Run) -> Result<()>) -> Result<()> {
        let analyzer = hasher.alphabet.analyzer;
        let gap = u32::from(analyzer == Analyzer::Word);
        let (least, most) = hasher.options.ngrams.clone().into_inner();
        let mut ngrams = |bounds: &[u32], least: usize| {
            let units = bounds.len() - 1;
            for n in least..most.min(units) + 1 {
                let mut rest = bounds;
                while rest.len() > n {
                    let count = (rest.len() - n).min(RUN >> n.ilog2()).max(1);
                    take(Run { bounds: &rest[..count + n], n, gap })?;
                    rest = &rest[count..];
                }
            }
            Ok(())
        };
        if analyzer != Analyzer::CharInWord {
            return ngrams(&self.bounds, least);
        }
        let mut first = 0;
        for last in 1..self.bounds.len() - 1 {
            if self.joined[self.bounds[last] as usize] == b' ' {
                // A word that is too short for any n-gram counts once, whole.
                ngrams(&self.bounds[first..last + 2], least.min(last + 1 - first))?;
                first = last;
            }
        }
        Ok(())
    }
}

/// Copies `len` bytes between padded buffers, by one move of `USUAL` bytes where that is enough.
#[inline(always)]
fn copy_short<const USUAL: usize>(from: &[u8], len: usize, to: &mut [u8]) {
    to[..USUAL].copy_from_slice(&from[..USUAL]);
    if len > USUAL {
        to[..len].copy_from_slice(&from[..len]);
    }
}
