//! AUC and log-loss.

use halfstep_models::Metrics;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

fn of(rows: impl IntoIterator<Item = (f32, bool)>) -> Metrics {
    let mut metrics = Metrics::default();
    rows.into_iter().for_each(|(score, class)| metrics.add(score, class));
    metrics
}

#[test]
fn auc_counts_every_pair_and_half_of_each_tie() {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    for levels in [2, 5, 1000] {
        let rows: Vec<_> = (0..400).map(|_| random.random_range(1..levels) as f32 / levels as f32).collect();
        let rows: Vec<_> = rows.into_iter().map(|score| (score, random.random_bool(score.into()))).collect();
        let pairs = rows.iter().filter(|row| row.1).flat_map(|a| {
            rows.iter()
                .filter(|row| !row.1)
                .map(move |b| f64::from(u8::from(a.0 > b.0) + u8::from(a.0 >= b.0)) / 2.0)
        });
        assert_eq!(of(rows.clone()).auc(), Some(pairs.clone().sum::<f64>() / pairs.count() as f64));
    }
    assert_eq!((of([(0.5, true)]).auc(), of([]).log_loss()), (None, None));
    assert!((of([(0.25, true), (0.5, false)]).log_loss().unwrap() - 8f64.ln() / 2.0).abs() < 1e-15);
}

#[test]
fn auc_is_exact_at_a_million_rows_and_close_beyond() {
    for (rows, tolerance) in [(1_000_000u64, 0.0), (3_000_000, 1e-6)] {
        // In order of score, every other row is positive, so the k-th positive beats k negatives.
        let order = (0..rows).map(|row| row * 7919 % rows);
        let (found, half) = (
            of(order.map(|rank| (f32::from_bits(0x3e00_0000 + rank as u32), rank % 2 == 1))).auc(),
            rows as f64 / 2.0,
        );
        assert!((found.unwrap() - (half + 1.0) / (2.0 * half)).abs() <= tolerance, "{found:?}");
    }
}
