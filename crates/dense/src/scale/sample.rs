//! Foresees from a few entries how a factorization will go.
//!
//! A late pivot of Cholesky is the variance that one unknown has left, given nearly all the others. In a covariance or
//! kernel matrix, the unknowns most correlated with it explain nearly as much as all do. Those are its *neighbours*.

use halfstep_comm::CommError;
use halfstep_kernels::{Cpu, Wide, vector};

use super::system::ScaledSystem;
use crate::factor::mixed::SampledEnd;
use crate::random::random_vector;

/// The unknowns in the sample. Its cost is that of a fraction of one panel.
const MOST_NEIGHBOURS: usize = 96;
/// The pivots at its end whose geometric mean is taken.
const LAST_PIVOTS: usize = 4;
/// The steps of inverse iteration that estimate its smallest eigenvalue.
const INVERSE_ITERATIONS: usize = 4;
/// Adjacent lines are alike if they differ by less than this share of what distant lines do.
const ALIKE: f64 = 0.25;

/// What the neighbours of one unknown show.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    /// Zeros if they are not positive definite.
    pub(crate) end: SampledEnd,
    /// Whether their indices lie close together too, as they do for points that are sorted or on a grid.
    pub(crate) is_sorted: bool,
}

impl Sample {
    /// For a Hermitian system. All ranks call this together.
    pub(crate) fn new<W: Wide>(system: &ScaledSystem<'_, W>) -> Result<Self, CommError> {
        let n = system.n();
        // Any unknown would do but the very first or last, or one that a grid is likely to have on its edge.
        let centre = (0.618 * n as f64) as usize;
        let neighbours = neighbours_of(system, centre, MOST_NEIGHBOURS.min(n.div_ceil(12)))?;
        let lower_triangle = (0..neighbours.len()).flat_map(|row| (0..=row).map(move |column| (row, column)));
        let entries = scaled_entries(
            system,
            lower_triangle.map(|(row, column)| (neighbours[row], neighbours[column])),
        )?;
        let near = neighbours.iter().filter(|neighbour| neighbour.abs_diff(centre) < n / 6).count();
        let end = match Cholesky::new(system.machine.cpu, entries, neighbours.len()) {
            Some(factor) => {
                SampledEnd { pivot: factor.last_pivot(), eigenvalue: factor.smallest_eigenvalue() }
            }
            None => SampledEnd::default(),
        };
        Ok(Self { end, is_sorted: 3 * near > 2 * neighbours.len() })
    }
}

/// Whether the lines of A that are adjacent in memory are alike, as they are for a smooth kernel of points that are sorted
/// or on a grid. Only on one rank.
pub(super) fn has_sorted_lines<W: Wide>(system: &ScaledSystem<'_, W>) -> bool {
    let n = system.n();
    let cpu = system.machine.cpu;
    // Unscaled, since the scales of two lines that are alike may differ by a factor of two.
    let line = |index: usize| system.a.local.line(index % n);
    let distance = |first: usize, second: usize| {
        let mut difference = line(first).to_vec();
        vector::add_multiple(cpu, &mut difference, -W::ONE, line(second));
        vector::norm(cpu, &difference)
    };
    let indices = [0.146, 0.382, 0.618].map(|share| (share * n as f64) as usize);
    let is_like_next =
        |&index: &usize| distance(index, index + 1) < ALIKE * distance(index, index + 3 * n / 10);
    indices.into_iter().filter(is_like_next).count() >= 2
}

/// The `count` unknowns that are most correlated with `centre`, the closest last.
fn neighbours_of<W: Wide>(
    system: &ScaledSystem<'_, W>,
    centre: usize,
    count: usize,
) -> Result<Vec<usize>, CommError> {
    let n = system.n();
    let row = scaled_entries(system, (0..n).map(|column| (centre, column)))?;
    let diagonal = scaled_entries(system, (0..n).map(|column| (column, column)))?;
    let correlation = |index: usize| row[index].magnitude() / diagonal[index].magnitude().sqrt();
    let mut ranked: Vec<(f64, usize)> = (0..n).map(|index| (correlation(index), index)).collect();
    let by_correlation = |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
    ranked.select_nth_unstable_by(n - count, by_correlation);
    let closest = &mut ranked[n - count..];
    closest.sort_unstable_by(by_correlation);
    Ok(closest.iter().map(|&(_, index)| index).collect())
}

/// The entries of Â at some global rows and columns, on every rank.
fn scaled_entries<W: Wide>(
    system: &ScaledSystem<'_, W>,
    places: impl Iterator<Item = (usize, usize)>,
) -> Result<Vec<W>, CommError> {
    let scaling = &system.equilibration.scaling;
    let scaled = |(row, column): (usize, usize)| {
        let entry = system.a.entry(row, column).unwrap_or(W::ZERO);
        entry.times(scaling.rows.factors[row]).times(scaling.columns.factors[column])
    };
    let mut entries: Vec<W> = places.map(scaled).collect();
    system.a.grid.all().all_reduce(&mut entries, |x, y| x + y)?;
    Ok(entries)
}

/// The factor L of the sample, row after row.
struct Cholesky<W> {
    cpu: Cpu,
    lower: Vec<W>,
    order: usize,
}

impl<W: Wide> Cholesky<W> {
    /// Factors the matrix whose `lower` triangle is given, if that is positive definite.
    fn new(cpu: Cpu, mut lower: Vec<W>, order: usize) -> Option<Self> {
        for row in 0..order {
            let (above, rest) = lower.split_at_mut(start_of_row(row));
            let entries = &mut rest[..=row];
            for column in 0..row {
                let earlier = &above[start_of_row(column)..start_of_row(column + 1)];
                let remainder = entries[column] - vector::dot(cpu, &earlier[..column], &entries[..column]);
                entries[column] = remainder.times(1.0 / earlier[column].to_f64());
            }
            let pivot = (entries[row] - vector::dot(cpu, &entries[..row], &entries[..row])).to_f64();
            if pivot.is_nan() || pivot <= 0.0 {
                return None;
            }
            entries[row] = W::from_f64(pivot.sqrt());
        }
        Some(Self { cpu, lower, order })
    }

    fn row(&self, row: usize) -> &[W] {
        &self.lower[start_of_row(row)..start_of_row(row + 1)]
    }

    /// The geometric mean of the last few pivots.
    fn last_pivot(&self) -> f64 {
        let counted = LAST_PIVOTS.min(self.order);
        let roots = (self.order - counted..self.order).map(|row| self.row(row)[row].to_f64());
        libm::pow(roots.product(), 2.0 / counted as f64)
    }

    /// An estimate from above.
    fn smallest_eigenvalue(&self) -> f64 {
        let mut x: Vec<W> = random_vector(self.order, 2);
        for _ in 0..INVERSE_ITERATIONS {
            let norm = vector::norm(self.cpu, &x);
            vector::divide(self.cpu, &mut x, W::from_f64(norm));
            self.solve_conjugate(&mut x);
        }
        1.0 / vector::norm(self.cpu, &x)
    }

    /// Applies the inverse of the conjugate of L·Lᴴ, which has the same eigenvalues.
    fn solve_conjugate(&self, x: &mut [W]) {
        for row in 0..self.order {
            let entries = self.row(row);
            x[row] = (x[row] - vector::dot(self.cpu, &entries[..row], &x[..row])).over(entries[row]);
        }
        for row in (0..self.order).rev() {
            let entries = self.row(row);
            let solved = x[row].over(entries[row]);
            x[row] = solved;
            vector::add_multiple(self.cpu, &mut x[..row], -solved, &entries[..row]);
        }
    }
}

fn start_of_row(row: usize) -> usize {
    row * (row + 1) / 2
}
