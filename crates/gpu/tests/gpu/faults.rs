//! Each way in which a device can fail gives its own error.

use halfstep_gpu::trailing::{Shape, TrailingMatrix, UpdateKernel};
use halfstep_gpu::{Commands, Error, Gpu, Restrictions, adapters};

use crate::support::*;

fn square(n: usize, block: usize) -> Shape {
    Shape { rows: n, columns: n, block, parts: 1, first_rows: vec![0; n.div_ceil(block)] }
}

/// Its workgroups are too small to have the four subgroups that it counts on.
fn wrong_kernel() -> UpdateKernel {
    let adapter = gpu().adapter();
    let tile = adapter.matrix_tiles.first().copied().unwrap_or(8);
    UpdateKernel::Cooperative { tile, tiles: 1, subgroup: adapter.subgroup / 2 }
}

#[test]
fn a_wrong_kernel_gives_way_to_the_next() {
    let update_kernels = Some(vec![wrong_kernel(), UpdateKernel::Tiled]);
    assert_eq!(
        restricted(Restrictions { update_kernels, ..Default::default() }).update_kernel(),
        UpdateKernel::Tiled
    );
}

#[test]
fn without_a_right_kernel_the_device_is_refused() {
    let restrictions = Restrictions { update_kernels: Some(vec![wrong_kernel()]), ..Default::default() };
    let error = Gpu::attach_restricted(0, &restrictions).unwrap_err();
    assert!(matches!(error, Error::Check { .. } | Error::Refused { .. }), "{error}");
}

#[test]
fn an_adapter_with_matrices_uses_them() {
    let is_cooperative = matches!(gpu().update_kernel(), UpdateKernel::Cooperative { .. });
    assert_eq!(is_cooperative, !gpu().adapter().matrix_tiles.is_empty());
}

#[test]
fn an_adapter_that_is_not_there_is_named() {
    let count = adapters().unwrap().len();
    assert_eq!(Gpu::attach(count).unwrap_err(), Error::NoSuchAdapter { number: count, count });
}

#[test]
fn memory_is_counted_and_given_back() {
    let gpu = restricted(Restrictions { memory_bytes: Some(8 << 20), ..Default::default() });
    let first = TrailingMatrix::new(&gpu, square(1024, 64)).unwrap();
    let Err(Error::Memory { needed, available: Some(available) }) =
        TrailingMatrix::new(&gpu, square(1024, 64))
    else {
        panic!("two matrices of 4 MiB and their panels cannot fit");
    };
    assert!(needed > 4 << 20 && available < 4 << 20);
    drop(first);
    TrailingMatrix::new(&gpu, square(1024, 64)).unwrap();
}

#[test]
fn a_block_column_beyond_one_buffer_is_refused() {
    let gpu = restricted(Restrictions { binding_bytes: Some(1 << 17), ..Default::default() });
    let error = TrailingMatrix::new(&gpu, square(1024, 64)).err().unwrap();
    assert!(matches!(error, Error::TooLarge { .. }) && error.to_string().contains("block size"), "{error}");
}

#[test]
fn a_lost_device_ends_every_wait() {
    let gpu = restricted(Restrictions::default());
    let mut commands = Commands::new(&gpu);
    let buffer = commands.buffer_with("values", &[1u32, 2, 3]).unwrap();
    let download = commands.download(&buffer, 0..12).unwrap();
    gpu.lose();
    assert!(matches!(commands.receive(download, &mut [0; 12]), Err(Error::Lost(_))));
    assert!(matches!(commands.finish(), Err(Error::Lost(_))));
    assert!(matches!(gpu.allocate("values", 4), Err(Error::Lost(_))));
}

#[test]
fn a_command_that_the_driver_refuses_spoils_all_later_results() {
    let gpu = restricted(Restrictions::default());
    let mut commands = Commands::new(&gpu);
    let buffer = commands.buffer_with("values", &[1u32, 2, 3]).unwrap();
    commands.clear(&buffer, 0..400);
    let download = commands.download(&buffer, 0..12).unwrap();
    let error = commands.receive(download, &mut [0; 12]).unwrap_err();
    assert!(matches!(error, Error::Refused { .. }) && !error.to_string().contains('\n'), "{error}");
}

#[test]
fn an_upload_comes_after_the_work_recorded_before_it() {
    let mut commands = Commands::new(gpu());
    let buffer = commands.buffer_with("values", &[1u16, 2, 3]).unwrap();
    let before = commands.download(&buffer, 2..6).unwrap();
    commands.upload(&buffer, 0, &[4u16, 5, 6]).unwrap();
    let mut earlier = [0u16; 2];
    commands.receive(before, bytemuck::cast_slice_mut(&mut earlier)).unwrap();
    assert_eq!(earlier, [2, 3]);
    assert_eq!(read::<u16>(&mut commands, &buffer, 3), [4, 5, 6]);
}
