//! `halfstep solve`: from files to a file.

use std::ops::ControlFlow;
use std::path::Path;

use halfstep::io::{MatrixFile, read_matrix_with};
use halfstep::{Complex64, Error, Matrix, Order, Precision};
use halfstep_io::{MatrixShape, read_part, read_shape};
use halfstep_kernels::{MatRef, Part, Scalar, Wide};

use crate::arguments::{Common, Solve};
use crate::failure::{Failure, say};
use crate::launch::Job;
use crate::progress::Progress;
use crate::solving::{Solved, Source, solve};
use crate::summary::Summary;

/// The rows and columns of X that are shown when it goes to no file.
const SHOWN: (usize, usize) = (10, 4);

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
        None if arguments.b.is_some() => show(&x, &mut summary),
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
        let b = read(path)?;
        let is_row = is_typed_as_row((&b).into(), part.map_or(a.rows(), |part| part.0), path);
        if is_row {
            say("note", format_args!("{}: its one row is taken as a column", path.display()));
        }
        Ok([a, if is_row { b.transposed() } else { b }])
    }

    fn explain(&self, error: Error) -> Failure {
        let hint = match &error {
            Error::Singular { .. } => Some("--force gives the best x anyway"),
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

fn read(path: &Path) -> Result<Matrix<'static>, Failure> {
    let progress = Progress::new();
    let file = read_matrix_with(path, &mut |done, size| {
        progress.show("reading".to_owned(), if size == 0 { 0.0 } else { done as f64 / size as f64 });
        ControlFlow::Continue(())
    })?;
    drop(progress);
    Ok(noted(file))
}

fn noted(file: MatrixFile) -> Matrix<'static> {
    file.notes.iter().for_each(|note| say("note", note));
    file.matrix
}

/// People type a vector on one line as often as in one column. A `.npy` file says what it means.
fn is_typed_as_row(shape: MatrixShape, n: usize, path: &Path) -> bool {
    let is_npy = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    !is_npy && n > 1 && (shape.rows, shape.columns) == (1, n)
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

fn show(x: &Matrix<'_>, summary: &mut Summary<'_>) {
    for row in 0..x.rows().min(SHOWN.0) {
        let spell = |Complex64 { re, im }| match x.is_complex() {
            true => format!("{:<48}", format!("{re:?}{im:+?}j")),
            false => format!("{re:<24?}"),
        };
        let values: Vec<_> =
            (0..x.columns().min(SHOWN.1)).map(|column| spell(x.entry(row, column))).collect();
        summary.line(if row == 0 { "x" } else { "" }, values.join(" ").trim_end().to_owned());
    }
    if x.rows() > SHOWN.0 || x.columns() > SHOWN.1 {
        summary.line("", format!("... {} x {} in all; -o FILE keeps it", x.rows(), x.columns()));
    }
}
