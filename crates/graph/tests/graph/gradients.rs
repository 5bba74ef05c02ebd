//! Every gradient against central differences.

use halfstep_graph::{Binding, DType, Error, Graph, Init, Pooling, Tensor};

use crate::support::{Outcome, assert_close, noise, start};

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
