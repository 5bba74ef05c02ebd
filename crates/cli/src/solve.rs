//! `halfstep solve`: from files to a file.

use halfstep::{Complex64, Error, Matrix, Order, Precision};
use halfstep_io::{MatrixShape, read_part, read_shape};
use halfstep_kernels::{MatRef, Part, Scalar, Wide};

use crate::arguments::{Common, Solve};
use crate::failure::Failure;
use crate::launch::Job;
use crate::matrix_files::{as_columns, is_typed_as_row, noted, read};
use crate::solving::{Solved, Source, solve};
use crate::summary::Summary;
use crate::terminal::say;

pub(crate) fn run(arguments: &Solve, common: &Common) -> Result<(), Failure> {
    let output = common.output(arguments.output.as_ref())?;
    let Some(Solved { x, report, grid, is_complex }) =
        solve(arguments, &arguments.factors, arguments.force, common)?
    else {
        return Ok(());
    };
    let mut summary = Summary::new(&report, is_complex);
    summary.grid(grid);
    if arguments.b.is_none() {
        let error = (0..x.rows()).map(|row| (x.entry(row, 0) - 1.0).magnitude()).fold(0.0, f64::max);
        summary.figure("forward_error", error);
        summary.line("forward error", format!("{error:.1e}"));
    }
    match output {
        Some(output) => output.write(&x).map_err(Failure::other)?,
        None if arguments.b.is_some() => summary.show(&x),
        None => {}
    }
    summary.print(common.json)
}

impl Source for Solve {
    fn shapes(&self) -> Result<[MatrixShape; 2], Failure> {
        let a = read_shape(&self.a)?;
        let Some(path) = &self.b else { return Ok([a, MatrixShape { columns: 1, ..a }]) };
        let b = read_shape(path)?;
        Ok([
            a,
            if is_typed_as_row(b, a.rows, path) { MatrixShape { rows: a.rows, columns: 1, ..b } } else { b },
        ])
    }

    fn system(&self, part: Option<(usize, &Part)>, job: &Job) -> Result<[Matrix<'static>; 2], Failure> {
        let a =
            part.map_or_else(|| read(&self.a), |(n, part)| Ok(noted(read_part(&self.a, (n, n), part)?)))?;
        let Some(path) = &self.b else {
            let b = row_sums(&a, part, job).map_err(|failure| failure.about(self.a.display()))?;
            return Ok([a, b]);
        };
        let b = as_columns(read(path)?, part.map_or(a.rows(), |part| part.0), path);
        Ok([a, b])
    }

    fn explain(&self, error: Error) -> Failure {
        let hint = match &error {
            Error::NotPositiveDefinite { .. } => Some("without --assume, it is solved by LU"),
            Error::NotConverged { attempts }
                if attempts.iter().all(|attempt| attempt.precision != Precision::F64) =>
            {
                Some("without --no-fallback, wider factors are tried")
            }
            _ => None,
        };
        let file = match (&error, &self.b) {
            (Error::RightHandSide { .. }, Some(b)) => b,
            _ => &self.a,
        };
        let failure = Failure::from(error).about(file.display());
        hint.into_iter().fold(failure, Failure::with_hint)
    }
}

fn row_sums(a: &Matrix<'_>, part: Option<(usize, &Part)>, job: &Job) -> Result<Matrix<'static>, Failure> {
    if part.is_none() && a.rows() != a.columns() {
        return Err(Error::NotSquare { rows: a.rows(), columns: a.columns() }.into());
    }
    let n = part.map_or(a.rows(), |part| part.0);
    let rows: Vec<_> =
        part.map_or_else(|| (0..n).collect(), |(_, part)| part.rows.iter().cloned().flatten().collect());
    let mut sums = if a.is_complex() {
        sums_at::<Complex64>(a.view(), &rows, n)
    } else {
        sums_at::<f64>(a.view(), &rows, n)
    };
    job.ranks.all().all_reduce(&mut sums, |x, y| x + y)?;
    if !sums.iter().all(|sum| sum.is_finite()) {
        return Err(Failure::bad_input("b = A·ones overflows; give a B"));
    }
    say("note", "no B was given, so b = A·ones, and x should be all ones");
    Ok(Matrix::from_parts(sums, a.is_complex(), (n, 1), Order::ColumnMajor).expect("made in this shape"))
}

/// The parts of `n` values, with the sum of each row of `a` at its place in `rows`.
fn sums_at<W: Wide>(a: MatRef<'_, W>, rows: &[usize], n: usize) -> Vec<f64> {
    let mut sums = vec![W::ZERO; n];
    for (index, line) in a.lines().enumerate() {
        match a.order() {
            Order::RowMajor => line.iter().for_each(|&value| sums[rows[index]] += value),
            Order::ColumnMajor => rows.iter().zip(line).for_each(|(&row, &value)| sums[row] += value),
        }
    }
    bytemuck::cast_vec(sums)
}
