//! Sums of the rows' Hessians, `x x'` times the curvature of the row's loss, on chosen columns.

use super::vector::add_scaled;
use super::{Rows, linalg, vectorize, with_rows};
use crate::Result;
use crate::matrix::View;
use crate::runtime::alloc;

const PURPOSE: &str = "the Hessian";
/// Rows in one matrix product.
const PANEL: usize = 128;

/// The columns of a Hessian block. The intercept takes the slot after them.
pub struct Selection<'a> {
    /// The chosen columns, ascending.
    pub columns: &'a [u32],
    /// What to subtract from each.
    pub shifts: &'a [f64],
    /// For each column, one more than its slot, or 0 if it is not chosen. A [`Gram`] of dense
    /// rows needs none.
    pub slots: &'a [u32],
    /// The intercept's value in every row: 1, or 0 if there is none.
    pub bias: f64,
}

/// Reads rows as `(slot, value)` pairs: the chosen columns less their shifts, and the intercept.
pub struct ShiftedRows<'a> {
    selection: &'a Selection<'a>,
    /// The entries of an empty row.
    blank: Vec<(usize, f64)>,
    entries: Vec<(usize, f64)>,
}

impl<'a> ShiftedRows<'a> {
    pub fn new(selection: &'a Selection<'a>) -> Self {
        let shifts = selection.shifts.iter().map(|shift| -shift).enumerate();
        let bias = (selection.columns.len(), selection.bias);
        let blank = shifts.filter(|entry| entry.1 != 0.0).chain([bias]).collect();
        Self { selection, blank, entries: Vec::new() }
    }

    pub fn read(&mut self, view: &View, row: u32) -> &[(usize, f64)] {
        let Selection { shifts, slots, .. } = *self.selection;
        self.entries.clone_from(&self.blank);
        with_rows!(view, rows => for (column, value) in rows.entries(row) {
            let Some(slot) = (slots[column] as usize).checked_sub(1) else { continue };
            if shifts[slot] == 0.0 {
                self.entries.push((slot, value.into()));
            } else {
                let at = self.blank.partition_point(|entry| entry.0 < slot);
                self.entries[at].1 += f64::from(value);
            }
        });
        &self.entries
    }
}

/// One thread's sum. The sigmoid's row Hessian is a number. The softmax's is `diag(q) - q q' / s`,
/// for probabilities `q` that are weighted by `s`.
pub struct Gram<'a> {
    selection: &'a Selection<'a>,
    width: usize,
    /// Whether rows are so short that their own products beat a matrix product.
    by_entries: bool,
    /// The upper triangle, all but the softmax's first term.
    sum: Vec<f64>,
    /// The upper triangle of the softmax's first term, for each class.
    by_class: Vec<f64>,
    /// Rows that wait for the next product, and their curvatures.
    panel: Vec<f64>,
    curvatures: Vec<f64>,
    scaled: Vec<f64>,
    reader: ShiftedRows<'a>,
}

impl<'a> Gram<'a> {
    /// An empty sum.
    pub fn new(selection: &'a Selection<'a>, width: usize, by_entries: bool) -> Result<Self> {
        let slots = selection.columns.len() + 1;
        let (size, panel) = (slots * width, if by_entries { 0 } else { PANEL });
        Ok(Self {
            selection,
            width,
            by_entries,
            sum: alloc::zeros(size.saturating_mul(size), PURPOSE)?,
            by_class: alloc::zeros(
                if width > 1 && !by_entries { size * slots } else { 0 },
                PURPOSE,
            )?,
            panel: alloc::with_capacity(panel * slots, PURPOSE)?,
            curvatures: Vec::new(),
            scaled: alloc::zeros(if width > 1 { panel * size } else { 0 }, PURPOSE)?,
            reader: ShiftedRows::new(selection),
        })
    }

    /// Adds a row, given its sigmoid's curvature or its softmax's weighted probabilities.
    pub fn add(&mut self, view: &View, row: u32, curvature: &[f64]) {
        if self.by_entries {
            self.reader.read(view, row);
            self.reader.entries.sort_unstable_by_key(|entry| entry.0);
            return vectorize!(_ => self.add_entries(curvature));
        }
        let Selection { columns, shifts, slots, bias } = *self.selection;
        let scale = if let [curvature] = curvature { curvature.sqrt() } else { 1.0 };
        let first = self.panel.len();
        self.panel.resize(first + columns.len() + 1, bias * scale);
        let values = &mut self.panel[first..][..columns.len()];
        with_rows!(view,
            rows => {
                values.iter_mut().zip(shifts).for_each(|(value, shift)| *value = -shift * scale);
                for (column, value) in rows.entries(row) {
                    if let Some(slot) = (slots[column] as usize).checked_sub(1) {
                        values[slot] = (f64::from(value) - shifts[slot]) * scale;
                    }
                }
            },
            rows => vectorize!(_ => {
                let (row, targets) = (rows.row(row), values.iter_mut().zip(shifts));
                if columns.len() == row.len() {
                    for ((value, shift), &x) in targets.zip(row) {
                        *value = (f64::from(x) - shift) * scale;
                    }
                } else {
                    for ((value, shift), &at) in targets.zip(columns) {
                        *value = (f64::from(row[at as usize]) - shift) * scale;
                    }
                }
            })
        );
        self.curvatures.extend_from_slice(curvature);
        if self.curvatures.len() == PANEL * self.width {
            self.flush();
        }
    }

    #[inline(always)]
    fn add_entries(&mut self, curvature: &[f64]) {
        let (width, size) = (self.width, (self.selection.columns.len() + 1) * self.width);
        let weight: f64 = curvature.iter().sum();
        for (index, &(slot, value)) in self.reader.entries.iter().enumerate() {
            for (class, own) in curvature.iter().enumerate() {
                let line = &mut self.sum[(slot * width + class) * size..][..size];
                for &(other, other_value) in &self.reader.entries[index..] {
                    let term = own * value * other_value;
                    line[other * width + class] += term;
                    if width > 1 {
                        add_scaled(&mut line[other * width..], -term / weight, curvature);
                    }
                }
            }
        }
    }

    fn flush(&mut self) {
        let (width, slots) = (self.width, self.selection.columns.len() + 1);
        if width == 1 {
            linalg::add_gram(&mut self.sum, 1.0, &self.panel, slots);
        } else {
            let rows = || self.panel.chunks_exact(slots).zip(self.curvatures.chunks_exact(width));
            for (class, sum) in self.by_class.chunks_exact_mut(slots * slots).enumerate() {
                for (scaled, (values, weighted)) in self.scaled.chunks_exact_mut(slots).zip(rows())
                {
                    let root = weighted[class].sqrt();
                    scaled
                        .iter_mut()
                        .zip(values)
                        .for_each(|(scaled, value)| *scaled = value * root);
                }
                linalg::add_gram(sum, 1.0, &self.scaled[..self.panel.len()], slots);
            }
            for (scaled, (values, weighted)) in
                self.scaled.chunks_exact_mut(slots * width).zip(rows())
            {
                let scale = weighted.iter().sum::<f64>().sqrt().recip();
                for (scaled, value) in scaled.chunks_exact_mut(width).zip(values) {
                    scaled
                        .iter_mut()
                        .zip(weighted)
                        .for_each(|(scaled, own)| *scaled = value * scale * own);
                }
            }
            linalg::add_gram(
                &mut self.sum,
                -1.0,
                &self.scaled[..self.panel.len() * width],
                slots * width,
            );
        }
        self.panel.clear();
        self.curvatures.clear();
    }

    /// The upper triangle of the sum.
    pub fn finish(mut self) -> Vec<f64> {
        if !self.panel.is_empty() {
            self.flush();
        }
        let (width, slots) = (self.width, self.selection.columns.len() + 1);
        for (index, line) in self.by_class.chunks_exact(slots).enumerate() {
            let (class, slot) = (index / slots, index % slots);
            let target = &mut self.sum[(slot * width + class) * slots * width + class..];
            target.iter_mut().step_by(width).zip(line).for_each(|(sum, term)| *sum += term);
        }
        self.sum
    }
}
