//! Bad input names its position and value, and changes nothing.

use halfstep_embedding::{Bags, Optimizer, TableSpec, Tables};
use halfstep_kernels::embedding::{Format, Rule};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{filled, saved};

fn tables() -> Tables {
    filled(
        &[TableSpec::new(10, 2, Format::F16), TableSpec::new(4, 1, Format::F32)],
        Optimizer::new(Rule::RowwiseAdam),
    )
}

#[test]
fn a_refused_update_changes_nothing() {
    let (mut tables, good, ones) = (tables(), Bags::with_lengths(&[1, 2, 3], &[2, 1]), [1.0; 3]);
    let before = saved(&tables);
    for (bags, gradient, message) in [
        (Bags::with_lengths(&[1, 9, 4], &[2, 1]), &ones[..], "indices[2] is 4, but table 1 has 4 rows"),
        (Bags::with_lengths(&[1, -1, 0], &[2, 1]), &ones, "indices[1] is -1"),
        (Bags::with_lengths(&[1i64 << 32, 0], &[1, 1]), &ones, "indices[0] is 4294967296"),
        (Bags::with_lengths(&[1, 2, 3], &[(1i64 << 32) + 2, 1]), &ones, "lengths[0] is 4294967298"),
        (Bags::with_lengths(&[1, 2, 3], &[3, -1]), &ones, "lengths[1] is -1"),
        (Bags::with_lengths(&[1, 2, 3], &[1, 1]), &ones, "hold 2 indices, but there are 3"),
        (Bags::with_offsets(&[1, 2, 3], &[0, 2, 1]), &ones, "offsets[2] is 1 after 2"),
        (Bags::with_offsets(&[1, 2, 3], &[i64::MAX, i64::MIN, 0]), &ones, "offsets[1]"),
        (Bags::with_offsets(&[1], &[0; 0]), &ones, "it is empty"),
        (Bags::unpooled(&[1, 2, 3]), &ones, "3 bags cannot be shared equally among 2 tables"),
        (good.weights(&[1.0, f32::NAN, 1.0]), &ones, "weights[1] is NaN"),
        (good.weights(&[1.0]), &ones, "weights must be 3, not 1"),
        (good, &ones[1..], "gradient must be 3, not 2"),
        (good, &[1.0, 1.0, f32::INFINITY], "gradient[0, 2] is inf"),
        (good, &[1.0, f32::NAN, 1.0], "gradient[0, 1] is NaN"),
        (good.weights(&[1e10; 3]), &[1e10, 1.0, 1.0], "gradient[0, 0] is 1e10"),
    ] {
        let error = tables.update(&bags, gradient).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(tables.set_lr(f32::NAN).is_err());
    assert!(saved(&tables) == before);
    tables.update(&good, &ones).unwrap();
    assert!(saved(&tables) != before);
}

#[test]
fn impossible_tables_and_settings_are_refused() {
    let (spec, sgd) = (|rows, dim| TableSpec::new(rows, dim, Format::F32), Optimizer::new(Rule::Sgd));
    for (specs, optimizer, message) in [
        (vec![], sgd, "number of tables"),
        (vec![spec(5, 0)], sgd, "values, not 0"),
        (vec![spec(1 << 32, 1)], sgd, "rows, not 4294967296"),
        (vec![spec(1 << 31, 1 << 20)], sgd, "9007199254740992 bytes"),
        (vec![spec(5, 1).with_padding(5)], sgd, "padding row"),
        (vec![spec(5, 1)], sgd.eps(0.0), "eps must be positive"),
        (vec![spec(5, 1)], sgd.betas(0.9, 1.0), "betas[1]"),
    ] {
        let error = Tables::new(&specs, optimizer).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn exactly_the_valid_bags_are_taken(indices in prop::collection::vec(-1i64..6, 0..4), offsets in prop::array::uniform3(-1i32..4)) {
        let [start, middle, end] = offsets;
        let fits = |(position, &index): (usize, &i64)| (0..if (position as i32) < middle - start { 10 } else { 4 }).contains(&index);
        let is_valid = offsets.is_sorted() && end - start == indices.len() as i32 && indices.iter().enumerate().all(fits);
        let (mut tables, bags) = (tables(), Bags::with_offsets(&indices, &offsets));
        prop_assert_eq!((tables.look_up(&bags).is_ok(), tables.update(&bags, &[1.0; 3]).is_ok()), (is_valid, is_valid));
    }
}
