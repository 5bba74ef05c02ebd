//! `halfstep demo`: a real system with a known answer.

use halfstep::{Error, Matrix};
use halfstep_dense::generate::Cube;
use halfstep_kernels::Team;

use crate::arguments::{Common, Demo};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::summary::Summary;

pub(crate) fn run(arguments: &Demo, common: &Common) -> Result<(), Failure> {
    let solver = arguments.factors.solver(common)?;
    let cube = Cube { panels: arguments.panels };
    let a = cube.matrix(&Team::new(common.threads).map_err(Error::from)?).map_err(Error::from)?;
    let potentials = Matrix::vector(vec![1.0; a.rows()]);
    let solution = solver.solve_observed(&a, &potentials, &Progress::new())?;

    let (capacitance, published) = (cube.capacitance(solution.x.values()), Cube::PUBLISHED_CAPACITANCE);
    let mut summary = Summary::new(&solution.report);
    summary.figure("capacitance", capacitance);
    summary.line(
        "capacitance",
        format!("{capacitance:.6} for a unit cube with {0} x {0} panels a face", cube.panels),
    );
    summary.line("published", format!("{published:.6} (Hwang and Mascagni, 2004)"));
    summary.print(common.json)
}
