//! Seeded problems for the Rust tests and benchmarks.

use fastlogit::matrix::{Entries, Indices, Values, View};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

/// Rows of unit norm, with noisy labels from a linear model.
pub struct Sample {
    pub columns: usize,
    pub classes: usize,
    pub labels: Vec<u32>,
    values: Vec<f64>,
    /// `indptr` and `indices`, if sparse.
    positions: Option<(Vec<u32>, Vec<u32>)>,
}

/// Numbers between -1 and 1.
pub fn noise(len: usize, seed: u64) -> Vec<f64> {
    let mut rng = Pcg64::seed_from_u64(seed);
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

impl Sample {
    /// Dense, or with up to `longest` entries in a row, in columns as unequally common as words.
    pub fn new(rows: usize, columns: usize, classes: usize, longest: Option<usize>) -> Self {
        let mut rng = Pcg64::seed_from_u64(0);
        let truth = noise(columns * classes, 1);
        let (mut starts, mut indices) = (vec![0], Vec::new());
        let (mut values, mut labels) = (Vec::new(), Vec::new());
        for row in 0..rows {
            let mut used: Vec<usize> = match longest {
                None => (0..columns).collect(),
                Some(longest) => (0..rng.random_range(0..=longest))
                    .map(|_| (columns as f64 + 1.0).powf(rng.random()) as usize - 1)
                    .collect(),
            };
            used.sort_unstable();
            used.dedup();
            let entries = noise(used.len(), rng.random());
            let norm = entries.iter().map(|value| value * value).sum::<f64>().sqrt();
            // The largest score after Gumbel noise is a draw from the softmax.
            let scores = (0..classes).map(|class| {
                let terms = used.iter().zip(&entries).map(|(j, x)| x * truth[j * classes + class]);
                3.0 * terms.sum::<f64>() / norm.max(1e-9) - (-rng.random::<f64>().ln()).ln()
            });
            let drawn = scores.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0;
            labels.push(if row < classes { row } else { drawn } as u32);
            values.extend(entries.iter().map(|value| value / norm));
            indices.extend(used.iter().map(|&column| column as u32));
            starts.push(values.len() as u32);
        }
        Self { columns, classes, labels, values, positions: longest.map(|_| (starts, indices)) }
    }

    pub fn view(&self) -> View<'_> {
        let entries = self.positions.as_ref().map_or(Entries::Dense, |(starts, columns)| {
            Entries::Sparse { starts: Indices::U32(starts), columns: Indices::U32(columns) }
        });
        let values = Values::F64(&self.values);
        View { rows: self.labels.len(), columns: self.columns, values, entries }
    }
}
