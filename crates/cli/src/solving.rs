//! The application behind `solve` and `demo`.
//!
//! Its programs are `factor`, `solve`, and both as `factor_and_solve`. Its streams are `a`, `b` and `x`.

use std::time::Instant;

use halfstep::graph::{self, Application, Binding, DType, Direction, Engine, Executable, Graph, Program};
use halfstep::{Error, Matrix, Order, Precision, Report, Solver};
use halfstep_comm::Grid;
use halfstep_dense::Settings;
use halfstep_dense::factor::check_gpu_precision;
use halfstep_dense::matrix::part_on;
use halfstep_graph::Contradiction;
use halfstep_io::MatrixShape;
use halfstep_kernels::{Part, memory};

use crate::arguments::{Common, Factors, Shape};
use crate::failure::Failure;
use crate::launch::Job;
use crate::progress::Progress;
use crate::runtime::{agree_on_switch, check_grid, drive};

/// Where a system comes from.
pub(crate) trait Source {
    /// The shapes of A and of B, for as little work as possible.
    fn shapes(&self) -> Result<[MatrixShape; 2], Failure>;

    /// A, or a `part` of an A of order n, and B. All ranks of the `job` call this together.
    fn system(&self, part: Option<(usize, &Part)>, job: &Job) -> Result<[Matrix<'static>; 2], Failure>;

    /// Adds what the user needs to know to an error of the solver.
    fn explain(&self, error: Error) -> Failure {
        error.into()
    }
}

pub(crate) struct Solved {
    pub(crate) x: Matrix<'static>,
    pub(crate) report: Report,
    pub(crate) grid: Option<(usize, usize)>,
    /// Whether A is.
    pub(crate) is_complex: bool,
}

/// There is no result if the application is only compiled.
pub(crate) fn solve(
    source: &dyn Source,
    flags: &Factors,
    force: bool,
    common: &Common,
) -> Result<Option<Solved>, Failure> {
    let usual = (common.replicas() > 1).then(|| Grid::squarest(common.replicas()));
    let solver = Solver::new()
        .precision(flags.precision.and_then(|given| given.0))
        .assume(flags.assume.unwrap_or_default())
        .accuracy(flags.accuracy.unwrap_or_default())
        .fallback(!flags.no_fallback)
        .block(flags.block)
        .grid(flags.grid.map(|given| given.0).or(usual))
        .force(force);
    solver.settings().check()?;
    if common.has_gpu() {
        check_gpu_precision(solver.settings().precision)?;
    }
    check_grid(flags.grid, common)?;
    let application = Solving { source, flags, solver, common, system: None };
    drive(common, common.runtime.load_exe.as_deref(), application)
}

struct Solving<'a> {
    source: &'a dyn Source,
    flags: &'a Factors,
    solver: Solver,
    common: &'a Common,
    system: Option<[Matrix<'static>; 2]>,
}

impl Solving<'_> {
    /// This rank's part of A, and B.
    fn own_share(
        &self,
        (n, dtype): (usize, DType),
        settings: Settings,
    ) -> Result<[Matrix<'static>; 2], Failure> {
        let (job, (rows, columns)) = (&self.common.job, settings.grid.unwrap_or((1, 1)));
        let grid = Grid::new(&*job.ranks.0, rows, columns)?;
        let factors = settings.precision.map_or(4, |precision| precision.storage().bytes());
        job.require(
            (n as u128).pow(2) / job.size() as u128 * (dtype.bytes() + dtype.bytes() / 8 * factors) as u128,
        )?;
        let system = self.source.system(Some((n, &part_on(grid, n, settings.block_for(n)))), job)?;
        Ok(job.ranks.all().barrier().map(|()| system)?)
    }

    /// The types of A and of X, and the shape of B. A lone process reads the values now if it will need them,
    /// since a pipe can be read only once.
    fn take_input(&mut self) -> Result<([DType; 2], Vec<usize>), Failure> {
        let Common { job, runtime, .. } = self.common;
        self.system =
            (!runtime.compile_only && job.size() == 1).then(|| self.source.system(None, job)).transpose()?;
        let shapes = self.system.as_ref().map(|system| system.each_ref().map(MatrixShape::from));
        let [a, b] = shapes.map_or_else(|| self.source.shapes(), Ok)?;
        if a.rows != a.columns {
            return Err(self.source.explain(Error::NotSquare { rows: a.rows, columns: a.columns }));
        } else if b.rows != a.rows {
            return Err(self.source.explain(Error::RightHandSide {
                n: a.rows,
                rows: b.rows,
                columns: b.columns,
            }));
        }
        let types = [a.is_complex, a.is_complex || b.is_complex].map(DType::of_matrix);
        Ok((types, if b.columns == 1 { vec![b.rows] } else { vec![b.rows, b.columns] }))
    }
}

impl Application for Solving<'_> {
    type Output = Solved;
    type Error = Failure;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Failure> {
        let ([of_a, of_x], shape) = self.take_input()?;
        let (a, b) = (graph.input("a", of_a, &[shape[0]; 2])?, graph.input("b", of_x, &shape)?);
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
        let precision = self.flags.precision.map(|given| name(given.0));
        Contradiction::check("--precision", precision, name(compiled.precision))?;
        Contradiction::check("--assume", self.flags.assume, compiled.assume)?;
        Contradiction::check("--accuracy", self.flags.accuracy, compiled.accuracy)?;
        Contradiction::check("--block", given.block, compiled.block.unwrap_or_default())?;
        Contradiction::check("--grid", self.flags.grid, Shape(compiled.grid.unwrap_or((1, 1))))?;
        agree_on_switch("--no-fallback", !given.fallback, !compiled.fallback)?;
        agree_on_switch("--force", given.force, compiled.force)?;
        let size = |shape: &[usize]| {
            format!(
                "n = {} with {} in B",
                shape.first().unwrap_or(&1),
                crate::summary::counted(*shape.get(1).unwrap_or(&1), "column")
            )
        };
        let ((types, shape), [a, b]) =
            (self.take_input()?, ["a", "b"].map(|name| executable.stream(name, Direction::Input)));
        let (a, b) = (a?, b?);
        Contradiction::check("the size", Some(size(&shape)), size(&b.shape))?;
        Contradiction::check("the type of A", Some(types[0]), a.dtype)?;
        Contradiction::check("the type of X", Some(types[1]), b.dtype)?;
        Ok(())
    }

    fn execute(&mut self, engine: Engine<'_>) -> Result<Self::Output, Failure> {
        let (settings, job) = (engine.executable().solver_settings("a")?, &self.common.job);
        let whole = engine.executable().stream("a", Direction::Input).map(|a| (a.shape[0], a.dtype))?;
        let [a, mut b] = self.system.take().map_or_else(|| self.own_share(whole, settings), Ok)?;
        if a.is_complex() && !b.is_complex() {
            b = b.map_complex(|b| b).map_err(Error::from)?;
        }
        let start = Instant::now();
        let (mut engine, mut x) = (engine, memory::zeros::<f64>(b.values().len(), 1).map_err(Error::from)?);
        if job.size() > 1 {
            engine.lend_share("a", "a", &a)?
        } else {
            engine.lend_matrix("a", a.borrowed())?
        }
        engine.lend_matrix("b", b.borrowed())?;
        let output =
            Binding::output_bytes("x", DType::of_matrix(b.is_complex()), bytemuck::cast_slice_mut(&mut x));
        match engine.run_observed("factor_and_solve", &mut [output], &Progress::new()) {
            Err(graph::Error::Solver(error)) => return Err(self.source.explain(error)),
            other => other?,
        }
        let mut report = engine.report("a")?.clone();
        report.usage = engine.usage();
        report.seconds = start.elapsed().as_secs_f64();
        let x = Matrix::from_parts(x, b.is_complex(), (b.rows(), b.columns()), Order::RowMajor)
            .expect("allocated in this shape");
        Ok(Solved { x, report, grid: settings.grid, is_complex: a.is_complex() })
    }
}
