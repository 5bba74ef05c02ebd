//! Products and copies through the public interface, against plain loops in `f64`.

use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{
    Complex64, Cpu, Machine, MatMut, MatRef, Order, PackedProduct, Precision, Scalar, SplitSums, Team, Wide,
    add_compensated_product, copy, subtract_product, vector,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Complex32 = <Complex64 as Wide>::Single;

const NARROW: [Precision; 3] = [Precision::I16, Precision::F16, Precision::Bf16];

fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn orders() -> impl Strategy<Value = Order> {
    prop_oneof![Just(Order::RowMajor), Just(Order::ColumnMajor)]
}

/// Small sizes, and sizes around the edges of tiles, bands and sweeps.
fn sizes() -> impl Strategy<Value = usize> {
    prop_oneof![0..10usize, 0..70usize, 190..195usize, 255..259usize, 511..515usize]
}

/// Integers from −15 to 15, on which every product is exact.
fn integers<T: Scalar>(len: usize, seed: usize) -> Vec<T> {
    (0..len)
        .map(|i| T::from_parts([31, 29].map(|m| ((i + seed) * 2_654_435_761 % 1_000_003 % m) as f64 - 15.0)))
        .collect()
}

fn inner<T: Scalar>(a: MatRef<T>, b: MatRef<T>, i: usize, j: usize) -> f64 {
    (0..a.columns()).map(|k| a[(i, k)].to_f64() * b[(k, j)].to_f64()).sum()
}

/// A·B in `precision`, row-major.
fn narrow_product(cpu: Cpu, precision: Precision, a: MatRef<f32>, b: MatRef<f32>) -> Vec<f32> {
    let product = PackedProduct::new(cpu, precision, a.columns());
    let mut packed_a = Buffer::zeros(product.a_bytes(a.rows()), 1).unwrap();
    let mut packed_b = Buffer::zeros(product.b_bytes(b.columns()), 1).unwrap();
    // Packing must not rely on what the buffers held.
    packed_a.fill(0xff);
    packed_b.fill(0xff);
    product.pack_a(a, &mut packed_a);
    product.pack_b(b, &mut packed_b);
    let mut c = vec![0.0; a.rows() * b.columns()];
    product.subtract(&packed_a, &packed_b, MatMut::new(&mut c, a.rows(), b.columns(), Order::RowMajor));
    c.into_iter().map(|value| -value).collect()
}

fn check_general<T: Scalar>([m, k, n]: [usize; 3], [a_order, b_order, c_order]: [Order; 3]) {
    let (a, b, before) =
        (integers::<T>(m * k, 1), integers::<T>(k * n, 2), integers::<T>((m + 2) * (n + 2), 3));
    let (a, b) = (MatRef::new(&a, m, k, a_order), MatRef::new(&b, k, n, b_order));
    let mut expected = before.clone();
    let mut inside = MatMut::new(&mut expected, m + 2, n + 2, c_order).part(1..m + 1, 1..n + 1);
    for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
        (0..k).for_each(|step| inside[(i, j)] -= a[(i, step)] * b[(step, j)]);
    }
    for cpu in Cpu::variants() {
        let mut values = before.clone();
        let c = MatMut::new(&mut values, m + 2, n + 2, c_order).part(1..m + 1, 1..n + 1);
        subtract_product(&Machine { cpu, team: Team::new(Some(3)).unwrap() }, a, b, c);
        assert!(values == expected, "{cpu:?}");
    }
}

fn check_copy<T: Scalar>(rows: usize, columns: usize, from: Order, to: Order) {
    let source = integers::<T>(rows * columns, 4);
    let source = MatRef::new(&source, rows, columns, from);
    for cpu in Cpu::variants() {
        let mut values = vec![T::from_f64(99.0); (rows + 1) * (columns + 1)];
        let mut target = MatMut::new(&mut values, rows + 1, columns + 1, to);
        copy(cpu, source, target.reborrow().part(..rows, ..columns));
        for (i, j) in (0..=rows).flat_map(|i| (0..=columns).map(move |j| (i, j))) {
            assert_eq!(
                target[(i, j)],
                if i < rows && j < columns { source[(i, j)] } else { T::from_f64(99.0) }
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn general_products_are_exact_on_integers(shape in [sizes(), sizes(), sizes()], orders in [orders(), orders(), orders()]) {
        check_general::<f32>(shape, orders);
        check_general::<f64>(shape, orders);
        check_general::<Complex32>(shape, orders);
    }

    #[test]
    fn thin_products_are_exact_on_integers(m in prop_oneof![sizes(), 0..2100usize], k in sizes(), n in prop_oneof![1..8usize, 8..26usize], a in orders(), b in orders()) {
        check_general::<f32>([m, k, n], [a, b, Order::ColumnMajor]);
        check_general::<f64>([m, k, n], [a, b, Order::ColumnMajor]);
        check_general::<Complex64>([m, k, n], [a, b, Order::ColumnMajor]);
    }

    #[test]
    fn copies_keep_every_entry_and_touch_no_other(rows in sizes(), columns in sizes(), from in orders(), to in orders()) {
        check_copy::<f32>(rows, columns, from, to);
        check_copy::<f64>(rows, columns, from, to);
        check_copy::<Complex32>(rows, columns, from, to);
        check_copy::<Complex64>(rows, columns, from, to);
    }

    /// Each lane has its own scale, so the error is bounded by the norms of its own row and column.
    #[test]
    fn narrow_products_are_accurate_at_any_scale(m in sizes(), k in 1..70usize, n in sizes()) {
        let scaled = |lanes: usize, seed| -> Vec<f32> {
            let scale = |lane: usize| 0.37 * 10f32.powi((lane % 25) as i32 - 12);
            integers::<f32>(lanes * k, seed).iter().enumerate().map(|(i, value)| value * scale(i % lanes)).collect()
        };
        let (a, b) = (scaled(m, 5), scaled(n, 6));
        let (a, b) = (MatRef::new(&a, m, k, Order::ColumnMajor), MatRef::new(&b, k, n, Order::RowMajor));
        let a_norms: Vec<f64> = (0..m).map(|i| inner(a, a.transposed(), i, i).sqrt()).collect();
        let b_norms: Vec<f64> = (0..n).map(|j| inner(b.transposed(), b, j, j).sqrt()).collect();
        let exact: Vec<f64> = (0..m * n).map(|at| inner(a, b, at / n, at % n)).collect();
        for (precision, error) in NARROW.into_iter().zip([(k as f64).sqrt() / 16e3, 1e-3, 8e-3]) {
            for cpu in Cpu::variants() {
                for (at, value) in narrow_product(cpu, precision, a, b).into_iter().enumerate() {
                    let allowed = error * a_norms[at / n] * b_norms[at % n];
                    prop_assert!((f64::from(value) - exact[at]).abs() <= allowed, "{precision} {cpu:?}");
                }
            }
        }
    }

    #[test]
    fn the_first_of_the_largest_values_is_found(len in 0..900usize, seed in 0..99usize) {
        let values = integers::<f32>(len, seed);
        let most = values.iter().fold(0.0f32, |most, value| most.max(value.abs()));
        for cpu in Cpu::variants() {
            prop_assert_eq!(vector::position_of_largest(cpu, &values), values.iter().position(|v| v.abs() == most));
        }
    }
}

/// Cauchy-Schwarz is tight for parallel vectors, so these sums come within 0.3% of 2³¹. One that wrapped round
/// would have the wrong sign.
#[test]
fn i16_sums_do_not_overflow_at_their_bound() {
    let patterns: [fn(usize) -> f32; 4] =
        [|_| 1.0, |k| if k < 2 { -3.0 } else { 0.0 }, |k| (k % 7) as f32 - 3.3, |k| 0.9f32.powi(k as i32)];
    for depth in (1..=300).chain([511, 512, 1023, 2048]) {
        let lanes: Vec<f32> = (0..depth).flat_map(|k| patterns.map(|pattern| pattern(k))).collect();
        let b = MatRef::new(&lanes, depth, 4, Order::RowMajor);
        for sign in [1.0, -1.0] {
            let signed: Vec<f32> = lanes.iter().map(|value| sign * value).collect();
            let a = MatRef::new(&signed, 4, depth, Order::ColumnMajor);
            for cpu in Cpu::variants() {
                let product = narrow_product(cpu, Precision::I16, a, b);
                for lane in 0..4 {
                    let ratio = f64::from(product[5 * lane]) / inner(a, b, lane, lane);
                    assert!((ratio - 1.0).abs() < 1e-3, "depth {depth}, pattern {lane}, {cpu:?}: {ratio}");
                }
            }
        }
    }
}

#[test]
fn narrowing_never_hides_a_value_that_is_not_finite() {
    for (precision, cpu) in NARROW.into_iter().flat_map(|p| Cpu::variants().into_iter().map(move |c| (p, c)))
    {
        let a = [f32::NAN, f32::INFINITY, 0.0, 1.0, 1.0, 1.0, 0.0, 1.0];
        let (a, b) =
            (MatRef::new(&a, 4, 2, Order::ColumnMajor), MatRef::new(&[1.0; 2], 2, 1, Order::RowMajor));
        let product = narrow_product(cpu, precision, a, b);
        assert!(product[0].is_nan() && product[1].is_nan(), "{precision} {cpu:?}: {product:?}");
        assert!(product[2] == 0.0 && (product[3] - 2.0).abs() < 1e-3, "{precision} {cpu:?}: {product:?}");
    }
}

/// Integers of 45 bits, whose products `f64` cannot hold but `i128` can.
fn check_compensated<W: Wide>([rows, depth, columns]: [usize; 3], order: Order) {
    let large = |len: usize, seed: u64| -> Vec<W> {
        let part = |index: u64| ((index + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 19) as f64 - 2e12;
        (0..len as u64).map(|index| W::from_parts([part(2 * index), part(2 * index + 1)])).collect()
    };
    let a_values = large(rows * depth, 1);
    let b_values = large(depth * columns, 1 << 40);
    let a = MatRef::new(&a_values, rows, depth, order);
    let b = MatRef::new(&b_values, depth, columns, Order::ColumnMajor);
    let bound = depth as f64 * 2.3e27;
    let bounds = vec![bound; rows * columns];

    let results = Cpu::variants().into_iter().map(|cpu| {
        let mut high = vec![W::ZERO; rows * columns];
        let mut low = high.clone();
        let sums = SplitSums {
            bounds: MatRef::new(&bounds, rows, columns, Order::ColumnMajor),
            high: MatMut::new(&mut high, rows, columns, Order::ColumnMajor),
            low: MatMut::new(&mut low, rows, columns, Order::ColumnMajor),
        };
        add_compensated_product(cpu, a, b, sums);
        (high, low)
    });
    let results: Vec<_> = results.collect();
    assert!(results.iter().all(|result| *result == results[0]));

    let (high, low) = &results[0];
    let integer = |value: W| value.parts().map(|part| part as i128);
    let allowed = 8.0 * ((depth * W::PARTS) as f64).powi(2) * 2f64.powi(-106) * bound;
    for index in 0..rows * columns {
        let mut exact = [0, 0];
        for k in 0..depth {
            let [p, q] = integer(a[(index % rows, k)]);
            let [r, s] = integer(b[(k, index / rows)]);
            exact = [exact[0] + p * r - q * s, exact[1] + p * s + q * r];
        }
        for (part, exact) in exact.into_iter().enumerate() {
            let error = integer(high[index])[part] + integer(low[index])[part] - exact;
            assert!(error.abs() as f64 <= allowed, "{error} at depth {depth}");
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn compensated_products_have_twice_the_digits(
        rows in 0..40usize,
        depth in prop_oneof![0..40usize, 1020..1030usize],
        columns in 0..8usize,
        order in orders(),
    ) {
        check_compensated::<f64>([rows, depth, columns], order);
        check_compensated::<Complex64>([rows, depth, columns], order);
    }
}
