//! Tells whether a matrix could be positive definite, and scales it so that it stays symmetric.

use halfstep_kernels::{Machine, Wide, vector};

use crate::Error;
use crate::condition::Probe;
use crate::equilibrate::{Equilibration, Scales, Scaling, check_finite};
use crate::layout::Share;
use crate::scan::RowSizes;
use crate::system::System;

/// Matrices that are symmetric on paper often differ from their transpose by rounding. Refinement uses all of A, so
/// a difference far below the precision of `f32` costs nothing.
const TOLERANCE: f64 = 1e-9;
/// The test's own rounding can show this much.
const NOISE: f64 = 2e-14;

/// A symmetric or Hermitian matrix with a positive diagonal.
#[derive(Debug)]
pub(crate) struct Hermitian {
    /// With R = C, and a diagonal near one.
    pub(crate) equilibration: Equilibration,
    /// About ‖Â − Âᴴ‖ / ‖Â‖, or zero if that is too small to tell.
    pub(crate) asymmetry: f64,
}

impl Hermitian {
    /// Fails with [`Error::NotPositiveDefinite`] if `a` is plainly not. For most matrices that takes no pass.
    pub(crate) fn new<W: Wide>(machine: &Machine, a: Share<'_, W>) -> Result<Self, Error> {
        let (n, refuse) = (a.rows.n(), |reason: String| Err(Error::NotPositiveDefinite { reason }));
        let not_symmetric = |row: usize| {
            let kind = if W::PARTS == 1 { "symmetric" } else { "Hermitian" };
            refuse(format!("it is not {kind} in row {} (counting from 1)", row + 1))
        };
        let mut edges: Vec<[W; 3]> = (0..n)
            .map(|i| [(i, i), (i, 0), (0, i)].map(|(row, column)| a.entry(row, column).unwrap_or(W::ZERO)))
            .collect();
        a.grid.all().all_reduce(bytemuck::cast_slice_mut::<_, W>(&mut edges), |x, y| x + y)?;
        // A NaN passes these tests, so that the scan can name it.
        let roots: Vec<f64> = edges.iter().map(|[diagonal, ..]| diagonal.to_f64().sqrt()).collect();
        for (row, &[diagonal, below, right]) in edges.iter().enumerate() {
            if diagonal.to_f64() <= 0.0 && diagonal.magnitude().is_finite() {
                return refuse(format!(
                    "its diagonal holds {} in row {} (counting from 1)",
                    diagonal.to_f64(),
                    row + 1
                ));
            }
            let gap = (below - right.conjugate()).magnitude();
            if gap.is_finite() && gap > 1e3 * TOLERANCE * roots[0] * roots[row] {
                return not_symmetric(row);
            }
        }

        let ones = vec![1.0; n];
        let given = RowSizes::new(machine, a, &ones, &ones)?;
        check_finite(a, &given)?;
        let largest_root = vector::largest(machine.cpu, &roots);
        if let Some(row) = (0..n).find(|&row| given.largest[row] > 1.001 * roots[row] * largest_root) {
            return refuse(format!(
                "row {} (counting from 1) has an entry too large for the diagonal",
                row + 1
            ));
        }
        let scales = Scales::new(roots.iter().map(|&root| -libm::ilogb(root)));
        let scaling = Scaling { rows: scales.clone(), columns: scales, has_empty_line: false };
        let equilibration = Equilibration::measure(machine, a, scaling, Some(&given.sums))?;
        // The diagonal is below 4 now, and so is every entry of a positive-definite matrix.
        if equilibration.norm > 4.0 * n as f64 {
            return refuse("it has entries too large for the diagonal".to_owned());
        }

        // Products with a random vector read A in long runs and work on any grid, as comparing entries would not.
        let (random, mut gap) = (Probe::<W>::new(n).b, vec![W::ZERO; n]);
        System::new(machine, a.transposed(), &equilibration).subtract_product(&random, &mut gap)?;
        gap.iter_mut().for_each(|value| *value = -value.conjugate());
        System::new(machine, a, &equilibration).subtract_product(&random, &mut gap)?;
        let row = vector::position_of_largest(machine.cpu, &gap).unwrap_or(0);
        match gap[row].magnitude() / equilibration.norm {
            0.0..=NOISE => Ok(Self { equilibration, asymmetry: 0.0 }),
            asymmetry @ ..=TOLERANCE => Ok(Self { equilibration, asymmetry }),
            _ => not_symmetric(row),
        }
    }
}
