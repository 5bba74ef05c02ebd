//! Prints the rate of each product kernel on one core, on a trailing update as the factorisation does it.

use std::time::Instant;

use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Cpu, Isa, MatMut, MatRef, Order, PackedProduct, Precision, Scalar};

const BLOCK: usize = 256;

/// The best of three rounds over a matrix of order `n`, in Gflop/s.
fn rate<T: Scalar>(cpu: Cpu, precision: Precision, n: usize) -> f64 {
    let product = PackedProduct::<T>::new(cpu, precision, BLOCK);
    let values: Vec<T> = (0..n * BLOCK).map(|i| T::from_f64((i as f64).sin())).collect();
    let bytes = |len| Buffer::<u8>::zeros(len, 1).expect("memory");
    let (mut a, mut b) = (bytes(product.a_bytes(n)), bytes(product.b_bytes(BLOCK)));
    product.pack_a(MatRef::new(&values, n, BLOCK, Order::ColumnMajor), &mut a);
    product.pack_b(MatRef::new(&values, BLOCK, BLOCK, Order::RowMajor), &mut b);
    let mut c = Buffer::<T>::zeros(n, n).expect("memory");
    let round = |_| {
        let start = Instant::now();
        for column in c.chunks_exact_mut(n * BLOCK) {
            product.subtract(&a, &b, MatMut::new(column, n, BLOCK, Order::RowMajor));
        }
        (2 * n * n * BLOCK) as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    (0..3).map(round).fold(0.0, f64::max)
}

fn main() {
    for cpu in Cpu::variants() {
        let n = if cpu.isa() == Isa::Portable { 1024 } else { 6144 };
        println!("{}", cpu.name());
        for &precision in Precision::ALL {
            let rate = if precision == Precision::F64 { rate::<f64> } else { rate::<f32> };
            println!("  {precision:<4} {:6.1} Gflop/s", rate(cpu, precision, n));
        }
    }
}
