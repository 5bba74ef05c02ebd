//! The kernels on dense tensors.

use bytemuck::Pod;
use half::{bf16, f16};
use halfstep_gpu::Commands;
use halfstep_gpu::tensor::{Number, Operation, Tensor};
use halfstep_kernels::elementwise::{Binary, Term, Unary};
use halfstep_kernels::pairs::Pairs;
use halfstep_kernels::{Cpu, MatRef, Order, Real, Reduction};

use crate::support::*;

fn tensor<T: Pod>(number: Number, values: &[T], axes: &[(usize, usize)]) -> Tensor {
    let mut commands = Commands::new(gpu());
    let buffer = commands.buffer_with("values", values).unwrap();
    commands.finish().unwrap();
    Tensor { buffer, number, offset: 0, axes: axes.to_vec() }
}

fn vector<T: Pod>(number: Number, values: &[T]) -> Tensor {
    tensor(number, values, &[(values.len(), 1)])
}

/// Runs the operation that `make` gives for a result whose bits are all ones, which is NaN.
fn result_of<T: Pod>(number: Number, len: usize, make: impl FnOnce(&Tensor) -> Operation) -> Vec<T> {
    let result = tensor(number, &vec![0xffu8; len * number.bytes()], &[(len, 1)]);
    let mut commands = Commands::new(gpu());
    make(&result).run(&mut commands);
    read(&mut commands, &result.buffer, len)
}

/// Special values, and others of all sizes whose results are not subnormal.
fn arguments<T: Real>() -> Vec<T> {
    let special =
        [0.0, 1.0, 1e-30, 1e-5, 0.37, 0.38, 0.999, 1.001, 20.0, 80.0, 1e4, 1e15, f64::INFINITY, f64::NAN];
    let random = noise(3000, 1).into_iter().zip([0.01, 1.0, 3.0, 30.0, 80.0].into_iter().cycle());
    let all = special.into_iter().chain(random.map(|(value, size)| f64::from(value) * size));
    all.flat_map(|value| [value, -value]).map(T::from_f64).collect()
}

#[track_caller]
fn assert_within_units<T: Real>(found: &[T], expected: &[T], units: f64, case: impl std::fmt::Debug) {
    for (position, (found, expected)) in found.iter().zip(expected).enumerate() {
        let found = found.to_f64();
        let expected = expected.to_f64();
        let tolerance = units * T::EPSILON.to_f64() * expected.abs() + f64::from(f32::MIN_POSITIVE);
        let is_close = expected.is_finite() && (found - expected).abs() <= tolerance;
        let agrees = is_close || found == expected || found.is_nan() && expected.is_nan();
        assert!(agrees, "{case:?}: {found:e} for {expected:e} at {position}");
    }
}

fn check_functions<T: Real>(number: Number) {
    use Binary::*;
    use Unary::*;
    let x = arguments::<T>();
    let mut expected = x.clone();
    for function in [Negate, Abs, Square, Sqrt, Exp, Log, Tanh, Sigmoid, Relu, Softplus] {
        let terms = [Term::Read(0), Term::Unary(function, 0)];
        let map = |result: &Tensor| Operation::map(gpu(), &terms, &[vector(number, &x)], result).unwrap();
        function.apply(Cpu::PORTABLE, &x, &mut expected);
        assert_within_units(&result_of::<T>(number, x.len(), map), &expected, 5.0, (function, number));
    }

    let few = &x[..40];
    let left = tensor(number, few, &[(40, 1), (40, 0)]);
    let right = tensor(number, few, &[(40, 0), (40, 1)]);
    let all_left: Vec<_> = few.iter().flat_map(|&value| [value; 40]).collect();
    for function in [Add, Subtract, Multiply, Divide, Maximum, Minimum, Greater, Equal, Gate] {
        let terms = [Term::Read(0), Term::Read(1), Term::Binary(function, 0, 1)];
        let map =
            |result: &Tensor| Operation::map(gpu(), &terms, &[left.clone(), right.clone()], result).unwrap();
        function.apply(Cpu::PORTABLE, &all_left, &few.repeat(40), &mut expected[..1600]);
        assert_within_units(&result_of::<T>(number, 1600, map), &expected, 3.0, (function, number));
    }
}

#[test]
fn every_function_agrees_with_the_twin_on_ordinary_and_special_values() {
    check_functions::<f32>(Number::F32);
    if gpu().adapter().has_f64 {
        check_functions::<f64>(Number::F64);
    }
}

fn converted<A: Pod, B: Pod>(from: Number, values: &[A], to: Number) -> Vec<B> {
    result_of(to, values.len(), |result| Operation::convert(gpu(), &vector(from, values), result).unwrap())
}

#[test]
fn every_half_is_widened_exactly_and_every_boundary_is_rounded_to_even() {
    let all: Vec<u16> = (0..=u16::MAX).collect();
    let around = |low: f32, high: f32| {
        let tie = low + (high - low) / 2.0;
        [low, tie.next_down(), tie, tie.next_up()]
    };
    let same = |found: f32, expected: f32| {
        found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan()
    };
    type Widen = fn(u16) -> f32;
    type Narrow = fn(f32) -> u16;
    let formats: [(Number, Widen, Narrow); 2] = [
        (Number::F16, |bits| f16::from_bits(bits).to_f32(), |value| f16::from_f32(value).to_bits()),
        (Number::Bf16, |bits| bf16::from_bits(bits).to_f32(), |value| bf16::from_f32(value).to_bits()),
    ];
    for (number, widen, narrow) in formats {
        for (&bits, found) in all.iter().zip(converted(number, &all, Number::F32)) {
            assert!(same(found, widen(bits)), "{number:?} {bits:#x}");
        }
        let mut values: Vec<_> =
            all.windows(2).flat_map(|pair| around(widen(pair[0]), widen(pair[1]))).collect();
        values.extend([65_519.0, 65_520.0, f32::MAX, 1e-40, 2e-8, 3e-8, 1e-20]);
        for (&value, found) in values.iter().zip(converted(Number::F32, &values, number)) {
            assert!(same(widen(found), widen(narrow(value))), "{number:?} {value:e}");
        }
    }
}

#[test]
fn integers_truncate_and_saturate() {
    let sizes = [0.0, 0.9, 1.5, 2_147_483_520.0, 2_147_483_647.5, 3e9, 9.2e18, 1e19, f64::INFINITY, f64::NAN];
    let doubles: Vec<f64> = sizes.into_iter().flat_map(|size| [size, -size]).collect();
    let singles: Vec<f32> = doubles.iter().map(|&value| value as f32).collect();
    let words: Vec<i32> = singles.iter().map(|&value| value as i32).collect();
    assert_eq!(converted::<_, i32>(Number::F32, &singles, Number::I32), words);
    assert_eq!(
        converted::<_, f32>(Number::I32, &words, Number::F32),
        Vec::from_iter(words.iter().map(|&word| word as f32))
    );
    if gpu().adapter().has_f64 {
        let longs: Vec<i64> = doubles.iter().map(|&value| value as i64).collect();
        let saturated: Vec<i32> = doubles.iter().map(|&value| value as i32).collect();
        assert_eq!(converted::<_, i64>(Number::F64, &doubles, Number::I64), longs);
        assert_eq!(converted::<_, i32>(Number::F64, &doubles, Number::I32), saturated);
        assert_eq!(converted::<_, i32>(Number::I64, &longs, Number::I32), saturated);
        assert_eq!(
            converted::<_, i64>(Number::I32, &words, Number::I64),
            Vec::from_iter(words.iter().map(|&word| i64::from(word)))
        );
        assert_eq!(
            converted::<_, f64>(Number::I64, &longs, Number::F64),
            Vec::from_iter(longs.iter().map(|&long| long as f64))
        );
    }
}

#[test]
fn a_copy_of_halves_leaves_their_neighbours_alone() {
    let source = tensor(Number::F16, &[1u16, 2, 3, 4, 5, 6], &[(3, 1), (2, 3)]);
    let copy = |result: &Tensor| {
        let target = Tensor { offset: 1, axes: vec![(3, 3), (2, 1)], ..result.clone() };
        Operation::copy(gpu(), &source, &target).unwrap()
    };
    let untouched = u16::MAX;
    assert_eq!(
        result_of::<u16>(Number::F16, 10, copy),
        [untouched, 1, 4, untouched, 2, 5, untouched, 3, 6, untouched]
    );
}

#[test]
fn products_agree_with_a_plain_loop_at_the_edges_of_tiles_and_shares() {
    let shapes =
        [(1, 1, 1), (63, 15, 65), (64, 16, 64), (65, 17, 1), (1, 513, 129), (3, 1024, 2), (1, 200_001, 1)];
    for (number, (rows, depth, columns)) in shapes.into_iter().enumerate() {
        let a = noise(rows * depth, 1);
        let b = noise(depth * columns, 2);
        let a_axes = if number % 2 == 0 { [(rows, depth), (depth, 1)] } else { [(rows, 1), (depth, rows)] };
        let b_axes =
            if number % 3 == 0 { [(depth, 1), (columns, depth)] } else { [(depth, columns), (columns, 1)] };
        let term = |index: usize, k: usize| {
            f64::from(a[index / columns * a_axes[0].1 + k * a_axes[1].1])
                * f64::from(b[k * b_axes[0].1 + index % columns * b_axes[1].1])
        };
        let expected: Vec<_> =
            (0..rows * columns).map(|index| (0..depth).map(|k| term(index, k)).sum::<f64>() as f32).collect();
        let product = |result: &Tensor| {
            Operation::product(
                gpu(),
                &tensor(Number::F32, &a, &a_axes),
                &tensor(Number::F32, &b, &b_axes),
                result,
            )
            .unwrap()
        };
        let found = result_of(Number::F32, rows * columns, product);
        assert_close(&found, &expected, 2e-6 * (depth as f32).sqrt(), (rows, depth, columns));
    }
}

#[test]
fn reductions_agree_with_the_twin_at_the_edges_of_their_levels() {
    for [outer, len, inner] in [[1, 1, 1], [3, 63, 2], [2, 64, 5], [2, 65, 3], [1, 4097, 2], [1, 300_000, 1]]
    {
        let values = noise(outer * len * inner, 3);
        for reduction in [Reduction::Sum, Reduction::Max] {
            let mut expected = vec![0.0; outer * inner];
            for (matrix, out) in values.chunks(len * inner).zip(expected.chunks_mut(inner)) {
                reduction.apply(Cpu::PORTABLE, MatRef::new(matrix, len, inner, Order::RowMajor), out);
            }
            let source = vector(Number::F32, &values);
            let reduce = |result: &Tensor| {
                Operation::reduce(gpu(), reduction, &source, [outer, len, inner], result).unwrap()
            };
            let found = result_of(Number::F32, outer * inner, reduce);
            assert_close(&found, &expected, 2e-6 * (len as f32).sqrt(), (reduction, len));
        }
    }
}

#[test]
fn a_maximum_keeps_a_nan() {
    let mut values = noise(200, 4);
    values[77] = f32::NAN;
    let source = vector(Number::F32, &values);
    let reduce =
        |result: &Tensor| Operation::reduce(gpu(), Reduction::Max, &source, [1, 200, 1], result).unwrap();
    assert!(result_of::<f32>(Number::F32, 1, reduce)[0].is_nan());
}

#[test]
fn pairs_and_their_gradient_agree_with_the_twin() {
    for (sets, count, dim) in [(1, 2, 1), (3, 17, 5), (1, 1100, 2), (2, 3, 70_000)] {
        let pairs = Pairs { count, dim };
        let x = noise(sets * count * dim, 5);
        let by_products = noise(sets * pairs.products(), 6);
        let mut scratch = vec![0.0; pairs.scratch()];
        let on_device = tensor(Number::F32, &x, &[(sets, count * dim), (count, dim), (dim, 1)]);

        let mut expected = vec![0.0; by_products.len()];
        pairs.multiply(Cpu::PORTABLE, &x, &mut expected, &mut scratch);
        let multiply = |result: &Tensor| Operation::pairs(gpu(), &on_device, None, result).unwrap();
        let found = result_of(Number::F32, expected.len(), multiply);
        assert_close(&found, &expected, 2e-5 * (dim as f32).sqrt(), (count, dim));

        let mut expected = vec![0.0; x.len()];
        pairs.pull_back(Cpu::PORTABLE, &x, &by_products, &mut expected, &mut scratch);
        let gradient = vector(Number::F32, &by_products);
        let pull_back =
            |result: &Tensor| Operation::pairs(gpu(), &on_device, Some(&gradient), result).unwrap();
        assert_close(&result_of(Number::F32, x.len(), pull_back), &expected, 1e-4, (count, dim));
    }
}

#[test]
fn more_values_than_one_row_of_workgroups_are_all_reached() {
    let len = 65_535 * 64 + 1000;
    let fill = |result: &Tensor| Operation::map(gpu(), &[Term::Number(2f64.to_bits())], &[], result).unwrap();
    assert!(result_of::<f32>(Number::F32, len, fill).iter().all(|&value| value == 2.0));
}
