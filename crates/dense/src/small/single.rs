//! The direct path for one system.

use std::time::Instant;

use halfstep_kernels::{DefaultFloatMode, Machine, Matrix, Order, Precision, memory};

use super::{Factored, Layout, Sides, Tally, shape_for, with_factored, with_vectors};
use crate::api::observer::check_cancelled;
use crate::{Error, Observer, Report, Settings, Stage};

/// A solution that needs no warning.
pub(crate) struct Direct {
    pub(crate) x: Matrix<'static>,
    /// If one was wanted.
    pub(crate) report: Option<Report>,
}

/// Solves A·X = B for shapes that fit, or declines.
pub(crate) fn solve(
    settings: Settings,
    machine: &Machine,
    a: &Matrix<'_>,
    b: &Matrix<'_>,
    wants_report: bool,
    observer: &dyn Observer,
) -> Result<Option<Direct>, Error> {
    let Some(shape) = shape_for(settings, machine.cpu, a.rows(), a.is_complex()) else {
        return Ok(None);
    };
    let _mode = DefaultFloatMode::enter();
    let start = if wants_report { Some(Instant::now()) } else { None };
    check_cancelled(observer)?;
    observer.progress(Stage::Factoring(Precision::F64), 0.0);
    with_factored(shape, |factored| {
        with_vectors(|vectors| factored.factor(a.values(), a.order(), settings.assume, vectors));
        observer.progress(Stage::Factoring(Precision::F64), 1.0);
        factored.solve(settings, machine, b, start, observer)
    })?
}

impl Factored {
    /// Solves with the one matrix that this holds, or declines. There is a report if there is a `start` to time from.
    fn solve(
        &self,
        settings: Settings,
        machine: &Machine,
        b: &Matrix<'_>,
        start: Option<Instant>,
        observer: &dyn Observer,
    ) -> Result<Option<Direct>, Error> {
        if !self.is_any_good() {
            return Ok(None);
        }
        let shape = self.factors.shape();
        let n = b.rows();
        let columns = b.columns();
        let is_complex = shape.is_complex() || b.is_complex();
        let sides = Sides {
            shape,
            b: b.values(),
            b_layout: Layout::new(n, columns, b.order(), b.is_complex()),
            x_layout: Layout::new(n, columns, Order::ColumnMajor, is_complex),
            columns,
            accuracy: settings.accuracy,
            wants_reports: start.is_some(),
            observer,
        };
        let mut x = memory::zeros(sides.vector_len(), sides.vectors_in_each())?;
        let mut tally = Tally::default();
        observer.progress(Stage::Refining(Precision::F64), 0.0);
        if columns > 0 {
            sides.solve_shared(&machine.team, self, 0..sides.vectors_in_each(), &mut x, &mut tally)?;
        }
        if !tally.declined.is_empty() {
            return Ok(None);
        }
        observer.progress(Stage::Refining(Precision::F64), 1.0);

        let report = start.map(|start| {
            let of_columns = tally.qualities.iter().map(|&(_, quality)| quality);
            let quality = of_columns.fold(self.quality_of_matrix(0), super::Quality::worst);
            quality.report(settings, machine, (n, columns), start.elapsed().as_secs_f64())
        });
        let x = Matrix::from_parts(x, is_complex, (n, columns), Order::ColumnMajor);
        Ok(Some(Direct { x: x.expect("allocated in this shape"), report }))
    }
}
