//! The random vectors that test a matrix, and random orders. They are seeded, so a solve always gives the same bits.

use halfstep_kernels::Wide;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

/// `len` real entries, uniform between −1 and 1.
pub(crate) fn random_vector<W: Wide>(len: usize, seed: u64) -> Vec<W> {
    let mut random = Pcg64::seed_from_u64(seed);
    (0..len).map(|_| W::from_f64(random.random_range(-1.0..1.0))).collect()
}

/// The indices below `len`, shuffled.
pub(crate) fn random_order(len: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..len).collect();
    order.shuffle(&mut Pcg64::seed_from_u64(0));
    order
}
