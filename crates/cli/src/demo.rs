//! `halfstep demo`: a real system with a known answer.

use halfstep::{Error, Matrix};
use halfstep_dense::generate::Cube;
use halfstep_io::MatrixShape;
use halfstep_kernels::{Part, Team};

use crate::arguments::{Common, Demo};
use crate::failure::Failure;
use crate::launch::Job;
use crate::solving::{Solved, Source, solve};
use crate::summary::Summary;

pub(crate) fn run(arguments: &Demo, common: &Common) -> Result<(), Failure> {
    let cube = Cube { panels: arguments.panels };
    let Some(Solved { x, report, grid, .. }) =
        solve(&Generated { cube, threads: common.threads }, &arguments.factors, false, common)?
    else {
        return Ok(());
    };
    let (capacitance, published) = (cube.capacitance(x.values()), Cube::PUBLISHED_CAPACITANCE);
    let mut summary = Summary::new(&report, false);
    summary.grid(grid);
    summary.figure("capacitance", capacitance);
    summary.line(
        "capacitance",
        format!("{capacitance:.6} for a unit cube with {0} x {0} panels a face", cube.panels),
    );
    summary.line("published", format!("{published:.6} (Hwang and Mascagni, 2004)"));
    summary.print(common.json)
}

struct Generated {
    cube: Cube,
    threads: Option<usize>,
}

impl Source for Generated {
    fn shapes(&self) -> Result<[MatrixShape; 2], Failure> {
        let n = self.cube.unknowns();
        Ok([n, 1].map(|columns| MatrixShape { rows: n, columns, is_complex: false }))
    }

    fn system(&self, part: Option<(usize, &Part)>, _: &Job) -> Result<[Matrix<'static>; 2], Failure> {
        let a = self
            .cube
            .matrix(&Team::new(self.threads).map_err(Error::from)?, part.map(|part| part.1))
            .map_err(Error::from)?;
        Ok([a, Matrix::vector(vec![1.0; self.cube.unknowns()])])
    }
}
