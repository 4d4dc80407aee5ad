//! Where a sweep finds the columns' coefficients: in the model for sparse rows, so that its cost
//! follows the batch, and in a packed copy for dense rows.

use crate::Result;
use crate::kernels::leader::{Cells, Group, Packed, Scattered};
use crate::kernels::table::LANES;
use crate::kernels::{Real, prefetch};
use crate::runtime::alloc;

pub(super) trait Store {
    /// One class's cells for a row's group number `at`.
    fn cells<'a>(&'a mut self, class: usize, at: usize, group: &'a Group) -> impl Cells;

    /// Starts loading the cells of these columns.
    fn prefetch(&self, _columns: &[usize; LANES]) {}
}

pub(super) struct InPlace<'a, W> {
    pub weights: &'a mut [W],
    pub state: &'a mut [[f32; 2]],
    pub width: usize,
}

impl<W> InPlace<'_, W> {
    #[inline(always)]
    pub fn first<'a, const LIVE: usize>(
        &'a mut self,
        class: usize,
        Group { columns, .. }: &'a Group,
    ) -> Scattered<'a, W, LIVE> {
        let (weights, state) = (&mut self.weights[class..], &mut self.state[class..]);
        Scattered { weights, state, columns, width: self.width }
    }
}

impl<W: Real> Store for InPlace<'_, W> {
    #[inline(always)]
    fn cells<'a>(&'a mut self, class: usize, _: usize, group: &'a Group) -> impl Cells {
        self.first::<LANES>(class, group)
    }

    #[inline(always)]
    fn prefetch(&self, columns: &[usize; LANES]) {
        // A small model stays in the cache.
        for column in columns.iter().filter(|_| self.weights.len() > 1 << 14) {
            prefetch(self.weights.as_ptr().wrapping_add(column * self.width));
            prefetch(self.state.as_ptr().wrapping_add(column * self.width));
        }
    }
}

/// Class after class, in single precision.
pub(super) struct Copied {
    cells: Vec<Packed>,
    width: usize,
    groups: usize,
}

impl Copied {
    pub fn of<W: Real>(model: &InPlace<W>) -> Result<Self> {
        let (width, groups) = (model.width, (model.weights.len() / model.width).div_ceil(LANES));
        let cells = std::iter::repeat_n(Packed::default(), width * groups);
        let mut copy = Self { cells: alloc::collect(cells, "a copy of the model")?, width, groups };
        for (index, (weight, state)) in model.weights.iter().zip(&*model.state).enumerate() {
            let (cells, lane) = copy.place(index);
            cells.weights[lane] = weight.narrow();
            [cells.stiffness[lane], cells.held[lane]] = *state;
        }
        Ok(copy)
    }

    fn place(&mut self, index: usize) -> (&mut Packed, usize) {
        let (column, class) = (index / self.width, index % self.width);
        (&mut self.cells[class * self.groups + column / LANES], column % LANES)
    }

    pub fn write<W: Real>(mut self, model: &mut InPlace<W>) {
        for (index, (weight, state)) in model.weights.iter_mut().zip(&mut *model.state).enumerate()
        {
            let (cells, lane) = self.place(index);
            // One that did not move keeps all its digits.
            if cells.weights[lane] != weight.narrow() {
                *weight = W::from_f64(cells.weights[lane].into());
            }
            *state = [cells.stiffness[lane], cells.held[lane]];
        }
    }
}

impl Store for Copied {
    #[inline(always)]
    fn cells<'a>(&'a mut self, class: usize, at: usize, _: &'a Group) -> impl Cells {
        &mut self.cells[class * self.groups + at]
    }
}
