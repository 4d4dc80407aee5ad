//! Dense matrix products and Cholesky factors, on row-major slices.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::{matmul, triangular};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use super::vector::{add_scaled, dot};
use super::vectorize;
use crate::Result;
use crate::runtime::Runtime;

fn rows_of(values: &[f64], columns: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, values.len() / columns, columns)
}

fn rows_of_mut(values: &mut [f64], columns: usize) -> MatMut<'_, f64> {
    let rows = values.len() / columns;
    MatMut::from_row_major_slice_mut(values, rows, columns)
}

/// `out += a b`, where `out` and `b` have `width` columns.
pub fn add_product(out: &mut [f64], a: &[f64], b: &[f64], width: usize) {
    let b = rows_of(b, width);
    matmul(rows_of_mut(out, width), Accum::Add, rows_of(a, b.nrows()), b, 1.0, Par::Seq);
}

/// `out += a' b`, where `out` and `b` have `width` columns.
pub fn add_transposed_product(out: &mut [f64], a: &[f64], b: &[f64], width: usize) {
    let out = rows_of_mut(out, width);
    let a = rows_of(a, out.nrows()).transpose();
    matmul(out, Accum::Add, a, rows_of(b, width), 1.0, Par::Seq);
}

/// Adds `sign * a' a` to the upper triangle of the `size` x `size` matrix `out`.
pub fn add_gram(out: &mut [f64], sign: f64, a: &[f64], size: usize) {
    add_lower_product(rows_of_mut(out, size).transpose_mut(), sign, rows_of(a, size).transpose());
}

fn add_lower_product(out: MatMut<f64>, sign: f64, a: MatRef<f64>) {
    let (lower, full) = (TriangularLower, Rectangular);
    triangular::matmul(out, lower, Accum::Add, a, full, a.transpose(), full, sign, Par::Seq);
}

/// Replaces the upper triangle by `U` with `U' U = matrix`. False if it is not positive definite.
pub fn factor(matrix: &mut [f64], size: usize, runtime: &Runtime) -> Result<bool> {
    // A panel at a time, so that even a huge factorisation can be interrupted.
    const PANEL: usize = 128;
    let parameters = Default::default();
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<f64>(PANEL, Par::Seq, parameters));
    let mut rest = rows_of_mut(matrix, size).transpose_mut();
    while rest.nrows() > 0 {
        runtime.check()?;
        let panel = PANEL.min(rest.nrows());
        let (mut corner, _, mut below, mut trailing) = rest.split_at_mut(panel, panel);
        let scratch = MemStack::new(&mut scratch);
        if cholesky_in_place(corner.rb_mut(), Default::default(), Par::Seq, scratch, parameters)
            .is_err()
        {
            return Ok(false);
        }
        solve_lower_triangular_in_place(corner.rb(), below.rb_mut().transpose_mut(), Par::Seq);
        add_lower_product(trailing.rb_mut(), -1.0, below.rb());
        rest = trailing;
    }
    Ok(true)
}

/// Takes coordinate `index` out of a factor, leaving a row and a column of the identity.
pub fn remove(factor: &mut [f64], size: usize, index: usize) {
    let mut spare = factor[index * size..][..size].to_vec();
    factor[index * size..][..size].fill(0.0);
    factor[index..].iter_mut().step_by(size).for_each(|entry| *entry = 0.0);
    factor[index * (size + 1)] = 1.0;
    // Givens rotations fold its row into those below.
    vectorize!(_ => for (at, row) in factor.chunks_exact_mut(size).enumerate().skip(index + 1) {
        let length = (row[at] * row[at] + spare[at] * spare[at]).sqrt();
        let (cosine, sine) = (row[at] / length, spare[at] / length);
        for (entry, spare) in row[at..].iter_mut().zip(&mut spare[at..]) {
            (*entry, *spare) = (cosine * *entry + sine * *spare, cosine * *spare - sine * *entry);
        }
    });
}

/// Replaces `vector` by the solution of `U' U x = vector`.
pub fn solve(factor: &[f64], vector: &mut [f64]) {
    let size = vector.len();
    vectorize!(simd => {
        for (index, row) in factor.chunks_exact(size).enumerate() {
            vector[index] /= row[index];
            let solved = vector[index];
            add_scaled(&mut vector[index + 1..], -solved, &row[index + 1..]);
        }
        for (index, row) in factor.chunks_exact(size).enumerate().rev() {
            let known = dot(simd, &row[index + 1..], &vector[index + 1..]);
            vector[index] = (vector[index] - known) / row[index];
        }
    });
}
