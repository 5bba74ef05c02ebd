//! Streams, variables, replicas and the solver at run time.

use std::sync::atomic::AtomicBool;

use halfstep_dense::{ErrorKind, Solver};
use halfstep_graph::{Binding, Compiler, DType, Engine, Graph, Init, Model, Pooling, Program};
use halfstep_kernels::{Matrix, Order};

use crate::support::{Outcome, assert_close, assert_refused, noise, start};

#[test]
fn streams_are_checked_and_a_write_can_reach_one_slice() -> Outcome {
    let mut graph = Graph::new();
    let table = graph.variable("table", DType::I32, &[2, 3], Init::fill(9.0))?;
    let column = graph.slice(table, 1, 1..2)?;
    let (write, read) = (graph.write("column", column)?, graph.read("table", table)?);
    graph.program("both", Program::repeat(2, Program::sequence([write.clone(), read.clone()])))?;
    graph.program("at once", write.and(read.clone()))?;
    graph.program("read", read)?;

    let (mut engine, mut each, mut last) = (start(&graph)?, [0; 12], [0; 6]);
    assert_refused(engine.run("both", &mut []), "needs the input \"column\"");
    assert_refused(
        engine.run("both", &mut [Binding::input("column", &[1, 2, 3])]),
        "needs 2 or 4 values of i32, not 3 of i32",
    );
    assert_refused(engine.run("both", &mut [Binding::input("column", &[1f32, 2.0])]), "not 2 of f32");
    assert_refused(
        engine.run("both", &mut [Binding::input("table", &last)]),
        "no input stream named \"table\"; there are: column",
    );
    assert_refused(engine.run("read", &mut [Binding::input("column", &[1, 2])]), "does not use");
    assert_refused(
        engine.run("both", &mut [Binding::input("column", &[1, 2]), Binding::input("column", &[1, 2])]),
        "twice",
    );
    assert_refused(engine.run("both", &mut []), "needs the input \"column\"");
    assert_refused(engine.set("table", &[1]), "needs 6 values");
    assert_refused(engine.run_observed("read", &mut [], &AtomicBool::new(true)), "cancelled");

    engine
        .run("both", &mut [Binding::input("column", &[1, 2, 3, 4]), Binding::output("table", &mut each)])?;
    assert_eq!(each, [9, 1, 9, 9, 2, 9, 9, 3, 9, 9, 4, 9]);
    engine.set("table", &[0; 6])?;
    engine.lend("column", &[5, 6])?;
    engine.run("at once", &mut [Binding::output("table", &mut last)])?;
    assert_eq!(last, [0; 6]);
    engine.get("table", &mut last).map(|()| assert_eq!(last, [0, 5, 0, 0, 6, 0]))
}

#[test]
fn replicas_get_one_value_or_one_each_and_fail_together() -> Outcome {
    let mut graph = Graph::new();
    let (table, own) = (
        graph.constant(DType::F32, &[3, 1], Init::values(&[1f32, 10.0, 100.0]))?,
        graph.input("own", DType::I32, &[1])?,
    );
    let (scale, total) =
        (graph.input("scale", DType::F32, &[])?, graph.variable("total", DType::F32, &[1], Init::ZEROS)?);
    let row = graph.look_up(table, own, None, Pooling::Sum, None)?;
    let (row, count) = (graph.multiply(row, scale)?, graph.replicas(DType::F32)?);
    let sum = graph.all_reduce(row)?;
    let (mean, next) = (graph.divide(sum, count)?, graph.add(total, row)?);
    let step = graph.read("mean", mean)?.and(graph.read("own", row)?).and(graph.assign(total, next)?);
    graph.program("step", step)?;
    graph.per_replica("own")?;

    let mut engine = Engine::new(&Compiler::new().compile(&graph)?, &Model::new(3))?;
    let (mut mean, mut rows, mut totals) = (0f32, [0f32; 3], [0f32; 3]);
    engine.lend("scale", &[2f32])?;
    engine.set("total", &[1f32, 2.0, 3.0])?;
    assert_refused(engine.run("step", &mut [Binding::input("own", &[0])]), "needs 3 values");
    assert_refused(engine.run("step", &mut [Binding::input("own", &[0, 1, 3])]), "indices[0] is 3");
    engine.run(
        "step",
        &mut [
            Binding::input("own", &[2, 0, 1]),
            Binding::output_scalar("mean", &mut mean),
            Binding::output("own", &mut rows),
        ],
    )?;
    engine.get("total", &mut totals)?;
    assert_eq!((mean, rows, totals), (74.0, [200.0, 2.0, 20.0], [201.0, 4.0, 23.0]));
    Ok(())
}

#[test]
fn the_solver_reads_a_lent_matrix_in_place_and_gives_the_bits_of_the_direct_call() -> Outcome {
    const N: usize = 700;
    for (order, also_summed) in
        [(Order::RowMajor, false), (Order::ColumnMajor, false), (Order::ColumnMajor, true)]
    {
        let [a, b] =
            [N, 2].map(|columns| Matrix::new(noise(N * columns, columns as u64), N, columns, order).unwrap());
        let mut graph = Graph::new();
        let (matrix, sides, factors) = (
            graph.input("a", DType::F64, &[N, N])?,
            graph.input("b", DType::F64, &[N, 2])?,
            graph.factors("f", N, &Solver::new())?,
        );
        let (factor, x) = (graph.factor(factors, matrix)?, graph.solve(factors, sides)?);
        let solve = graph.read("x", x)?;
        graph.program("both", Program::sequence([factor.clone(), solve.clone()]))?;
        graph.program("factor", factor)?;
        graph.program("solve", solve)?;
        if also_summed {
            let sums = graph.sum(matrix, 1)?;
            let read = graph.read("sums", sums)?;
            graph.program("sums", read)?;
        }

        let (zeros, direct) = (vec![0.0; N * N], Solver::new().solve(&a, &b)?.x);
        let expected: Vec<_> = (0..2 * N).map(|index| direct[(index / 2, index % 2)]).collect();
        let (mut engine, mut x) = (start(&graph)?, vec![0.0; 2 * N]);
        engine.lend_matrix("a", a.borrowed())?;
        engine.lend_matrix("b", b.borrowed())?;
        assert_refused(engine.run("solve", &mut []), "before they have been computed");
        engine.run("both", &mut [Binding::output("x", &mut x)])?;
        assert_eq!(
            engine.factors_borrow(a.values().as_ptr().addr()..a.values().as_ptr().addr() + 1),
            !also_summed
        );
        assert_close(&x, &expected, if also_summed { 1e-10 } else { 0.0 }, order);
        engine.run("factor", &mut [])?;
        engine.run("solve", &mut [Binding::output("x", &mut x)])?;
        assert_close(&x, &expected, 1e-10, order);
        assert!(engine.report("f")?.verified);

        // The factors of the earlier matrix must not answer for a singular one.
        assert_eq!(
            engine.run("factor", &mut [Binding::input("a", &zeros)]).unwrap_err().kind(),
            ErrorKind::Untrustworthy
        );
        assert_refused(engine.run("solve", &mut []), "before they have been computed");
    }
    Ok(())
}

#[test]
fn a_run_gives_the_warnings_of_every_step_and_replica() -> Outcome {
    const SOUND: [f64; 4] = [1.0, 0.0, 0.0, 1.0];
    const DELICATE: [f64; 4] = [1.0, 1.0, 1.0, 1.0 + 1e-14];
    const SINGULAR: [f64; 4] = [1.0; 4];
    let mut graph = Graph::new();
    let a = graph.input("a", DType::F64, &[2, 2])?;
    let b = graph.constant(DType::F64, &[2], Init::fill(1.0))?;
    let factors = graph.factors("f", 2, &Solver::new())?;
    let x = graph.solve(factors, b)?;
    let steps = Program::sequence([graph.factor(factors, a)?, graph.read("x", x)?]);
    graph.program("twice", Program::repeat(2, steps))?;
    graph.per_replica("a")?;

    let mut engine = Engine::new(&Compiler::new().compile(&graph)?, &Model::new(2))?;
    for (matrices, beginning) in [
        ([DELICATE, SOUND, SOUND, SOUND], Some("the matrix is ill-conditioned")),
        ([DELICATE; 4], Some("the matrix is ill-conditioned")),
        ([SOUND; 4], None),
        ([SOUND, SOUND, DELICATE, SOUND], Some("on replica 1, the matrix is ill-conditioned")),
        ([DELICATE, SINGULAR, SOUND, SOUND], Some("the matrix is ill-conditioned")),
    ] {
        let result = engine.run("twice", &mut [Binding::input("a", matrices.as_flattened())]);
        assert_eq!(result.is_err(), matrices.contains(&SINGULAR));
        match (engine.warnings(), beginning) {
            ([], None) => {}
            ([warning], Some(beginning)) if warning.starts_with(beginning) => {}
            (warnings, _) => panic!("{matrices:?} gave {warnings:?}"),
        }
    }
    Ok(())
}
