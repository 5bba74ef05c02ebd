//! Prints the rates of the product kernels and of the passes over memory, on the shapes that the solver gives them.
//!
//! Arguments name kernel sets, such as `avx2`, and tables: `update`, `pack`, `general`, `thin` and `compensated`.
//! Without a set, all sets run. Without a table, `update` is printed.

use std::time::Instant;

use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{
    Cpu, Isa, Machine, MatMut, MatRef, Order, PackedProduct, Precision, Scalar, SplitSums, Team,
    add_compensated_product, copy, subtract_product,
};

const ORDERS: [Order; 2] = [Order::RowMajor, Order::ColumnMajor];
/// The columns of B in the tables of thin products.
const FEW_COLUMNS: [usize; 6] = [1, 2, 4, 11, 16, 24];

fn values<T: Scalar>(len: usize) -> Buffer<T> {
    let mut values = Buffer::zeros(len, 1).expect("memory");
    for (index, value) in values.iter_mut().enumerate() {
        let bits = (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 11;
        *value = T::from_f64(bits as f64 / 2f64.powi(52) - 1.0);
    }
    values
}

fn bytes(len: usize) -> Buffer<u8> {
    Buffer::zeros(len, 1).expect("memory")
}

/// The seconds of the fastest of some `rounds`.
fn best_seconds(rounds: usize, mut work: impl FnMut()) -> f64 {
    let mut best = f64::INFINITY;
    for _ in 0..rounds {
        let start = Instant::now();
        work();
        best = best.min(start.elapsed().as_secs_f64());
    }
    best
}

/// Gflop/s of a trailing update of order `n` on one core.
fn update_rate<T: Scalar>(cpu: Cpu, precision: Precision, n: usize, block: usize) -> f64 {
    let product = PackedProduct::<T>::new(cpu, precision, block);
    let panel = values::<T>(n * block);
    let mut a = bytes(product.a_bytes(n));
    let mut b = bytes(product.b_bytes(block));
    product.pack_a(MatRef::new(&panel, n, block, Order::ColumnMajor), &mut a);
    product.pack_b(MatRef::new(&panel, block, block, Order::RowMajor), &mut b);
    let mut c = values::<T>(n * n);
    // Each round takes the next block column, so a large C comes from memory.
    let mut starts = (0..n * n).step_by(n * block).cycle();
    let seconds = best_seconds(100_000 / n, || {
        let column = &mut c[starts.next().expect("a cycle")..][..n * block];
        product.subtract(&a, &b, MatMut::new(column, n, block, Order::RowMajor));
    });
    (2 * n * block * block) as f64 / seconds / 1e9
}

fn print_updates(cpu: Cpu) {
    let large = if cpu.isa() == Isa::Portable { 1024 } else { 5120 };
    println!("  Gflop/s of an update on one core: order {large} with block 256, and 1024 with block 128");
    for &precision in Precision::ALL {
        let rate = if precision == Precision::F64 { update_rate::<f64> } else { update_rate::<f32> };
        let rates = [rate(cpu, precision, large, 256), rate(cpu, precision, 1024, 128)];
        println!("    {precision:<4} {rates:6.1?}");
    }
}

/// Nanoseconds for each entry of a panel: to pack it as A, to pack it as B, and to transpose it either way.
fn packing_times<T: Scalar>(cpu: Cpu, precision: Precision) -> [f64; 4] {
    const ROWS: usize = 2000;
    const BLOCK: usize = 256;
    let product = PackedProduct::<T>::new(cpu, precision, BLOCK);
    let panel = values::<T>(ROWS * BLOCK);
    let by_columns = MatRef::new(&panel, ROWS, BLOCK, Order::ColumnMajor);
    let by_rows = MatRef::new(&panel, ROWS, BLOCK, Order::RowMajor);
    let mut a = bytes(product.a_bytes(ROWS));
    let mut b = bytes(product.b_bytes(ROWS));
    let mut other = values::<T>(ROWS * BLOCK);
    let seconds = [
        best_seconds(20, || product.pack_a(by_columns, &mut a)),
        best_seconds(20, || product.pack_b(by_columns.transposed(), &mut b)),
        best_seconds(20, || copy(cpu, by_rows, MatMut::new(&mut other, ROWS, BLOCK, Order::ColumnMajor))),
        best_seconds(20, || copy(cpu, by_columns, MatMut::new(&mut other, ROWS, BLOCK, Order::RowMajor))),
    ];
    seconds.map(|seconds| seconds * 1e9 / (ROWS * BLOCK) as f64)
}

fn print_packing(cpu: Cpu) {
    println!("  ns for an entry of a panel: pack as A, pack as B, rows to columns, columns to rows");
    for &precision in Precision::ALL {
        let times = if precision == Precision::F64 { packing_times::<f64> } else { packing_times::<f32> };
        println!("    {precision:<4} {:5.2?}", times(cpu, precision));
    }
}

/// Gflop/s of a product from operands that are not yet packed, with a column-major B and C.
fn general_rate<T: Scalar>(machine: &Machine, [rows, depth, columns]: [usize; 3], order: Order) -> f64 {
    let a = values::<T>(rows * depth);
    let b = values::<T>(depth * columns);
    let mut c = values::<T>(rows * columns);
    let a = MatRef::new(&a, rows, depth, order);
    let b = MatRef::new(&b, depth, columns, Order::ColumnMajor);
    let flops = 2 * rows * depth * columns;
    let seconds = best_seconds((200_000_000 / flops).max(3), || {
        subtract_product(machine, a, b, MatMut::new(&mut c, rows, columns, Order::ColumnMajor));
    });
    flops as f64 / seconds / 1e9
}

fn print_general(machine: &Machine) {
    println!("  Gflop/s on all threads, for a row-major and a column-major A");
    let shapes = [
        [3000, 256, 60],
        [3000, 256, 500],
        [3000, 256, 3000],
        [256, 3000, 500],
        [3000, 3000, 60],
        [2000, 8, 8],
        [2000, 16, 16],
        [2000, 32, 32],
        [2000, 64, 64],
        [2000, 128, 128],
    ];
    for shape in shapes {
        let double = ORDERS.map(|order| general_rate::<f64>(machine, shape, order));
        let single = ORDERS.map(|order| general_rate::<f32>(machine, shape, order));
        println!("    {shape:4?}  f64 {double:6.1?}  f32 {single:6.1?}");
    }
}

/// Milliseconds of a product with each of `blocks` in turn, for each number of columns.
fn thin_times<T: Scalar>(machine: &Machine, blocks: &[MatRef<'_, T>]) -> [f64; FEW_COLUMNS.len()] {
    FEW_COLUMNS.map(|columns| {
        let b = values::<T>(blocks[0].columns() * columns);
        let b = MatRef::new(&b, blocks[0].columns(), columns, Order::ColumnMajor);
        let mut c = values::<T>(blocks[0].rows() * columns);
        1e3 * best_seconds(4, || {
            for &a in blocks {
                subtract_product(machine, a, b, MatMut::new(&mut c, a.rows(), columns, Order::ColumnMajor));
            }
        })
    })
}

fn print_thin(machine: &Machine) {
    println!("  ms for a pass on all threads, with {FEW_COLUMNS:?} columns");
    for (n, block) in [(2000, 128), (4096, 256)] {
        let matrix = values::<f64>(n * n);
        for order in ORDERS {
            let times = thin_times(machine, &[MatRef::new(&matrix, n, n, order)]);
            println!("    {n} f64 {:<12} {times:5.2?}", format!("{order:?}"));
        }
        let factors = values::<f32>(n * n);
        let block_columns = factors.chunks_exact(n * block);
        let plain: Vec<_> = block_columns.map(|part| MatRef::new(part, n, block, Order::RowMajor)).collect();
        let transposed: Vec<_> = plain.iter().map(|column| column.transposed()).collect();
        for (name, blocks) in [("factors", plain), ("transposed", transposed)] {
            let times = machine.with_crew(machine.team.concurrency(), |crew| thin_times(crew, &blocks));
            println!("    {n} f32 {name:<12} {times:5.2?}");
        }
    }
}

/// Milliseconds of a compensated product on one core, in bands of rows as the solver takes them.
fn compensated_time(cpu: Cpu, a: MatRef<'_, f64>, columns: usize) -> f64 {
    let band = (8192 / columns).min(a.rows());
    let b = values::<f64>(a.columns() * columns);
    let b = MatRef::new(&b, a.columns(), columns, Order::ColumnMajor);
    let bounds = vec![a.columns() as f64; band * columns];
    let mut high = vec![0.0; band * columns];
    let mut low = vec![0.0; band * columns];
    1e3 * best_seconds(2, || {
        for top in (0..a.rows()).step_by(band) {
            let rows = band.min(a.rows() - top);
            let sums = SplitSums {
                bounds: MatRef::new(&bounds, rows, columns, Order::ColumnMajor),
                high: MatMut::new(&mut high, rows, columns, Order::ColumnMajor),
                low: MatMut::new(&mut low, rows, columns, Order::ColumnMajor),
            };
            add_compensated_product(cpu, a.part(top..top + rows, ..), b, sums);
        }
    })
}

fn print_compensated(cpu: Cpu) {
    println!("  ms for a compensated pass on one core, with {FEW_COLUMNS:?} columns");
    let n = 3000;
    let matrix = values::<f64>(n * n);
    for order in ORDERS {
        let times =
            FEW_COLUMNS.map(|columns| compensated_time(cpu, MatRef::new(&matrix, n, n, order), columns));
        println!("    {n} f64 {:<12} {times:5.2?}", format!("{order:?}"));
    }
}

fn main() {
    let (sets, mut tables): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|name| Cpu::variant(name).is_some());
    if tables.is_empty() {
        tables.push("update".to_owned());
    }
    for cpu in Cpu::variants() {
        if !sets.is_empty() && !sets.iter().any(|name| name == cpu.name()) {
            continue;
        }
        println!("{}", cpu.name());
        let machine = Machine { cpu, team: Team::new(None).expect("threads") };
        for table in &tables {
            match table.as_str() {
                "update" => print_updates(cpu),
                "pack" => print_packing(cpu),
                "general" => print_general(&machine),
                "thin" => print_thin(&machine),
                "compensated" => print_compensated(cpu),
                _ => panic!("{table} is neither a table nor a kernel set of this CPU"),
            }
        }
    }
}
