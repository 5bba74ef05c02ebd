//! A sharded table trains as one table would on the whole batch.

use halfstep_graph::{Binding, Compiler, DType, Engine, Error, Graph, Init, Model, Optimizer, Pooling, Rule};

use crate::support::*;

const ROWS: usize = 23_000;
const BAGS: usize = 12;

/// The table after some steps, and the last look-up.
fn train(replicas: usize, dtype: DType, pooling: Pooling, rule: Rule) -> Result<[Vec<f32>; 2], Error> {
    let (mut graph, bags) = (Graph::new(), BAGS / replicas);
    let table = graph.variable("table", dtype, &[ROWS, 7], Init::uniform(1.0, 3))?;
    graph.shard(table)?;
    let indices = graph.input("indices", DType::I32, &[bags, 3])?;
    let pooled = graph.look_up(table, indices, None, pooling, Some(2))?;
    let squares = graph.square(pooled)?;
    let loss = graph.sum(squares, None)?;
    let step =
        graph.minimize(loss, &[table], &Optimizer::new(rule, 0.01))?.and(graph.read("pooled", pooled)?);
    graph.program("step", step)?;
    ["indices", "pooled"].into_iter().try_for_each(|name| graph.per_replica(name))?;

    let mut engine = Engine::new(&Compiler::new().compile(&graph)?, &Model::new(replicas))?;
    let mut pooled = vec![0f32; BAGS * 7 * if pooling == Pooling::None { 3 } else { 1 }];
    for seed in 0..5 {
        let rows = [0, 1, 2, 3, 9362, 9363, ROWS as i32 - 1];
        let indices: Vec<_> =
            noise(3 * BAGS, seed).iter().map(|value| rows[(value.abs() * 7.0) as usize]).collect();
        engine.run(
            "step",
            &mut [Binding::input("indices", &indices), Binding::output("pooled", &mut pooled)],
        )?;
        // What the host reads, it can write back.
        let bytes = engine.bytes("table")?.into_owned();
        engine.set_bytes("table", dtype, &bytes)?;
    }
    let mut values = vec![0f32; ROWS * 7];
    halfstep_graph::convert(
        (dtype, &engine.bytes("table")?),
        (DType::F32, bytemuck::cast_slice_mut(&mut values)),
    );
    Ok([values, pooled])
}

#[test]
fn any_number_of_replicas_trains_the_same_table() -> Outcome {
    for (dtype, pooling, rule) in [
        (DType::F32, Pooling::Sum, Rule::RowwiseAdam),
        (DType::F32, Pooling::Mean, Rule::Adagrad),
        (DType::F16, Pooling::None, Rule::RowwiseAdagrad),
        (DType::Bf16, Pooling::Sum, Rule::Sgd),
    ] {
        let alone = train(1, dtype, pooling, rule)?;
        for replicas in [2, 3, 12] {
            // Closer than one step of 16 bits, so each row has met the same random numbers.
            for (found, expected) in train(replicas, dtype, pooling, rule)?.iter().zip(&alone) {
                let expected: Vec<_> = expected.iter().map(|&value| value.into()).collect();
                assert_close(found, &expected, 1e-5, (replicas, dtype));
            }
        }
    }
    Ok(())
}

#[test]
fn nothing_else_may_read_a_sharded_table() -> Outcome {
    let mut graph = Graph::new();
    let table = graph.variable("table", DType::F32, &[4, 2], Init::ZEROS)?;
    graph.shard(table)?;
    let read = graph.read("all", table)?;
    graph.program("read", read)?;
    assert_refused(start(&graph), "uses a sharded table");
    Ok(())
}
