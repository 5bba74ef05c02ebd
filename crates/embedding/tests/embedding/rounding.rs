//! What becomes of updates that are smaller than the spacing of a 16-bit format.

use halfstep_embedding::{Bags, Duplicates, Optimizer, TableSpec, Tables};
use halfstep_kernels::embedding::{Format, Rounding, Rule};

const DIM: usize = 24;

/// A table of `start` after `steps` that each add `change` to every row, `repeats` times over.
fn moved(
    format: Format,
    rounding: Rounding,
    start: f32,
    change: f32,
    (rows, repeats, steps): (i32, i32, i32),
) -> Vec<f64> {
    let optimizer = Optimizer::new(Rule::Sgd).lr(1.0).rounding(rounding).duplicates(Duplicates::Sequential);
    let mut tables = Tables::new(&[TableSpec::new(rows as usize, DIM, format)], optimizer).unwrap();
    tables.fill_with(0, |_, _| start).unwrap();
    let (indices, lengths) = ((0..rows * repeats).map(|i| i % rows).collect::<Vec<_>>(), [rows * repeats]);
    (0..steps).for_each(|_| tables.update(&Bags::with_lengths(&indices, &lengths), &[-change; DIM]).unwrap());
    (0..rows as usize).flat_map(|row| tables.row(0, row).unwrap()).map(f64::from).collect()
}

/// A value of each format with the spacing around it. One f16 is subnormal, and one is zero.
fn starts() -> [(Format, f32, f32); 6] {
    let power = |exponent| 2f32.powi(exponent);
    [
        (Format::F16, 1.5, power(-10)),
        (Format::F16, -0.09375, power(-14)),
        (Format::F16, 168.0 * power(-24), power(-24)),
        (Format::F16, 0.0, power(-24)),
        (Format::Bf16, 1.5, power(-7)),
        (Format::Bf16, -3.0 * power(-30), power(-36)),
    ]
}

#[test]
fn stochastic_rounding_picks_a_neighbour_without_bias_in_every_column() {
    const ROWS: usize = 8000;
    for (format, start, spacing) in starts() {
        for share in [0.0, 0.03, 0.5, -0.25, -0.9f64] {
            let values =
                moved(format, Rounding::Stochastic, start, share as f32 * spacing, (ROWS as i32, 1, 1));
            let moves: Vec<f64> =
                values.iter().map(|value| (value - f64::from(start)) / f64::from(spacing)).collect();
            assert!(moves.iter().all(|&places| places == 0.0 || places == share.signum()));
            let deviation = (share.abs() * (1.0 - share.abs()) / ROWS as f64).sqrt();
            for column in 0..DIM {
                let mean = moves[column..].iter().step_by(DIM).sum::<f64>() / ROWS as f64;
                assert!((mean - share).abs() <= 5.0 * deviation, "{format} at {start}: {mean} for {share}");
            }
        }
    }
}

#[test]
fn each_step_and_each_repeat_gets_new_random_bits() {
    for (format, start, spacing) in starts() {
        for (repeats, steps) in [(200, 1), (1, 200)] {
            let values = moved(format, Rounding::Stochastic, start, 0.1 * spacing, (50, repeats, steps));
            // Each value moves 20 ± 4.2 places. With the same bits every time, it would move 0 or 200.
            let places = values.iter().map(|value| (value - f64::from(start)) / f64::from(spacing));
            assert!(places.clone().all(|places| (2.0..45.0).contains(&places)), "{format} at {start}");
            assert!((places.sum::<f64>() / values.len() as f64 - 20.0).abs() < 0.7);
        }
    }
}

#[test]
fn the_errors_of_two_columns_are_uncorrelated_over_many_steps() {
    const ROWS: usize = 100_000;
    const STEPS: i32 = 64;
    // Each step adds half a spacing, so its error is ±1/2, and that of all steps has the variance STEPS / 4.
    let values = moved(Format::F16, Rounding::Stochastic, 1.0, 0.5 / 1024.0, (ROWS as i32, 1, STEPS));
    let error = |value: f64| (value - 1.0) * 1024.0 - f64::from(STEPS) / 2.0;
    for distance in 1..DIM {
        let products = values.chunks(DIM).map(|row| error(row[0]) * error(row[distance]));
        let correlation = products.sum::<f64>() / ROWS as f64 / (f64::from(STEPS) / 4.0);
        assert!(correlation.abs() < 0.025, "{correlation} at a distance of {distance}");
    }
}

#[test]
fn the_smallest_updates_are_kept_on_average() {
    // Each value moves 2000 / 4096 places on average. The mean of all varies by about 0.02.
    let values = moved(Format::F16, Rounding::Stochastic, 1.0, 1.0 / 4096.0 / 1024.0, (100, 1, 2000));
    let places = values.iter().map(|value| (value - 1.0) * 1024.0).sum::<f64>() / values.len() as f64;
    assert!((places - 2000.0 / 4096.0).abs() < 0.15, "{places}");
}

#[test]
fn nearest_loses_small_updates_and_truncation_shrinks() {
    for (format, start, spacing) in starts().into_iter().filter(|start| start.1 != 0.0) {
        let inwards = -spacing.copysign(start);
        let after = |rounding, change| moved(format, rounding, start, change, (1, 1, 10))[0] as f32;
        assert_eq!(after(Rounding::Nearest, 0.4 * inwards), start);
        assert_eq!(after(Rounding::Nearest, 0.6 * inwards), start + 10.0 * inwards);
        assert_eq!(after(Rounding::Truncate, -0.9 * inwards), start);
        assert_eq!(after(Rounding::Truncate, 0.1 * inwards), start + 10.0 * inwards);
    }
}
