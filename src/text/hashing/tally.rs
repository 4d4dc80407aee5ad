//! Sums the hashed terms of a document into one sorted row.

use crate::Result;
use crate::runtime::alloc;
use crate::text::buffers::lengthen;
use crate::text::rows::Block;

/// Below this many keys, clearing a radix sort's counters costs more than comparing.
const RADIX_FROM: usize = 64;

/// The terms seen so far. A key is a column times two, plus one if the term counts negatively.
#[derive(Default)]
pub(super) struct Tally {
    pub keys: Vec<u32>,
    spare: Vec<u32>,
    /// For a document with more terms than there are columns: twice each column's sum, plus one if
    /// it has any term. Empty otherwise.
    dense: Vec<i64>,
}

#[inline(always)]
fn sign(key: u32) -> i64 {
    1 - 2 * i64::from(key & 1)
}

impl Tally {
    /// Makes room for `count` more keys, in memory that is bounded by the number of columns.
    #[inline(always)]
    pub fn reserve(&mut self, count: usize, columns: u32) -> Result<()> {
        if self.keys.len() >= columns as usize {
            self.spill(columns)?;
        }
        if self.keys.capacity() - self.keys.len() < count {
            alloc::reserve(&mut self.keys, count, "a document")?;
        }
        Ok(())
    }

    fn spill(&mut self, columns: u32) -> Result<()> {
        lengthen(&mut self.dense, columns as usize)?;
        for key in self.keys.drain(..) {
            let sum = &mut self.dense[key as usize / 2];
            *sum = (*sum + 2 * sign(key)) | 1;
        }
        Ok(())
    }

    /// Appends the row's entries, and starts afresh. Terms that cancel leave a stored zero.
    pub fn drain_into(&mut self, block: &mut Block<u32>, columns: u32) -> Result<()> {
        if !self.dense.is_empty() || self.keys.len() >= columns as usize {
            self.spill(columns)?;
            block.reserve_entries(columns as usize)?;
            for (column, sum) in self.dense.drain(..).enumerate().filter(|&(_, sum)| sum != 0) {
                block.columns.push(column as u32);
                block.values.push((sum >> 1) as f64);
            }
            return Ok(());
        }
        self.sort(columns)?;
        let count = self.keys.len();
        block.reserve_entries(count)?;
        let start = block.values.len();
        block.columns.resize(start + count, 0);
        block.values.resize(start + count, 0.0);
        let (columns, values) = (&mut block.columns[start..], &mut block.values[start..]);
        // Repeats are too irregular to predict, so each key overwrites its column's entry.
        let (mut entries, mut previous, mut sum) = (0, u32::MAX, 0);
        for key in self.keys.drain(..) {
            let new = key / 2 != previous;
            previous = key / 2;
            entries += usize::from(new);
            sum = std::hint::select_unpredictable(new, 0, sum) + sign(key);
            columns[entries - 1] = previous;
            values[entries - 1] = sum as f64;
        }
        block.columns.truncate(start + entries);
        block.values.truncate(start + entries);
        Ok(())
    }

    /// Orders the keys by column.
    fn sort(&mut self, columns: u32) -> Result<()> {
        let count = self.keys.len();
        if count < RADIX_FROM {
            self.keys.sort_unstable();
            return Ok(());
        }
        lengthen(&mut self.spare, count)?;
        self.spare.truncate(count);
        match (count, (columns - 1).ilog2() + 1) {
            (..512, ..=21) => self.radix_sort::<128, 3>(),
            (..512, _) => self.radix_sort::<256, 4>(),
            (_, ..=20) => self.radix_sort::<1024, 2>(),
            _ => self.radix_sort::<2048, 3>(),
        }
        Ok(())
    }

    /// Least significant digit first. There are fewer keys than columns, so counts fit 32 bits.
    fn radix_sort<const BASE: usize, const DIGITS: usize>(&mut self) {
        let digit =
            |key: u32, place: usize| (key >> (1 + place as u32 * BASE.ilog2())) as usize % BASE;
        let mut offsets = [[0u32; BASE]; DIGITS];
        for &key in &self.keys {
            for (place, counts) in offsets.iter_mut().enumerate() {
                counts[digit(key, place)] += 1;
            }
        }
        let mut totals = [0; DIGITS];
        for value in 0..BASE {
            for (offsets, total) in offsets.iter_mut().zip(&mut totals) {
                *total += std::mem::replace(&mut offsets[value], *total);
            }
        }
        for (place, offsets) in offsets.iter_mut().enumerate() {
            let sorted = &mut self.spare[..];
            for &key in &self.keys {
                let offset = &mut offsets[digit(key, place)];
                sorted[*offset as usize] = key;
                *offset += 1;
            }
            std::mem::swap(&mut self.keys, &mut self.spare);
        }
    }
}
