//! The application behind `solve` and `demo`.
//!
//! Its programs are `factor`, `solve`, and both as `factor_and_solve`. Its streams are `a`, `b` and `x`.

use std::time::Instant;

use halfstep::graph::{self, Application, Binding, DType, Direction, Engine, Executable, Graph, Program};
use halfstep::{Error, Matrix, Order, Precision, Report, Solver};
use halfstep_kernels::memory;

use crate::arguments::{Common, Factors};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::runtime::{agree, agree_on_switch, drive};

/// Where a system comes from.
pub(crate) trait Source {
    /// The rows and columns of A and of B, for as little work as possible.
    fn shapes(&self) -> Result<[(usize, usize); 2], Failure>;

    /// A and B.
    fn system(&self) -> Result<[Matrix<'static>; 2], Failure>;

    /// Adds what the user needs to know to an error of the solver.
    fn explain(&self, error: Error) -> Failure {
        error.into()
    }
}

/// X and the report, unless the application is only compiled.
pub(crate) fn solve(
    source: &dyn Source,
    flags: &Factors,
    force: bool,
    common: &Common,
) -> Result<Option<(Matrix<'static>, Report)>, Failure> {
    let solver = Solver::new()
        .precision(flags.precision.and_then(|given| given.0))
        .fallback(!flags.no_fallback)
        .block(flags.block)
        .force(force);
    solver.settings().check()?;
    let application =
        Solving { source, flags, solver, needs_values: !common.runtime.compile_only, system: None };
    drive(common, common.runtime.load_exe.as_deref(), application)
}

struct Solving<'a> {
    source: &'a dyn Source,
    flags: &'a Factors,
    solver: Solver,
    needs_values: bool,
    system: Option<[Matrix<'static>; 2]>,
}

impl Solving<'_> {
    /// The shape of B. The values are read now if they will be needed, since a pipe can be read only once.
    fn take_input(&mut self) -> Result<Vec<usize>, Failure> {
        self.system = self.needs_values.then(|| self.source.system()).transpose()?;
        let shapes =
            self.system.as_ref().map(|system| system.each_ref().map(|own| (own.rows(), own.columns())));
        match shapes.map_or_else(|| self.source.shapes(), Ok)? {
            [(rows, columns), _] if rows != columns => {
                Err(self.source.explain(Error::NotSquare { rows, columns }))
            }
            [(n, _), (rows, columns)] if rows != n => {
                Err(self.source.explain(Error::RightHandSide { n, rows, columns }))
            }
            [_, (n, 1)] => Ok(vec![n]),
            [_, (n, count)] => Ok(vec![n, count]),
        }
    }
}

impl Application for Solving<'_> {
    type Output = (Matrix<'static>, Report);
    type Error = Failure;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Failure> {
        let shape = self.take_input()?;
        let (a, b) = (graph.input("a", DType::F64, &[shape[0]; 2])?, graph.input("b", DType::F64, &shape)?);
        let factors = graph.factors("a", shape[0], &self.solver)?;
        let (factor, x) = (graph.factor(factors, a)?, graph.solve(factors, b)?);
        let solve = graph.read("x", x)?;
        graph.program("factor", factor.clone())?;
        graph.program("solve", solve.clone())?;
        graph.program("factor_and_solve", Program::sequence([factor, solve]))?;
        graph.note("application", "solve");
        Ok(())
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Failure> {
        if executable.note("application") != Some("solve") {
            return Err(Failure::bad_input(
                "the executable was not compiled by solve or demo; halfstep run can run it",
            ));
        }
        let (compiled, given) = (executable.solver_settings("a")?, self.solver.settings());
        let name = |precision: Option<Precision>| precision.map_or("auto", Precision::name);
        agree("--precision", self.flags.precision.map(|given| name(given.0)), name(compiled.precision))?;
        agree("--block", given.block, compiled.block.unwrap_or_default())?;
        agree_on_switch("--no-fallback", !given.fallback, !compiled.fallback)?;
        agree_on_switch("--force", given.force, compiled.force)?;
        let size = |shape: &[usize]| {
            format!(
                "n = {} with {} in B",
                shape.first().unwrap_or(&1),
                crate::summary::counted(*shape.get(1).unwrap_or(&1), "column")
            )
        };
        agree(
            "the size",
            Some(size(&self.take_input()?)),
            size(&executable.stream("b", Direction::Input)?.shape),
        )
    }

    fn execute(&mut self, engine: Engine<'_>) -> Result<Self::Output, Failure> {
        let ([a, b], start) =
            (self.system.take().expect("it was read before the device ran"), Instant::now());
        let (mut engine, mut x) = (engine, memory::zeros(b.rows(), b.columns()).map_err(Error::from)?);
        engine.lend_matrix("a", a.borrowed())?;
        engine.lend_matrix("b", b.borrowed())?;
        match engine.run_observed("factor_and_solve", &mut [Binding::output("x", &mut x)], &Progress::new()) {
            Err(graph::Error::Solver(error)) => return Err(self.source.explain(error)),
            other => other?,
        }
        let mut report = engine.report("a")?.clone();
        report.seconds = start.elapsed().as_secs_f64();
        Ok((Matrix::new(x, b.rows(), b.columns(), Order::RowMajor).expect("allocated in this shape"), report))
    }
}
