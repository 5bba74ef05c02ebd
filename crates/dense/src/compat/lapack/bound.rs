//! LAPACK's bound on a solution from narrow factors: ‖b − Ax‖∞ < √n·ε·‖A‖∞‖x‖∞ in each column, with ε = 2⁻⁵³.
//!
//! For small n this is only a few roundings, so the residual is summed here with twice the precision of `f64`.
//! As in LAPACK, the size of a complex entry of a vector is |re| + |im|.

use halfstep_kernels::{MatRef, Wide};

use crate::ROUNDOFF;

/// Up to this order, the rounding in a caller's own residual often uses up the bound, so it is counted too.
const LARGEST_WITHOUT_ROOM: usize = 2;
/// The rounding errors of terms below this size underflow.
const SMALLEST_TERM: f64 = 1e-304;

/// B − A·X.
#[derive(Clone, Copy)]
pub(super) struct Residual<'a, W> {
    pub(super) a: MatRef<'a, W>,
    pub(super) b: MatRef<'a, W>,
    pub(super) x: MatRef<'a, W>,
}

impl<W: Wide> Residual<'_, W> {
    /// Writes it in column-major order. Returns false if any entry is too near the ends of `f64`'s range to be
    /// accurate.
    pub(super) fn write(self, values: &mut [W]) -> bool {
        for (column, values) in values.chunks_mut(self.a.rows()).enumerate() {
            for (row, value) in values.iter_mut().enumerate() {
                let mut parts = [0.0; 2];
                let mut size = 0.0;
                for (part, sum) in parts.iter_mut().enumerate().take(W::PARTS) {
                    let terms = self.terms(row, column, part);
                    size += terms.clone().map(|term| term.rounded.abs()).sum::<f64>();
                    *sum = accurate_sum(terms);
                }
                if size != 0.0 && !(SMALLEST_TERM..f64::MAX).contains(&size) {
                    return false;
                }
                *value = W::from_parts(parts);
            }
        }
        true
    }

    /// Whether every column is within LAPACK's bound.
    pub(super) fn is_within_bound(self) -> bool {
        let n = self.a.rows();
        let row_sum = |row| (0..n).map(|column| self.a[(row, column)].magnitude()).sum::<f64>();
        let a_norm = (0..n).map(row_sum).fold(0.0, f64::max);
        (0..self.b.columns()).all(|column| {
            let x_size = |row| self.x[(row, column)].parts().map(f64::abs).iter().sum::<f64>();
            let x_norm = (0..n).map(x_size).fold(0.0, f64::max);
            let residual_norm = (0..n).map(|row| self.size(row, column)).fold(0.0, f64::max);
            residual_norm == 0.0 || residual_norm < a_norm * x_norm * ROUNDOFF * (n as f64).sqrt()
        })
    }

    /// The size of an entry, as the bound counts it.
    fn size(self, row: usize, column: usize) -> f64 {
        let size_of_part = |part| {
            let terms = self.terms(row, column, part);
            if self.a.rows() <= LARGEST_WITHOUT_ROOM {
                largest_rounded_sum(terms)
            } else {
                accurate_sum(terms).abs()
            }
        };
        (0..W::PARTS).map(size_of_part).sum()
    }

    /// The terms whose sum is the real (0) or the imaginary (1) `part` of an entry.
    fn terms(self, row: usize, column: usize, part: usize) -> impl Iterator<Item = Term> + Clone {
        let products = (0..self.a.columns()).flat_map(move |inner| {
            let [a_re, a_im] = self.a[(row, inner)].parts();
            let [x_re, x_im] = self.x[(inner, column)].parts();
            let factors =
                if part == 0 { [(-a_re, x_re), (a_im, x_im)] } else { [(-a_re, x_im), (-a_im, x_re)] };
            factors.into_iter().take(W::PARTS).map(|(a, x)| Term::product(a, x))
        });
        std::iter::once(Term { rounded: self.b[(row, column)].parts()[part], error: 0.0 }).chain(products)
    }
}

/// A number that is exactly `rounded + error`.
#[derive(Clone, Copy)]
struct Term {
    rounded: f64,
    error: f64,
}

impl Term {
    fn product(a: f64, b: f64) -> Self {
        let rounded = a * b;
        Self { rounded, error: a.mul_add(b, -rounded) }
    }

    /// Knuth's two-sum.
    fn sum(a: f64, b: f64) -> Self {
        let rounded = a + b;
        let share_of_b = rounded - a;
        Self { rounded, error: (a - (rounded - share_of_b)) + (b - share_of_b) }
    }
}

fn accurate_sum(terms: impl Iterator<Item = Term>) -> f64 {
    let mut total = 0.0;
    let mut errors = 0.0;
    for term in terms {
        let sum = Term::sum(total, term.rounded);
        total = sum.rounded;
        errors += sum.error + term.error;
    }
    total + errors
}

/// The largest absolute value that `f64` arithmetic can give for `terms` that nearly cancel, in any order of
/// summation and with or without fused multiply-adds.
fn largest_rounded_sum(terms: impl Iterator<Item = Term> + Clone) -> f64 {
    // Each product either keeps its error or loses it.
    let exact = accurate_sum(terms.clone());
    let lowest = exact - terms.clone().map(|term| term.error.max(0.0)).sum::<f64>();
    let highest = exact - terms.clone().map(|term| term.error.min(0.0)).sum::<f64>();
    let without_additions = lowest.abs().max(highest.abs());

    // The terms of each sign make up half of the total size, and no partial sum is larger than that. Additions are
    // exact if all terms are multiples of its last place. The last addition cancels, and so loses next to nothing.
    let largest_partial_sum = terms.clone().map(|term| term.rounded.abs()).sum::<f64>() / 2.0;
    let last_place = largest_partial_sum.next_up() - largest_partial_sum;
    if terms.clone().all(|term| term.error == 0.0 && term.rounded % last_place == 0.0) {
        return without_additions;
    }
    let rounded_additions = terms.filter(|term| term.rounded != 0.0).count().saturating_sub(2);
    without_additions + rounded_additions as f64 * last_place / 2.0
}

#[cfg(test)]
mod tests {
    use halfstep_kernels::{Complex64, Order};

    use super::*;

    /// The residual of a 1 x 1 system.
    fn scalar<'a, W>([a, b, x]: &'a [W; 3]) -> Residual<'a, W> {
        let view = |value| MatRef::new(std::slice::from_ref(value), 1, 1, Order::ColumnMajor);
        Residual { a: view(a), b: view(b), x: view(x) }
    }

    #[test]
    fn the_residual_keeps_what_a_rounded_product_loses() {
        let above_one = 1.0 + f64::EPSILON;
        let a = Complex64::new(0.0, above_one);
        let x = Complex64::new(above_one, above_one);
        let mut values = [Complex64::ONE];
        assert!(scalar(&[a, a * x, x]).write(&mut values));
        assert_eq!(values, [Complex64::new(1.0, -1.0) * f64::EPSILON.powi(2)]);
        assert!(!scalar(&[1e-200, 1e-310, 1e-110]).write(&mut [0.0]));
    }

    #[test]
    fn one_unit_in_the_last_place_is_beyond_the_bound_of_a_scalar() {
        assert!(scalar(&[3.0, 1.0, 1.0 / 3.0]).is_within_bound());
        assert!(scalar(&[3.0, 0.0, 0.0]).is_within_bound());
        assert!(!scalar(&[3.0, 3.0, 1f64.next_up()]).is_within_bound());
    }
}
