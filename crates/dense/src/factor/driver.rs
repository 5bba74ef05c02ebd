//! The right-looking block loop, for every method, precision and grid.

use std::time::Instant;

use bytemuck::cast_slice_mut;
use halfstep_comm::{CommError, Relay};
use halfstep_kernels::Scalar;

use super::device::DeviceTrailing;
use super::factors::{Factors, Phases};
use super::mixed::Gauge;
use super::options::{Context, FactorOptions};
use super::panel::Panel;
use super::panel_factorizer::PanelFactorizer;
use super::schedule::Step;
use super::trailing::{LazySums, Setup, Trailing};
use crate::api::observer::check_cancelled;
use crate::matrix::{BlockMatrix, Layout};
use crate::{Error, Method, Stage};

/// Factors the square `matrix`, whose entries are of order one. Every rank of the grid calls this.
///
/// With `lazy` sums, `matrix` starts as zeros. The bits do not depend on the grid, the threads or the schedule.
pub fn factor<T: Scalar>(
    mut matrix: BlockMatrix<T>,
    options: FactorOptions,
    lazy: Option<&dyn LazySums<T>>,
    context: Context<'_>,
) -> Result<Factors<T>, Error> {
    assert!(lazy.is_none() || options.method == Method::Lu && !options.exchanges_rows());
    assert!(lazy.is_none() || context.gpu.is_none());
    let setup = Setup { context, options, layout: matrix.layout(), lazy, fill: None };
    let results = run_steps(&mut matrix, setup, None, Results::default())?;
    Ok(results.into_factors(matrix, options.method, 0))
}

/// Runs the steps that follow the `earlier` ones, with the trailing matrix in `matrix` itself or on the GPU.
pub(super) fn run_steps<T: Scalar>(
    matrix: &mut BlockMatrix<T>,
    setup: Setup<'_, T>,
    gauge: Option<&mut Gauge>,
    earlier: Results,
) -> Result<Results, Error> {
    let driver = Driver::new(setup.context, setup.options, setup.layout, gauge, earlier)?;
    match setup.context.gpu_for::<T>() {
        Some(gpu) => driver.run(DeviceTrailing::new(gpu, setup, matrix)),
        None => setup.on_host(matrix.block_columns_mut().collect(), |trailing| driver.run(trailing)),
    }
}

pub(super) struct Driver<'a, 'g, T> {
    context: Context<'a>,
    options: FactorOptions,
    layout: Layout,
    factorizer: PanelFactorizer<'a, T>,
    /// Carries panels along the process row.
    relay: Relay<'a>,
    /// Chooses the precision of each update, and ends the run where another type of storage should take over.
    gauge: Option<&'g mut Gauge>,
    results: Results,
}

/// What [`Factors`] has beside its matrix.
#[derive(Clone, Default)]
pub(super) struct Results {
    /// One for each column that has been factored.
    pub(super) pivots: Vec<usize>,
    pub(super) bad_pivots: Vec<usize>,
    phases: Phases,
}

impl Results {
    pub(super) fn into_factors<T>(
        self,
        matrix: BlockMatrix<T>,
        method: Method,
        first_column: usize,
    ) -> Factors<T> {
        let Self { pivots, bad_pivots, phases } = self;
        Factors { matrix, method, first_column, pivots, bad_pivots, phases }
    }
}

impl<'a, 'g, T: Scalar> Driver<'a, 'g, T> {
    /// A driver that goes on after the `earlier` steps. All ranks call this together.
    pub(super) fn new(
        context: Context<'a>,
        options: FactorOptions,
        layout: Layout,
        gauge: Option<&'g mut Gauge>,
        earlier: Results,
    ) -> Result<Self, Error> {
        let Context { grid, machine, .. } = context;
        let factorizer = PanelFactorizer::new(context, options, layout)?;
        let relay = options.schedule.relay(grid, grid.row(), factorizer.largest_message())?;
        // Panels are allocated as they are needed, between the threads' first products.
        let panel_bytes =
            options.schedule.steps_in_flight(machine.team.size()) * factorizer.largest_message();
        machine.require_scratch(layout.rows.global_len(), panel_bytes)?;
        Ok(Self { context, options, layout, factorizer, relay, gauge, results: earlier })
    }

    pub(super) fn run(mut self, mut trailing: impl Trailing<T>) -> Result<Results, Error> {
        let start = Instant::now();
        let earlier_steps = self.results.pivots.len() / self.layout.columns.block();
        for (number, indices) in self.layout.columns.blocks().enumerate().skip(earlier_steps) {
            let step = Step { number, indices };

            // P·[A₁₁; A₂₁] = [L₁₁; L₂₁]·U₁₁. The updates of earlier steps go on meanwhile.
            let mut panel = self.factor_panel(&step, &mut trailing)?;
            self.broadcast(&step, &mut panel, &mut trailing)?;
            if self.gauge.as_mut().is_some_and(|gauge| !gauge.admit(&panel.sizes, T::PRECISION)) {
                break;
            }
            self.keep_pivots(&step, &panel);
            if self.is_last(&step) {
                break;
            }
            let panel = self.factorizer.share(panel);

            // U₁₂ = L₁₁⁻¹·(P·A)₁₂
            trailing.solve_row(&step, &panel)?;

            // A₂₂ ← A₂₂ − L₂₁·U₁₂
            trailing.update(&step, &panel)?;

            self.report_progress()?;
            if self.gauge.as_ref().is_some_and(|gauge| gauge.ends_stage(T::PRECISION)) {
                break;
            }
        }
        let phases = &mut self.results.phases;
        phases.rows = trailing.finish()?;
        phases.updates =
            (start.elapsed().as_secs_f64() - phases.panels - phases.rows - phases.waiting).max(0.0);
        self.report_progress()?;
        self.relay.close()?;
        Ok(self.results)
    }

    /// The panel of `step` on the ranks that hold its block column, and room for it on the others.
    fn factor_panel(&mut self, step: &Step, trailing: &mut impl Trailing<T>) -> Result<Panel<T>, Error> {
        trailing.wait_for_block_column(step)?;
        let mut panel = self.factorizer.empty_panel(step, self.gauge.is_some())?;
        if self.layout.columns.holds(step.indices.start) {
            let start = Instant::now();
            let gauge = self.gauge.as_deref();
            trailing
                .with_block_column(step, |column| self.factorizer.factor(step, column, &mut panel, gauge))?;
            self.results.phases.panels += start.elapsed().as_secs_f64();
        }
        Ok(panel)
    }

    /// Gives every rank of the process row the panel. While it travels, the calling thread helps with the last update.
    fn broadcast(
        &mut self,
        step: &Step,
        panel: &mut Panel<T>,
        trailing: &mut impl Trailing<T>,
    ) -> Result<(), CommError> {
        if self.context.grid.all().size() == 1 {
            return Ok(());
        }
        let root = self.layout.columns.owner(step.indices.start);
        let is_root = self.layout.columns.holds(step.indices.start);
        let start = Instant::now();
        if is_root {
            self.broadcast_sizes(step, panel)?;
        }
        self.relay.begin(root, &panel.message())?;
        self.results.phases.waiting += start.elapsed().as_secs_f64();
        while trailing.make_progress() {
            self.relay.poll()?;
        }
        let start = Instant::now();
        if !is_root {
            self.broadcast_sizes(step, panel)?;
        }
        self.relay.finish(&mut panel.message())?;
        self.results.phases.waiting += start.elapsed().as_secs_f64();
        Ok(())
    }

    /// With a gauge, the sizes of a panel travel ahead of it. They decide its precision, and so the length of its
    /// message, which only a ring would need to know sooner.
    fn broadcast_sizes(&self, step: &Step, panel: &mut Panel<T>) -> Result<(), CommError> {
        let Some(gauge) = &self.gauge else { return Ok(()) };
        let root = self.layout.columns.owner(step.indices.start);
        self.context.grid.row().broadcast::<f64>(root, cast_slice_mut(&mut panel.sizes))?;
        self.factorizer.choose_precision(step, panel, gauge);
        Ok(())
    }

    fn keep_pivots(&mut self, step: &Step, panel: &Panel<T>) {
        self.results.pivots.extend_from_slice(&panel.pivots);
        self.results.bad_pivots.extend(panel.bad_pivots().map(|column| step.indices.start + column));
    }

    /// LU goes on past a bad pivot, since its factors may still serve. Cholesky's would not.
    fn is_last(&self, step: &Step) -> bool {
        let has_broken_down = self.options.method == Method::Cholesky && !self.results.bad_pivots.is_empty();
        step.indices.end == self.layout.columns.global_len()
            || step.number == self.options.most_steps
            || has_broken_down
    }

    /// A cancelled update leaves the matrix spoilt, so this is also where the factorization ends with that error.
    fn report_progress(&self) -> Result<(), Error> {
        check_cancelled(self.context.observer)?;
        let remaining = 1.0 - self.results.pivots.len() as f64 / self.layout.columns.global_len() as f64;
        let precision = self.gauge.as_ref().map_or(self.options.precision, |gauge| gauge.narrowest());
        self.context.observer.progress(Stage::Factoring(precision), 1.0 - remaining.powi(3));
        Ok(())
    }
}
