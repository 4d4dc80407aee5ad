//! The mathematics of one row: the log loss of its scores, and the derivatives.

mod sigmoid;
mod softmax;
pub(crate) mod step;

use crate::kernels::vectorize;

/// The losses of a block of rows, with `stride` scores to a row: 1 for the sigmoid, and for the
/// softmax the classes padded with minus infinity to whole vectors. A sigmoid block is padded to
/// whole vectors with rows of weight zero.
pub(crate) struct Losses<'a> {
    pub stride: usize,
    pub labels: &'a [u32],
    pub weights: &'a [f64],
}

impl Losses<'_> {
    /// Returns the weighted loss, and replaces the scores by its slopes. `curvatures` gets the
    /// diagonal of each row's Hessian.
    pub fn differentiate(&self, scores: &mut [f64], curvatures: &mut [f64]) -> f64 {
        vectorize!(simd => match self.stride {
            1 => sigmoid::differentiate(simd, self, scores, curvatures),
            _ => softmax::differentiate(simd, self, scores, curvatures),
        })
    }

    /// Replaces the softmax's slopes by its probabilities times the row's weight.
    pub fn weighted_probabilities(&self, slopes: &mut [f64]) {
        for ((slopes, &label), weight) in
            slopes.chunks_exact_mut(self.stride).zip(self.labels).zip(self.weights)
        {
            slopes[label as usize] = (slopes[label as usize] + weight).max(0.0);
        }
    }

    /// Multiplies each row's `changes` by its Hessian, given what [`Self::differentiate`] left.
    pub fn apply_hessian(&self, slopes: &mut [f64], curvatures: &[f64], changes: &mut [f64]) {
        if self.stride == 1 {
            return changes
                .iter_mut()
                .zip(curvatures)
                .for_each(|(change, curvature)| *change *= curvature);
        }
        self.weighted_probabilities(slopes);
        vectorize!(simd => softmax::apply_hessian(simd, self, slopes, changes));
    }
}
