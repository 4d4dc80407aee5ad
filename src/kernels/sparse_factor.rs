//! The sparse Cholesky factor of a sum of outer products.

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::perm::PermRef;
use faer::sparse::linalg::amd;
use faer::sparse::linalg::cholesky::{
    LltRef, SymbolicCholesky, SymmetricOrdering, factorize_symbolic_cholesky,
};
use faer::sparse::linalg::matmul::sparse_sparse_matmul;
use faer::sparse::{SparseColMat, SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Conj, MatMut, Par, Side};

use crate::runtime::{Runtime, alloc};
use crate::{Error, Result};

const PURPOSE: &str = "the sparse Cholesky factor";
/// faer cannot be interrupted, so a factorisation is kept to under a second.
const MOST_MULTIPLICATIONS: f64 = 5e9;

/// Sparse vectors, each with distinct indices.
#[derive(Default)]
pub struct Vectors {
    ends: Vec<usize>,
    indices: Vec<usize>,
    values: Vec<f64>,
    /// The entries in all of their outer products.
    pub pairs: usize,
}

impl Vectors {
    pub fn push(&mut self, entries: &[(usize, f64)]) -> Result<()> {
        alloc::reserve(&mut self.ends, 1, PURPOSE)?;
        alloc::reserve(&mut self.indices, entries.len(), PURPOSE)?;
        alloc::reserve(&mut self.values, entries.len(), PURPOSE)?;
        self.indices.extend(entries.iter().map(|entry| entry.0));
        self.values.extend(entries.iter().map(|entry| entry.1));
        self.ends.push(self.values.len());
        self.pairs += entries.len().pow(2);
        Ok(())
    }

    /// The indices in use, and the sum of the outer products over those alone.
    fn square(mut self, size: usize) -> Result<(Vec<usize>, SparseColMat<usize, f64>)> {
        let mut used = alloc::copy(&self.indices, PURPOSE)?;
        used.sort_unstable();
        used.dedup();
        let mut places = alloc::zeros(size, PURPOSE)?;
        used.iter().enumerate().for_each(|(place, &index)| places[index] = place);
        self.indices.iter_mut().for_each(|index| *index = places[*index]);
        let starts = alloc::collect([0].into_iter().chain(self.ends), PURPOSE)?;
        let pattern = SymbolicSparseColMatRef::new_unsorted_checked(
            used.len(),
            starts.len() - 1,
            &starts,
            None,
            &self.indices,
        );
        let vectors = SparseColMatRef::new(pattern, &self.values);
        let square = vectors.to_row_major().and_then(|by_index| {
            sparse_sparse_matmul(vectors, by_index.as_ref().transpose(), 1.0, Par::Seq)
        });
        Ok((used, square.map_err(|_| shortage(self.pairs))?))
    }
}

fn shortage(entries: usize) -> Error {
    alloc::shortage::<(usize, f64)>(entries, PURPOSE)
}

fn scratch(layout: StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(layout).map_err(|_| alloc::shortage::<u8>(layout.size_bytes(), PURPOSE))
}

pub struct SparseFactor {
    /// What it took to compute: the entries of the matrix, and the multiplications.
    pub entries: usize,
    pub multiplications: f64,
    /// The indices that it covers.
    indices: Vec<usize>,
    pattern: SymbolicCholesky<usize>,
    values: Vec<f64>,
    solution: Vec<f64>,
    scratch: MemBuffer,
}

impl SparseFactor {
    /// Factors the sum of the vectors' outer products, plus `diagonal`.
    /// None if that would take more than `budget` multiplications, or rounding prevents it.
    pub fn new(
        vectors: Vectors,
        diagonal: &[f64],
        budget: f64,
        runtime: &Runtime,
    ) -> Result<Option<Self>> {
        let (indices, mut square) = vectors.square(diagonal.len())?;
        let (size, stored) = (indices.len(), square.compute_nnz());
        for (place, &index) in indices.iter().enumerate() {
            // The ridge serves collinear columns.
            square[(place, place)] = (square[(place, place)] + diagonal[index]) * (1.0 + 1e-12);
        }
        runtime.check()?;
        let (mut order, mut ranks) = (alloc::zeros(size, PURPOSE)?, alloc::zeros(size, PURPOSE)?);
        let count = amd::order(
            &mut order,
            &mut ranks,
            square.symbolic(),
            Default::default(),
            MemStack::new(&mut scratch(amd::order_scratch::<usize>(size, stored))?),
        );
        let multiplications = count.map_err(|_| shortage(stored))?.n_mult_subs_ldl;
        if multiplications > budget.min(MOST_MULTIPLICATIONS) {
            return Ok(None);
        }
        let order = SymmetricOrdering::Custom(PermRef::new_checked(&order, &ranks, size));
        let pattern =
            factorize_symbolic_cholesky(square.symbolic(), Side::Upper, order, Default::default())
                .map_err(|_| shortage(stored))?;
        runtime.check()?;
        let mut values = alloc::zeros(pattern.len_val(), PURPOSE)?;
        let layout = pattern.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default());
        let factored = pattern.factorize_numeric_llt(
            &mut values,
            square.as_ref(),
            Side::Upper,
            Default::default(),
            Par::Seq,
            MemStack::new(&mut scratch(layout)?),
            Default::default(),
        );
        Ok(factored.is_ok().then_some(Self {
            indices,
            entries: stored,
            multiplications,
            solution: alloc::zeros(size, PURPOSE)?,
            scratch: scratch(pattern.solve_in_place_scratch::<f64>(1, Par::Seq))?,
            pattern,
            values,
        }))
    }

    /// The values that a solution reads.
    pub fn stored(&self) -> usize {
        self.values.len()
    }

    /// The solution at each index that it covers, for a right-hand side with all indices.
    pub fn solve(&mut self, vector: &[f64]) -> impl Iterator<Item = (usize, f64)> + use<'_> {
        let Self { indices, pattern, values, solution, scratch, .. } = self;
        solution.iter_mut().zip(&*indices).for_each(|(value, &index)| *value = vector[index]);
        LltRef::new(pattern, values).solve_in_place_with_conj(
            Conj::No,
            MatMut::from_column_major_slice_mut(solution, indices.len(), 1),
            Par::Seq,
            MemStack::new(scratch),
        );
        indices.iter().copied().zip(solution.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn factor(budget: f64) -> Option<SparseFactor> {
        let mut vectors = Vectors::default();
        vectors.push(&[(3, 1.0), (0, 2.0)]).unwrap();
        vectors.push(&[(2, -1.0), (3, 3.0), (0, 1.0)]).unwrap();
        SparseFactor::new(vectors, &[1.0, 9.0, 1.0, 0.0], budget, &Runtime::new(Some(1))).unwrap()
    }

    #[test]
    fn it_solves_for_the_indices_in_use() {
        // There the matrix has the rows (6, -1, 5), (-1, 2, -3) and (5, -3, 10).
        let solution: Vec<_> = factor(100.0).unwrap().solve(&[19.0, 77.0, -6.0, 29.0]).collect();
        assert_eq!(solution.len(), 3);
        for (got, want) in solution.iter().zip([(0, 1.0), (2, 2.0), (3, 3.0)]) {
            assert!(got.0 == want.0 && (got.1 - want.1).abs() < 1e-7, "{solution:?}");
        }
    }

    #[test]
    fn no_vectors_leave_nothing_to_solve() {
        let factor = SparseFactor::new(Vectors::default(), &[1.0], 0.0, &Runtime::new(Some(1)));
        assert_eq!(factor.unwrap().unwrap().solve(&[1.0]).count(), 0);
    }

    #[test]
    fn it_keeps_to_its_budget() {
        assert!(factor(1.0).is_none());
    }
}
