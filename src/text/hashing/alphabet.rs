//! Folding: lower-casing, stripping accents and blanking separators, in one pass.
//!
//! The caller says what each character becomes, so that the result follows the Unicode version of
//! the running Python, not that of the compiler. Text is UTF-8 in which surrogates are allowed.

use std::sync::OnceLock;

use super::Analyzer;
use crate::Result;
use crate::error::ensure;
use crate::kernels::text::{Blank, PADDING, fold_ascii};
use crate::runtime::Runtime;
use crate::text::buffers::lengthen;

/// A pass over a huge document looks for an interruption after this many bytes.
pub(super) const STRETCH: usize = 1 << 20;
const PAGE: usize = 256;
const CAPITAL_SIGMA: u32 = 0x3a3;
const FINAL_SIGMA: u32 = 0x3c2;

/// How a character bears on whether a nearby capital sigma ends a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Casing {
    /// It is not part of a cased word.
    Uncased,
    /// It is a cased letter.
    Cased,
    /// It is passed over, like an accent or an apostrophe.
    Ignorable,
}

/// The facts about one code point.
pub struct Character {
    /// What it folds to, in at most [`PADDING`] bytes, with the analyzer's separators as spaces.
    pub folded: Vec<u8>,
    /// Whether it is whitespace.
    pub space: bool,
    /// Its part in the rule for the final sigma.
    pub casing: Casing,
}

/// Describes a range of code points. It is asked about a range when a text first uses it.
pub type Describe<'a> = &'a (dyn Fn(std::ops::Range<u32>) -> Result<Vec<Character>> + Sync);

struct Entry {
    /// The first bytes of the folded form. Where there are more, `long` finds it in the page.
    head: [u8; 4],
    long: u8,
    len: u8,
    space: bool,
    casing: Casing,
}

struct Page {
    entries: [Entry; PAGE],
    long: Vec<Vec<u8>>,
}

/// What every character folds to, for one analyzer.
pub struct Alphabet {
    pub(super) analyzer: Analyzer,
    lowercase: bool,
    pages: Vec<OnceLock<Box<Page>>>,
}

/// The length of the character that begins with `lead`.
#[inline(always)]
pub(super) fn width(lead: u8) -> usize {
    lead.leading_ones().max(1) as usize
}

/// The first code point of `bytes`, and its length.
#[inline(always)]
pub(super) fn decode(bytes: &[u8]) -> (u32, usize) {
    let low = |index: usize| u32::from(bytes[index] & 0x3f);
    match u32::from(bytes[0]) {
        lead @ ..0x80 => (lead, 1),
        lead @ ..0xe0 => ((lead & 0x1f) << 6 | low(1), 2),
        lead @ ..0xf0 => ((lead & 0x0f) << 12 | low(1) << 6 | low(2), 3),
        lead => ((lead & 0x07) << 18 | low(1) << 12 | low(2) << 6 | low(3), 4),
    }
}

impl Alphabet {
    /// `lowercase` and `analyzer` must agree with the descriptions that are later given.
    pub fn new(analyzer: Analyzer, lowercase: bool) -> Self {
        let pages = (0..=char::MAX as usize / PAGE).map(|_| OnceLock::new()).collect();
        Self { analyzer, lowercase, pages }
    }

    #[inline(always)]
    fn look_up(&self, code: u32, describe: Describe) -> Result<(&Entry, &Page)> {
        let number = code as usize / PAGE;
        let page = match self.pages.get(number).and_then(OnceLock::get) {
            Some(page) => page,
            None => self.load(number, describe)?,
        };
        Ok((&page.entries[code as usize % PAGE], page))
    }

    #[cold]
    fn load(&self, number: usize, describe: Describe) -> Result<&Page> {
        ensure!(number < self.pages.len(), "the text is not UTF-8");
        // No lock is held meanwhile, since describing may wait for the interpreter.
        let characters = describe((number * PAGE) as u32..((number + 1) * PAGE) as u32)?;
        ensure!(
            characters.len() == PAGE && characters.iter().all(|c| c.folded.len() <= PADDING),
            "expected {PAGE} characters that fold to at most {PADDING} bytes"
        );
        let mut long = Vec::new();
        let entries = std::array::from_fn(|index| {
            let Character { ref folded, space, casing } = characters[index];
            let head = std::array::from_fn(|byte| folded.get(byte).copied().unwrap_or(0));
            let entry =
                Entry { head, long: long.len() as u8, len: folded.len() as u8, space, casing };
            if folded.len() > head.len() {
                long.push(folded.clone());
            }
            entry
        });
        Ok(self.pages[number].get_or_init(|| Box::new(Page { entries, long })))
    }

    #[inline(always)]
    pub(super) fn is_space(&self, code: u32, describe: Describe) -> Result<bool> {
        match code {
            // As in Python, the four separators before the space count too.
            ..0x80 => Ok(matches!(code, 0x09..=0x0d | 0x1c..=0x20)),
            _ => Ok(self.look_up(code, describe)?.0.space),
        }
    }

    /// Whether the capital sigma at `position` follows a cased letter, and none follows it.
    #[inline(never)]
    fn is_final_sigma(&self, text: &[u8], position: usize, describe: Describe) -> Result<bool> {
        let meets_cased = |positions: &mut dyn Iterator<Item = usize>| {
            for position in positions.filter(|&position| text[position] & 0xc0 != 0x80) {
                match self.look_up(decode(&text[position..]).0, describe)?.0.casing {
                    Casing::Ignorable => {}
                    casing => return Ok(casing == Casing::Cased),
                }
            }
            Result::Ok(false)
        };
        Ok(self.lowercase
            && meets_cased(&mut (0..position).rev())?
            && !meets_cased(&mut (position + 1..text.len()))?)
    }

    /// Folds the first `len` bytes of the padded `text`. Returns the length of the result, which is
    /// padded with spaces.
    pub(super) fn fold(
        &self,
        runtime: &Runtime,
        text: &[u8],
        len: usize,
        folded: &mut Vec<u8>,
        describe: Describe,
    ) -> Result<usize> {
        let blank = match self.analyzer {
            Analyzer::Word => Blank::NonWord,
            Analyzer::Char => Blank::Nothing,
            Analyzer::CharInWord => Blank::Whitespace,
        };
        let (mut read, mut written) = (0, 0);
        while read < len {
            if read > 0 {
                runtime.check()?;
            }
            let stop = len.min(read + STRETCH);
            // Folding can lengthen a text, so the room may run out before its end.
            lengthen(folded, written + stop - read + PADDING)?;
            let folded = &mut folded[..];
            while read < stop && written + PADDING <= folded.len() {
                let (mut code, width) = decode(&text[read..]);
                if width == 1 {
                    let to = &mut folded[written..];
                    let ascii = fold_ascii(&text[read..], self.lowercase, blank, to);
                    let step = ascii.min(len - read);
                    (read, written) = (read + step, written + step);
                    continue;
                }
                if code == CAPITAL_SIGMA && self.is_final_sigma(&text[..len], read, describe)? {
                    code = FINAL_SIGMA;
                }
                let (entry, page) = self.look_up(code, describe)?;
                let count = usize::from(entry.len);
                folded[written..written + 4].copy_from_slice(&entry.head);
                if count > 4 {
                    let whole = &page.long[usize::from(entry.long)];
                    folded[written..written + count].copy_from_slice(whole);
                }
                (read, written) = (read + width, written + count);
            }
        }
        lengthen(folded, written + PADDING)?;
        folded[written..written + PADDING].fill(b' ');
        Ok(written)
    }
}
