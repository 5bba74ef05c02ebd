//! Matrices that are built from a formula.

use halfstep_kernels::memory::{self, MemoryError};
use halfstep_kernels::{Matrix, Order, Part, Team};

/// The surface of the unit cube, cut into square panels that each carry an even charge.
#[derive(Clone, Copy, Debug)]
pub struct Cube {
    /// Panels along an edge, so that a face has the square of this.
    pub panels: u32,
}

impl Cube {
    /// The capacitance in units of 4πε₀, from Hwang and Mascagni (2004).
    pub const PUBLISHED_CAPACITANCE: f64 = 0.660678;

    /// The number of panels.
    pub fn unknowns(self) -> usize {
        (self.panels as usize).saturating_pow(2).saturating_mul(6)
    }

    /// The potential at the centre of each panel from a unit charge density on each, or a `part` of that matrix.
    pub fn matrix(self, team: &Team, part: Option<&Part>) -> Result<Matrix<'static>, MemoryError> {
        let m = self.panels as usize;
        let h = self.side();
        let n = self.unknowns();
        let (rows, columns) = part.map_or((n, n), Part::shape);
        let mut values = memory::zeros(rows, columns)?;
        let [down, across]: [Vec<usize>; 2] = match part {
            Some(part) => [&part.rows, &part.columns].map(|runs| runs.iter().cloned().flatten().collect()),
            None => [(0..n).collect(), (0..n).collect()],
        };
        let centre = |panel: usize| {
            let face = panel / (m * m);
            let mut point =
                [(face % 2) as f64, ((panel / m % m) as f64 + 0.5) * h, ((panel % m) as f64 + 0.5) * h];
            point.rotate_right(face / 2);
            point
        };
        let centres: Vec<[f64; 3]> = across.iter().copied().map(centre).collect();
        team.for_each(down.into_iter().zip(values.chunks_mut(columns.max(1))), |(panel, row)| {
            let [x, y, z] = centre(panel);
            for (entry, other) in row.iter_mut().zip(&centres) {
                *entry =
                    h * h / ((x - other[0]).powi(2) + (y - other[1]).powi(2) + (z - other[2]).powi(2)).sqrt();
            }
            if let Ok(diagonal) = across.binary_search(&panel) {
                row[diagonal] = 4.0 * h * libm::log1p(std::f64::consts::SQRT_2);
            }
        });
        Ok(Matrix::new(values, rows, columns, Order::RowMajor).expect("allocated in this shape"))
    }

    /// The whole charge, from the densities that hold the surface at potential one.
    pub fn capacitance(self, densities: &[f64]) -> f64 {
        self.side().powi(2) * densities.iter().sum::<f64>()
    }

    fn side(self) -> f64 {
        1.0 / f64::from(self.panels)
    }
}
