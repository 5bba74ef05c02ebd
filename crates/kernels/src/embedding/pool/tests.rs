//! Every generated look-up against its portable twin.

use super::Pooler;
use crate::embedding::testing::*;
use crate::embedding::{BagSlice, Rows};
use crate::{Cpu, MatMut, Order};

crate::testing::on_variants!(match_their_twins, compare_all, avx2 avx512 neon sve);

fn compare_all(cpu: Cpu) {
    let weights = noise(ROWS_OF_ENTRIES.len(), 1);
    for (dim, format) in dims().flat_map(|dim| FORMATS.map(|format| (dim, format))) {
        let table = Guarded::table(format, dim);
        let table = Rows::new(&table, format, dim).unwrap();
        for (weights, mean) in [(None, false), (None, true), (Some(&weights[..]), dim % 2 == 0)] {
            let pooled = |cpu: Cpu| {
                let pooler = Pooler::new(cpu, table, weights, mean, [None, Some(0), Some(2)][dim % 3]);
                assert_eq!(pooler.kernels.is_some(), cpu != Cpu::PORTABLE);
                // The gaps between the rows show a store that runs past its end.
                let mut out = vec![7.0; BAGS.count() * (dim + 3)];
                pooler.pool(
                    BAGS,
                    MatMut::new(&mut out, BAGS.count(), dim + 3, Order::RowMajor).part(.., ..dim),
                );
                out.into_iter().map(f32::to_bits).collect::<Vec<_>>()
            };
            assert!(pooled(cpu) == pooled(Cpu::PORTABLE), "{format} x {dim}, mean {mean}, {weights:?}");
        }
    }
}

#[test]
#[should_panic(expected = "a row is outside the table")]
fn a_row_outside_the_table_never_reaches_generated_code() {
    let pooler = Pooler::new(
        Cpu::select(None).unwrap(),
        Rows::new(&[0f32; 2], FORMATS[0], 1).unwrap(),
        None,
        false,
        None,
    );
    pooler.pool(BagSlice { rows: &[2], bounds: &[0, 1] }, MatMut::new(&mut [0.0], 1, 1, Order::RowMajor));
}
