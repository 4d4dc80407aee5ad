//! A CSR matrix that grows by blocks of rows.

use super::buffers::{PURPOSE, extend, push, split_off};
use crate::Result;
use crate::runtime::alloc;

/// The type of a matrix's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// `f32`
    Single,
    /// `f64`
    Double,
}

/// Positions, in 32 bits for as long as they fit.
#[derive(Debug, PartialEq)]
pub enum Integers {
    /// None is above `i32::MAX`.
    Narrow(Vec<i32>),
    /// Any size.
    Wide(Vec<i64>),
}

/// Values of either [`Precision`].
#[derive(Debug, PartialEq)]
pub enum Floats {
    /// [`Precision::Single`]
    Single(Vec<f32>),
    /// [`Precision::Double`]
    Double(Vec<f64>),
}

/// Sparse rows, each with ascending and distinct columns.
#[derive(Debug, PartialEq)]
pub struct Rows {
    /// Where each row begins, and then where the last one ends.
    pub starts: Integers,
    /// The column of each entry.
    pub columns: Integers,
    /// The value of each entry.
    pub values: Floats,
}

/// The rows of one chunk, before they join the matrix.
#[derive(Default)]
pub(super) struct Block<C> {
    pub ends: Vec<usize>,
    pub columns: Vec<C>,
    pub values: Vec<f64>,
}

impl<C> Block<C> {
    pub fn clear(&mut self) {
        self.ends.clear();
        self.columns.clear();
        self.values.clear();
    }

    pub fn reserve_entries(&mut self, count: usize) -> Result<()> {
        alloc::reserve(&mut self.columns, count, PURPOSE)?;
        alloc::reserve(&mut self.values, count, PURPOSE)
    }

    pub fn end_row(&mut self) -> Result<()> {
        push(&mut self.ends, self.values.len())
    }
}

impl Integers {
    /// The position at `index`.
    pub fn get(&self, index: usize) -> usize {
        match self {
            Self::Narrow(values) => values[index] as usize,
            Self::Wide(values) => values[index] as usize,
        }
    }

    /// Appends positions, of which none is above `most`.
    fn extend(&mut self, more: impl ExactSizeIterator<Item = u64>, most: u64) -> Result<()> {
        if let Self::Narrow(values) = self
            && most > i32::MAX as u64
        {
            *self = Self::Wide(alloc::collect(values.iter().map(|&v| v.into()), PURPOSE)?);
        }
        match self {
            Self::Narrow(values) => extend(values, more.map(|value| value as i32)),
            Self::Wide(values) => extend(values, more.map(|value| value as i64)),
        }
    }

    fn split_off(&mut self, at: usize) -> Result<Self> {
        match self {
            Self::Narrow(values) => split_off(values, at).map(Self::Narrow),
            Self::Wide(values) => split_off(values, at).map(Self::Wide),
        }
    }
}

impl Rows {
    pub(super) fn new(precision: Precision) -> Self {
        let values = match precision {
            Precision::Single => Floats::Single(Vec::new()),
            Precision::Double => Floats::Double(Vec::new()),
        };
        Self { starts: Integers::Narrow(vec![0]), columns: Integers::Narrow(Vec::new()), values }
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        match &self.starts {
            Integers::Narrow(starts) => starts.len() - 1,
            Integers::Wide(starts) => starts.len() - 1,
        }
    }

    /// Appends a block whose columns are all below `width`.
    pub(super) fn append<C>(&mut self, block: &Block<C>, width: u64) -> Result<()>
    where
        C: Copy + Into<u64>,
    {
        let stored = self.starts.get(self.count());
        let ends = block.ends.iter().map(|end| (stored + end) as u64);
        self.starts.extend(ends, (stored + block.values.len()) as u64)?;
        self.columns.extend(block.columns.iter().map(|&column| column.into()), width)?;
        match &mut self.values {
            Floats::Single(values) => extend(values, block.values.iter().map(|&v| v as f32)),
            Floats::Double(values) => extend(values, block.values.iter().copied()),
        }
    }

    /// Removes the rows from `row` on, and returns them.
    pub(super) fn split_off(&mut self, row: usize) -> Result<Self> {
        let (entry, count) = (self.starts.get(row), self.count());
        let mut starts = Integers::Narrow(Vec::new());
        let shifted = (row..count + 1).map(|row| (self.starts.get(row) - entry) as u64);
        starts.extend(shifted, (self.starts.get(count) - entry) as u64)?;
        self.starts.split_off(row + 1)?;
        let values = match &mut self.values {
            Floats::Single(values) => Floats::Single(split_off(values, entry)?),
            Floats::Double(values) => Floats::Double(split_off(values, entry)?),
        };
        Ok(Self { starts, columns: self.columns.split_off(entry)?, values })
    }
}
