//! Every gradient against central differences, and those that must be refused instead of being zero.

use halfstep_dense::Solver;
use halfstep_graph::{Binding, DType, Error, Graph, Init, Pooling, Program, Step, Tensor};

use crate::support::{Outcome, assert_close, assert_refused, noise, start};

type Function = fn(&mut Graph, Tensor, Tensor) -> Result<Tensor, Error>;

/// Differentiates a random combination of the values of `function`, by both its arguments.
fn check(
    name: &str,
    shapes: [&[usize]; 2],
    (step, tolerance): (f64, f64),
    function: impl Fn(&mut Graph, Tensor, Tensor) -> Result<Tensor, Error>,
) -> Outcome {
    let (mut graph, split) = (Graph::new(), shapes[0].iter().product::<usize>());
    let mut point = noise(split + shapes[1].iter().product::<usize>(), 1);
    let both = graph.input("point", DType::F64, &[point.len()])?;
    let (x, y) = (graph.slice(both, 0, 0..split)?, graph.slice(both, 0, split..point.len())?);
    let (x, y) = (graph.reshape(x, shapes[0])?, graph.reshape(y, shapes[1])?);
    let result = function(&mut graph, x, y)?;
    let (result, shape) = (graph.cast(result, DType::F64)?, graph.shape(result)?.to_vec());
    let weights = graph.constant(DType::F64, &shape, Init::uniform(1.0, 2))?;
    let terms = graph.multiply(result, weights)?;
    let loss = graph.sum(terms, None)?;
    let gradient = graph.gradients(loss, &[both])?[0];
    let reads = graph.read("loss", loss)?.and(graph.read("gradient", gradient)?);
    graph.program("both", reads)?;

    let (mut engine, mut found) = (start(&graph)?, vec![0.0; point.len()]);
    engine.run("both", &mut [Binding::input("point", &point), Binding::output("gradient", &mut found)])?;
    let mut expected = vec![0.0; point.len()];
    for (index, sign) in (0..point.len()).flat_map(|index| [(index, 1.0), (index, -1.0)]) {
        let (mut loss, before) = (0.0, point[index]);
        point[index] += sign * step;
        engine
            .run("both", &mut [Binding::input("point", &point), Binding::output_scalar("loss", &mut loss)])?;
        (point[index], expected[index]) = (before, expected[index] + sign * loss / (2.0 * step));
    }
    assert!(expected.iter().any(|slope| slope.abs() > 1e-3), "{name} is flat");
    assert_close(&found, &expected, tolerance, name);
    Ok(())
}

#[test]
fn every_operation_follows_its_differences() -> Outcome {
    let cases: &[(&str, Function)] = &[
        ("add", |g, x, y| g.add(x, y)),
        ("subtract", |g, x, y| g.subtract(x, y)),
        ("multiply", |g, x, y| g.multiply(x, y)),
        ("divide", |g, x, y| g.exp(y).and_then(|y| g.divide(x, y))),
        ("maximum", |g, x, y| g.maximum(x, y)),
        ("minimum", |g, x, y| g.minimum(x, y)),
        ("tie", |g, x, _| g.maximum(x, x)),
        ("gate", |g, x, y| g.gate(x, y)),
        ("greater", |g, x, y| g.greater(x, y).and_then(|mask| g.multiply(mask, x))),
        ("negate", |g, x, _| g.negate(x)),
        ("square", |g, x, _| g.square(x)),
        ("sqrt", |g, x, _| g.abs(x).and_then(|x| g.sqrt(x))),
        ("log", |g, x, _| g.softplus(x).and_then(|x| g.log(x))),
        ("tanh", |g, x, _| g.tanh(x)),
        ("sigmoid", |g, x, _| g.sigmoid(x)),
        ("relu", |g, x, _| g.relu(x)),
        ("sum", |g, x, _| g.sum(x, 1)),
        ("mean", |g, x, _| g.mean(x, 0)),
        ("max", |g, x, _| g.max(x, 2)),
        ("softmax", |g, x, _| g.softmax(x)),
        ("permute", |g, x, _| g.permute(x, &[1, 2, 0])),
        ("slice", |g, x, _| g.slice(x, 2, 1..3)),
        ("concatenate", |g, x, y| g.broadcast(y, &[2, 3, 1]).and_then(|y| g.concatenate(&[y, x, y], 2))),
        ("matmul", |g, x, y| g.permute(x, &[0, 2, 1]).and_then(|x| g.matmul(x, y))),
        ("gram", |g, x, _| g.reshape(x, &[6, 4]).and_then(|x| g.transpose(x).and_then(|t| g.matmul(t, x)))),
        ("pairs", |g, x, _| g.pair_products(x)),
        ("many pairs", |g, x, _| {
            g.concatenate(&[x; 6], 1).and_then(|x| g.concatenate(&[x; 5], 2)).and_then(|x| g.pair_products(x))
        }),
        ("all_reduce", |g, x, _| g.all_reduce(x)),
        ("squared_loss", |g, x, _| g.tanh(x).and_then(|y| g.squared_loss(x, y))),
        ("logistic_loss", |g, x, _| g.square(x).and_then(|y| g.logistic_loss(x, y))),
        ("cross_entropy", |g, x, _| g.softmax(x).and_then(|y| g.cross_entropy(x, y))),
        ("classes", |g, x, _| {
            g.constant(DType::I64, &[2, 3], Init::values(&[0i64, 3, 1, 1, 2, 0]))
                .and_then(|y| g.cross_entropy(x, y))
        }),
        ("second order", |g, x, _| {
            g.tanh(x).and_then(|y| g.sum(y, None)).and_then(|sum| Ok(g.gradients(sum, &[x])?[0]))
        }),
    ];
    cases.iter().try_for_each(|(name, function)| check(name, [&[2, 3, 4], &[3, 1]], (1e-6, 1e-7), function))
}

#[test]
fn look_ups_follow_their_differences_alone_and_in_pairs() -> Outcome {
    let kinds = [(Pooling::Sum, false), (Pooling::Sum, true), (Pooling::Mean, false), (Pooling::None, true)];
    for (first, second) in kinds
        .into_iter()
        .flat_map(|first| kinds.map(Some).into_iter().chain([None]).map(move |second| (first, second)))
    {
        // They are linear in each argument, so a long step hides the rounding of `f32`.
        check(
            &format!("{first:?} {second:?}"),
            [&[5, 3], &[3, 2]],
            (0.25, 1e-5),
            |graph, table, weights| {
                let (table, weights) = (graph.cast(table, DType::F32)?, graph.cast(weights, DType::F32)?);
                let mut parts = Vec::new();
                for ((pooling, weighted), rows) in
                    [first].into_iter().chain(second).zip([[0, 4, 2, 2, 4, 2], [1, 0, 2, 3, 3, 3]])
                {
                    let indices = graph.constant(DType::I32, &[3, 2], Init::values(&rows))?;
                    let pooled =
                        graph.look_up(table, indices, weighted.then_some(weights), pooling, Some(2))?;
                    parts.push(graph.reshape(pooled, &[graph.shape(pooled)?.iter().product()])?);
                }
                graph.concatenate(&parts, 0)
            },
        )?;
    }
    Ok(())
}

/// The values of a tensor in `f64`, after the steps `before`.
fn evaluate(mut graph: Graph, before: Step, tensor: Tensor) -> Result<Vec<f64>, Error> {
    let mut values = vec![0.0; graph.shape(tensor)?.iter().product()];
    let read = graph.read("values", tensor)?;
    graph.program("read", Program::sequence([before, read]))?;
    start(&graph)?.run("read", &mut [Binding::output("values", &mut values)])?;
    Ok(values)
}

#[test]
fn a_gradient_through_factored_matrices_is_refused_in_every_order() -> Outcome {
    // The loss solves with the outer factors. Their matrix is a solution from the inner ones, which factor `a`.
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut graph = Graph::new();
        let a = graph.variable("a", DType::F64, &[2, 2], Init::ZEROS)?;
        let b = graph.input("b", DType::F64, &[2, 2])?;
        let inner = graph.factors("inner", 2, &Solver::new())?;
        let outer = graph.factors("outer", 2, &Solver::new())?;
        let shifted = graph.add(a, 1.0)?;
        let solution = graph.solve(inner, b)?;
        let x = graph.solve(outer, b)?;
        let loss = graph.sum(x, None)?;
        let mut declare = |part| match part {
            0 => graph.factor(inner, shifted).map(drop),
            1 => graph.factor(outer, solution).map(drop),
            _ => graph.gradients(loss, &[a]).map(drop),
        };
        declare(order[0])?;
        declare(order[1])?;
        assert_refused(declare(order[2]), "depends on \"a\"");
    }
    Ok(())
}

#[test]
fn gradients_beside_a_solve_or_behind_a_stop_are_given() -> Outcome {
    let mut graph = Graph::new();
    let a = graph.variable("a", DType::F64, &[1, 1], Init::fill(4.0))?;
    let scale = graph.variable("scale", DType::F64, &[1, 1], Init::fill(3.0))?;
    let b = graph.constant(DType::F64, &[1], Init::fill(2.0))?;
    let factors = graph.factors("f", 1, &Solver::new())?;
    let factor = graph.factor(factors, a)?;
    let x = graph.solve(factors, b)?;
    let loss = graph.multiply(x, scale)?;
    assert_refused(graph.gradients(loss, &[a]), "through the matrix of a solve");
    assert_refused(graph.gradients(loss, &[b]), "no gradient");
    let by_scale = graph.gradients(loss, &[scale])?[0];

    let stopped = graph.stop_gradient(x)?;
    let loss = graph.multiply(stopped, a)?;
    let by_a = graph.gradients(loss, &[a])?[0];
    let both = graph.concatenate(&[by_scale, by_a], 0)?;
    assert_close(&evaluate(graph, factor, both)?, &[0.5, 0.5], 1e-15, "beside a solve");
    Ok(())
}

#[test]
fn a_view_that_the_loss_did_not_use_gets_its_part_of_the_gradient() -> Outcome {
    let mut graph = Graph::new();
    let w = graph.variable("w", DType::F64, &[2, 3], Init::values(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]))?;
    let squares = graph.square(w)?;
    let loss = graph.sum(squares, None)?;
    let transposed = graph.transpose(w)?;
    let column = graph.slice(transposed, 0, 1..2)?;
    let column = graph.reshape(column, &[2])?;
    let gradient = graph.gradients(loss, &[column])?[0];
    assert_eq!(evaluate(graph, Step::default(), gradient)?, [4.0, 10.0]);
    Ok(())
}

#[test]
fn the_gradient_by_a_target_probability_of_zero_is_its_logarithm() -> Outcome {
    let mut graph = Graph::new();
    let logits = graph.constant(DType::F64, &[3], Init::values(&[0.0, 0.0, f64::NEG_INFINITY]))?;
    let targets = graph.constant(DType::F64, &[3], Init::values(&[1.0, 0.0, 0.0]))?;
    let loss = graph.cross_entropy(logits, targets)?;
    let gradient = graph.gradients(loss, &[targets])?[0];
    let loss = graph.reshape(loss, &[1])?;
    let both = graph.concatenate(&[loss, gradient], 0)?;
    let log_two = std::f64::consts::LN_2;
    assert_close(
        &evaluate(graph, Step::default(), both)?,
        &[log_two, log_two, log_two, 0.0],
        1e-15,
        "targets",
    );
    Ok(())
}

#[test]
fn a_look_ups_gradient_cannot_be_differentiated_by_its_weights() -> Outcome {
    let mut graph = Graph::new();
    let table = graph.variable("table", DType::F32, &[2, 2], Init::ZEROS)?;
    let weights = graph.variable("weights", DType::F32, &[2], Init::ZEROS)?;
    let indices = graph.input("indices", DType::I32, &[2])?;
    let pooled = graph.look_up(table, indices, Some(weights), Pooling::Sum, None)?;
    let loss = graph.sum(pooled, None)?;
    let by_table = graph.gradients(loss, &[table])?[0];
    let total = graph.sum(by_table, None)?;
    assert_refused(graph.gradients(total, &[weights]), "no gradient here");
    Ok(())
}

#[test]
fn sums_by_index_have_their_values_and_follow_their_differences() -> Outcome {
    let sums = |graph: &mut Graph, values: Tensor| {
        let values = graph.cast(values, DType::F32)?;
        let indices = graph.constant(DType::I32, &[4], Init::values(&[2, 0, 2, 2]))?;
        graph.sum_by_index(values, indices, 3)
    };
    let mut graph = Graph::new();
    let values = graph.constant(DType::F32, &[4, 1], Init::values(&[1f32, 2.0, 4.0, 8.0]))?;
    let result = sums(&mut graph, values)?;
    let read = graph.read("sums", result)?;
    graph.program("sum", read)?;
    let mut found = [f32::NAN; 3];
    start(&graph)?.run("sum", &mut [Binding::output("sums", &mut found)])?;
    assert_eq!(found, [2.0, 0.0, 13.0]);
    check("sum_by_index", [&[4, 3], &[1]], (0.25, 1e-5), |graph, values, _| sums(graph, values))
}
