//! The grammar of a line.

use super::Options;
use crate::kernels::text::leading_digits;
use crate::runtime::alloc;
use crate::text::Precision;
use crate::text::buffers::push;
use crate::text::rows::Block;
use crate::{Error, Result, error::ensure};

/// Files that were joined end to end have one at the start of later lines too.
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Some whole lines, and what they hold.
#[derive(Default)]
pub(super) struct Chunk {
    /// `len` bytes, of which the last ends a line, and then padding.
    pub text: Vec<u8>,
    pub len: usize,
    pub block: Block<u64>,
    pub width: u64,
    pub labels: Vec<f64>,
    pub label_counts: Vec<usize>,
    pub query_ids: Vec<i64>,
    /// The lines that were parsed, and what is wrong with the next, if anything.
    pub lines: usize,
    pub fault: Option<String>,
}

#[inline(always)]
fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | 0x0b..=b'\r')
}

#[inline(always)]
fn ends_row(byte: u8) -> bool {
    matches!(byte, b'\n' | b'#')
}

#[inline(always)]
fn ends_field(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r' | b'#')
}

#[inline(always)]
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    while is_blank(text[0]) {
        text = &text[1..];
    }
    text
}

/// The first field, and what follows it.
fn split_field(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|&byte| ends_field(byte)).unwrap_or(text.len()))
}

fn quoted(field: &[u8]) -> String {
    let shown = String::from_utf8_lossy(&field[..field.len().min(40)]);
    format!("{shown:?}{}", if field.len() > 40 { "..." } else { "" })
}

fn integer<T: std::str::FromStr>(field: &[u8]) -> Option<T> {
    str::from_utf8(field).ok()?.parse().ok()
}

/// A whole field as a number. `nan` and `inf` are taken at their word, but nothing may overflow.
fn number(field: &[u8], role: &str, precision: Precision) -> Result<f64> {
    let Ok(value) = fast_float2::parse::<f64, _>(field) else {
        return Err(Error::Invalid(format!("the {role} {} is not a number", quoted(field))));
    };
    let (stored, name) = match precision {
        Precision::Single => (f64::from(value as f32), "float32"),
        Precision::Double => (value, "float64"),
    };
    ensure!(
        stored.is_finite() || !field.iter().any(u8::is_ascii_digit),
        "the {role} {} is too large for {name}",
        quoted(field)
    );
    Ok(value)
}

#[inline(always)]
fn digits(text: &[u8]) -> (u64, usize) {
    text.first_chunk().map_or((0, 0), |&bytes| leading_digits(bytes))
}

/// A number of ordinary size that fills its field, and what follows it.
#[inline(always)]
fn plain_number(text: &[u8]) -> Option<(f64, &[u8])> {
    let (whole, count) = digits(text);
    if count > 0 && ends_field(text[count]) {
        return Some((whole as u32 as f64, &text[count..]));
    }
    let (value, count) = fast_float2::parse_partial::<f64, _>(text).ok()?;
    (value.abs() <= f32::MAX.into() && ends_field(text[count])).then(|| (value, &text[count..]))
}

/// An `index:value` of the common kind, and what follows it.
#[inline(always)]
fn plain_entry(text: &[u8]) -> Option<(u64, f64, &[u8])> {
    let (mut index, mut count) = digits(text);
    if count == 8 {
        let (low, more) = digits(&text[8..]);
        (index, count) = (index * 10u64.pow(more as u32) + low, 8 + more);
    }
    if count == 0 || text[count] != b':' {
        return None;
    }
    plain_number(&text[count + 1..]).map(|(value, rest)| (index, value, rest))
}

/// Any `index:value`, or the reason why the field is none.
#[inline(never)]
fn any_entry(text: &[u8], precision: Precision) -> Result<(u64, f64, &[u8])> {
    let (field, rest) = split_field(text);
    let Some(colon) = memchr::memchr(b':', field) else {
        return Err(Error::Invalid(format!("expected index:value, not {}", quoted(field))));
    };
    let index = &field[..colon];
    ensure!(index != b"qid", "a qid must come once, straight after the label");
    let Some(index) = integer(index).filter(|&index| index < i64::MAX as u64) else {
        let message = format!("the index {} is not an integer from 0 to 2**63 - 2", quoted(index));
        return Err(Error::Invalid(message));
    };
    Ok((index, number(&field[colon + 1..], "value", precision)?, rest))
}

impl Chunk {
    /// A fault in the text is only noted, since the line's number depends on earlier chunks.
    pub fn parse(&mut self, options: &Options) -> Result<()> {
        self.block.clear();
        self.labels.clear();
        self.label_counts.clear();
        self.query_ids.clear();
        (self.lines, self.width) = (0, 0);
        let text = std::mem::take(&mut self.text);
        let outcome = self.parse_lines(&text, options);
        self.text = text;
        match outcome {
            Err(Error::Invalid(fault)) => self.fault = Some(fault),
            other => other?,
        }
        Ok(())
    }

    fn parse_lines(&mut self, mut text: &[u8], options: &Options) -> Result<()> {
        let beyond = text.len() - self.len;
        while text.len() > beyond {
            text = skip_blanks(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text));
            if !ends_row(text[0]) {
                text = skip_blanks(self.parse_labels(text, options)?);
                text = skip_blanks(self.parse_query(text, options)?);
                text = self.parse_entries(text, options)?;
            }
            if text[0] == b'#' {
                text = &text[memchr::memchr(b'\n', text).unwrap_or(0)..];
            }
            text = &text[1..];
            self.lines += 1;
        }
        Ok(())
    }

    fn parse_labels<'a>(&mut self, text: &'a [u8], options: &Options) -> Result<&'a [u8]> {
        if !options.multilabel
            && let Some((label, rest)) = plain_number(text)
        {
            return push(&mut self.labels, label).map(|()| rest);
        }
        let (field, rest) = split_field(text);
        let unlabelled = field.contains(&b':');
        if !options.multilabel {
            ensure!(
                !unlabelled && !field.contains(&b','),
                "expected one label, not {}; for rows with several or none, pass multilabel=True",
                quoted(field)
            );
            push(&mut self.labels, number(field, "label", Precision::Double)?)?;
            return Ok(rest);
        }
        let first = self.labels.len();
        if !unlabelled {
            for label in field.split(|&byte| byte == b',') {
                push(&mut self.labels, number(label, "label", Precision::Double)?)?;
            }
        }
        self.labels[first..].sort_unstable_by(f64::total_cmp);
        push(&mut self.label_counts, self.labels.len() - first)?;
        Ok(if unlabelled { text } else { rest })
    }

    fn parse_query<'a>(&mut self, text: &'a [u8], options: &Options) -> Result<&'a [u8]> {
        let Some((field, rest)) = text.strip_prefix(b"qid:").map(split_field) else {
            ensure!(!options.query_ids, "the row has no qid, which query_id=True needs");
            return Ok(text);
        };
        let Some(id) = integer(field) else {
            return Err(Error::Invalid(format!(
                "the qid {} is not a 64-bit integer",
                quoted(field)
            )));
        };
        if options.query_ids {
            push(&mut self.query_ids, id)?;
        }
        Ok(rest)
    }

    fn parse_entries<'a>(&mut self, mut text: &'a [u8], options: &Options) -> Result<&'a [u8]> {
        let base = u64::from(!options.zero_based);
        let Block { columns, values, .. } = &mut self.block;
        let first = columns.len();
        let (mut least, mut ascending) = (base, true);
        while !ends_row(text[0]) {
            let (index, value, rest) = match plain_entry(text) {
                Some(entry) => entry,
                None => any_entry(text, options.precision)?,
            };
            ensure!(index >= base, "there is an index 0, but zero_based=False");
            ascending &= index >= least;
            least = index + 1;
            push(columns, index - base)?;
            push(values, value)?;
            text = skip_blanks(rest);
        }
        let (columns, values) = (&mut columns[first..], &mut values[first..]);
        if !ascending {
            sort_row(columns, values)?;
            if let Some(pair) = columns.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(Error::Invalid(format!("the index {} comes twice", pair[0] + base)));
            }
        }
        if let Some(&last) = columns.last() {
            let limit = options.columns.unwrap_or(u64::MAX);
            ensure!(last < limit, "the index {} is beyond n_features={limit}", last + base);
            self.width = self.width.max(last + 1);
        }
        self.block.end_row().map(|()| text)
    }
}

fn sort_row(columns: &mut [u64], values: &mut [f64]) -> Result<()> {
    let mut entries = alloc::collect(columns.iter().copied().zip(values.iter().copied()), "a row")?;
    entries.sort_unstable_by_key(|&(column, _)| column);
    for (position, entry) in entries.into_iter().enumerate() {
        (columns[position], values[position]) = entry;
    }
    Ok(())
}
