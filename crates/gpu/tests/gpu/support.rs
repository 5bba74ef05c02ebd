use std::sync::OnceLock;

use bytemuck::{Pod, cast_slice_mut};
use halfstep_gpu::{Buffer, Commands, Gpu, Restrictions};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

pub fn gpu() -> &'static Gpu {
    static GPU: OnceLock<Gpu> = OnceLock::new();
    GPU.get_or_init(|| Gpu::attach(0).unwrap())
}

pub fn restricted(restrictions: Restrictions) -> Gpu {
    Gpu::attach_restricted(0, &restrictions).unwrap()
}

pub fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    (0..len).map(|_| random.random_range(-1.0..1.0)).collect()
}

pub fn read<T: Pod>(commands: &mut Commands, buffer: &Buffer, len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    let download = commands.download(buffer, 0..len * size_of::<T>()).unwrap();
    commands.receive(download, cast_slice_mut(&mut values)).unwrap();
    values
}

#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], tolerance: f32, case: impl std::fmt::Debug) {
    assert_eq!(found.len(), expected.len());
    for (position, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "{case:?}: {found} for {expected} at {position}");
    }
}
