//! Determinants and inverses of stacks. Small matrices take the direct path, and the others are factored one by one.

use halfstep_kernels::small::{LANES, Shape};
use halfstep_kernels::{DefaultFloatMode, Machine, Matrix, Order, Team, memory};

use super::determinant::Product;
use crate::api::observer::check_cancelled;
use crate::small::{self, with_factored, with_vectors};
use crate::stack::{LARGEST_SIDE_BY_SIDE, Systems};
use crate::{
    Affected, Assume, Checked, Error, LogDeterminant, Observer, Settings, Solver, Stack, StackOptions,
};

/// Up to this order, solving for the identity on the direct path is the fastest way to an inverse.
const LARGEST_INVERTED_DIRECTLY: usize = 64;
/// The entries of the small matrices that one task takes.
const TASK_ENTRIES: usize = 1 << 14;

/// The determinant of each matrix, and those that have a warning.
pub(crate) fn log_determinants(
    settings: Settings,
    machine: &Machine,
    a: &Stack<'_>,
    observer: &dyn Observer,
) -> Result<(Vec<LogDeterminant>, Option<Affected>), Error> {
    let _mode = DefaultFloatMode::enter();
    let mut found = vec![None; a.count()];
    if let Some(shape) = small::shape_for(settings, machine.cpu, a.rows(), a.is_complex())
        && settings.assume != Assume::PositiveDefinite
    {
        let in_a_task = TASK_ENTRIES.div_ceil(a.rows() * a.rows()).next_multiple_of(at_once(shape));
        let results = machine.team.map(found.chunks_mut(in_a_task).enumerate(), |(task, found)| {
            check_cancelled(observer)?;
            find_directly(shape, a, task * in_a_task, found)
        });
        results.into_iter().collect::<Result<(), Error>>()?;
    }
    let declined = found.iter_mut().enumerate().filter(|(_, found)| found.is_none()).collect();
    let warnings = one_by_one(settings, machine, a, declined, |solver, matrix, found| {
        let Checked { value, warnings } =
            solver.force(true).factor_observed(matrix, observer)?.slogdet_observed(observer)?;
        *found = Some(value);
        Ok(warnings)
    })?;
    Ok((found.into_iter().flatten().collect(), warnings))
}

/// The matrices that the direct path factors together.
fn at_once(shape: Shape) -> usize {
    if shape.is_lockstep() { LANES } else { 1 }
}

/// Finds the determinants of the matrices from the `first` on, where they are clearly good.
fn find_directly(
    shape: Shape,
    a: &Stack<'_>,
    first: usize,
    found: &mut [Option<LogDeterminant>],
) -> Result<(), Error> {
    let len = a.values_in_each();
    let groups = a.values()[first * len..].chunks(at_once(shape) * len).zip(found.chunks_mut(at_once(shape)));
    Ok(with_factored(shape, |factored| {
        for (values, found) in groups {
            with_vectors(|scratch| factored.factor(values, a.order(), Assume::General, scratch));
            for (lane, found) in found.iter_mut().enumerate() {
                if let Some(terms) = factored.reciprocal_determinant(lane) {
                    let LogDeterminant { sign, log_abs } =
                        terms.fold(Product::ONE, Product::times).logarithm();
                    *found = Some(LogDeterminant { sign: sign.conj(), log_abs: 0.0 - log_abs });
                }
            }
        }
    })?)
}

/// The inverse of each matrix, and those that have a warning.
pub(crate) fn inverses(
    settings: Settings,
    machine: &Machine,
    a: &Stack<'_>,
    observer: &dyn Observer,
) -> Result<(Stack<'static>, Option<Affected>), Error> {
    let n = a.rows();
    if n <= LARGEST_INVERTED_DIRECTLY {
        let identity = identity(n)?;
        let b = Stack::new(identity.values(), 1, n, n, a.order()).expect("the identity has this shape");
        let solution = Systems::new(a, &b)?.solve(settings, machine, None, StackOptions::new(), observer)?;
        return Ok((solution.x, solution.warnings));
    }

    let mut values = memory::zeros(a.count(), a.values_in_each())?;
    let places = values.chunks_mut(a.values_in_each()).enumerate().collect();
    let warnings = one_by_one(settings, machine, a, places, |solver, matrix, place| {
        // The column-major inverse of the transpose is the row-major inverse.
        let matrix = if a.order() == Order::RowMajor { matrix.transposed() } else { matrix };
        let inverse = solver.factor_observed(matrix, observer).map_err(|error| match error {
            Error::NotFinite { matrix, row, column, value } if a.order() == Order::RowMajor => {
                Error::NotFinite { matrix, row: column, column: row, value }
            }
            other => other,
        });
        inverse?.write_inverse(place, observer)
    })?;
    Ok((a.like(values, a.count(), a.is_complex()), warnings))
}

pub(crate) fn identity(n: usize) -> Result<Matrix<'static>, Error> {
    let mut values = memory::zeros(n, n)?;
    values.iter_mut().step_by(n + 1).for_each(|entry| *entry = 1.0);
    Ok(Matrix::new(values, n, n, Order::ColumnMajor).expect("allocated in this shape"))
}

/// Lets `work` fill some `places`, each of which comes with the number of its matrix, and counts the warnings.
fn one_by_one<P: Send>(
    settings: Settings,
    machine: &Machine,
    a: &Stack<'_>,
    places: Vec<(usize, P)>,
    work: impl Fn(Solver, Matrix<'_>, P) -> Result<Vec<String>, Error> + Sync,
) -> Result<Option<Affected>, Error> {
    let is_side_by_side = a.rows() <= LARGEST_SIDE_BY_SIDE && places.len() > 1;
    let team = if is_side_by_side { &machine.team } else { &Team::SERIAL };
    let solver = Solver::on_device(settings, machine.parallel_if(!is_side_by_side));
    let results = team.map(places, |(index, place)| (index, work(solver.clone(), a.matrix(index), place)));
    let mut affected = None;
    for (system, result) in results {
        match result {
            Ok(warnings) if warnings.is_empty() => {}
            Ok(warnings) => Affected::note(&mut affected, system, || warnings.join("; ")),
            Err(error) if error.is_fault_of_values() => {
                return Err(Error::InStack { system, error: Box::new(error) });
            }
            Err(error) => return Err(error),
        }
    }
    Ok(affected)
}
