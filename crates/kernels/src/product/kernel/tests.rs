//! Every generated kernel against its portable twin.

use super::*;
use crate::cpu::Multiply;
use crate::memory::Buffer;
use crate::product::pack::pack;
use crate::product::tile::Operand;
use crate::testing::on_variants;
use crate::{Cpu, MatRef, PackedProduct, Precision};

/// Values from `value` of a well-spread counter.
fn matrix<T: Scalar>(len: usize, seed: u64, value: fn(u64) -> f64) -> Vec<T> {
    let mix = |i: u64| (i + (seed << 32) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
    (0..len as u64).map(|i| T::from_f64(value(mix(i).wrapping_mul(0xd134_2543_de82_ef95) >> 40))).collect()
}

fn strip<T: Scalar>(cpu: Cpu, family: Family, operand: Operand, depth: usize, values: &[T]) -> Buffer<u8> {
    let lanes = family.lanes(operand);
    let mut strip = Buffer::zeros(family.strip_bytes(lanes, depth), 1).unwrap();
    pack(cpu, family, operand, MatRef::new(values, depth, lanes, Order::RowMajor), &mut strip);
    strip
}

/// Runs each tile shape inside a larger C, so that a write past an edge shows.
fn compare_with_twin<T: Scalar>(cpu: Cpu, family: Family, value: fn(u64) -> f64, tolerance: f64) {
    let height = family.rows + 2;
    let width = family.columns + 2;
    let set_up = ThreadSetUp::new(family);
    // Around the ends of words and of unrolled loops.
    let depths: &[usize] = if family.isa == Isa::Amx {
        &[1, 32, 67, 128]
    } else {
        &[1, 2, 3, 4, 6, 15, 16, 17, 30, 32, 33, 38, 67]
    };
    // Each kernel with whole vectors, and through the copy for a partial one.
    let widths = (1..=family.columns).filter(|columns| columns % family.vector_len <= 1);
    for &depth in depths {
        let [a, b] = [(Operand::A, 1), (Operand::B, 2)].map(|(operand, seed)| {
            let values = matrix::<T>(depth * family.lanes(operand), seed, value);
            let packed = strip(cpu, family, operand, depth, &values);
            assert_eq!(
                *packed,
                *strip(Cpu::PORTABLE, family, operand, depth, &values),
                "packing, {family:?}"
            );
            packed
        });
        for (rows, columns) in
            (1..=family.rows).flat_map(|rows| widths.clone().map(move |columns| (rows, columns)))
        {
            let generated = Kernel::covering(family, rows, columns, depth);
            assert!(generated.code.is_some(), "{} was not generated", generated.tile);
            let [ours, twins] = [generated, Kernel { code: None, ..generated }].map(|kernel| {
                let mut values = matrix::<T>(height * width, 3, value);
                let c = MatMut::new(&mut values, height, width, Order::RowMajor);
                kernel.subtract(&set_up, &a, &b, c.part(1..=rows, 1..=columns));
                values
            });
            for (ours, twins) in ours.into_iter().zip(twins) {
                let gap = (ours - twins).to_f64().abs();
                assert!(gap <= tolerance * depth as f64, "{} at depth {depth}: {gap:e}", generated.tile);
            }
        }
    }
}

fn fraction(bits: u64) -> f64 {
    bits as f64 / 8_388_607.0 - 1.0
}

fn integer(bits: u64) -> f64 {
    (bits % 31) as f64 - 15.0
}

/// Equal sizes take short lanes to the bound on entries.
fn sign(bits: u64) -> f64 {
    if bits & 64 == 0 { 1.0 } else { -1.0 }
}

/// Floats agree exactly on small integers and otherwise to their rounding. `i16` always gives the twin's bits.
fn compare_family(cpu: Cpu, family: Family) {
    match family.multiply.precision() {
        Precision::F64 => {
            compare_with_twin::<f64>(cpu, family, integer, 0.0);
            compare_with_twin::<f64>(cpu, family, fraction, 2.0 * f64::EPSILON);
        }
        Precision::I16 => {
            // Both forms run, whichever this core prefers.
            let has_winograd = matches!(family.multiply, Multiply::PairedI16 | Multiply::DotI16);
            let forms: &[bool] = if has_winograd { &[false, true] } else { &[false] };
            for &uses_winograd in forms {
                let family = Family { uses_winograd, ..family };
                compare_with_twin::<f32>(cpu, family, fraction, 0.0);
                compare_with_twin::<f32>(cpu, family, sign, 0.0);
            }
        }
        _ => {
            compare_with_twin::<f32>(cpu, family, integer, 0.0);
            compare_with_twin::<f32>(cpu, family, fraction, 2.0 * f64::from(f32::EPSILON));
        }
    }
}

fn compare_all(cpu: Cpu) {
    // Kernels that a slower set has too are left to that set's test.
    let slower: Vec<_> = Cpu::variants().into_iter().take_while(|&other| other != cpu).collect();
    for &precision in Precision::ALL {
        let family = Family::new(cpu, precision);
        if slower.iter().all(|&other| Family::new(other, precision) != family) {
            compare_family(cpu, family);
        }
    }
    if let Some(cpu) = cpu.with_f16_sums() {
        let family = Family::new(cpu, Precision::F16);
        compare_with_twin::<f32>(cpu, family, integer, 0.0);
        compare_with_twin::<f32>(cpu, family, sign, 0.0);
        // The twin rounds each sum to `f32` first, which now and then moves a tie.
        compare_with_twin::<f32>(cpu, family, fraction, half::f16::EPSILON.into());
    }
    // Strips differ between the sets, so this also holds the packing to one result.
    let [own, portable] = [cpu, Cpu::PORTABLE].map(|cpu| {
        let product = PackedProduct::new(cpu, Precision::I16, 67);
        let values = matrix::<f32>(67 * 70, 4, fraction);
        let mut c = [0.0; 70 * 70];
        let [mut a, mut b] =
            [product.a_bytes(70), product.b_bytes(70)].map(|bytes| Buffer::zeros(bytes, 1).unwrap());
        product.pack_a(MatRef::new(&values, 70, 67, Order::ColumnMajor), &mut a);
        product.pack_b(MatRef::new(&values, 67, 70, Order::RowMajor), &mut b);
        product.subtract(&a, &b, MatMut::new(&mut c, 70, 70, Order::RowMajor));
        c
    });
    assert!(own == portable);
}

on_variants!(match_their_twins, compare_all, avx2 avx_vnni avx512 avx512_vnni avx512_bf16 amx neon neon_fhm neon_bf16 sve sve_bf16);

#[test]
#[cfg(target_arch = "x86_64")]
fn one_generator_serves_both_widths() {
    for (isa, vector_len, register) in [(Isa::Avx2, 8, "ymm"), (Isa::Avx512, 16, "zmm")] {
        let family = Family {
            isa,
            multiply: Multiply::PairedI16,
            rows: 6,
            columns: 2 * vector_len,
            vector_len,
            uses_winograd: false,
        };
        let code = Tile { family, rows: 6, columns: family.columns }.generate().unwrap();
        let text = crate::jit::x86::disassemble(&code);
        // Twelve sums, in a loop of sixteen steps and a loop of one.
        assert_eq!(text.matches(&format!("vpmaddwd {register}")).count(), 12 * 17);
        assert!(text.contains("vzeroupper") && !text.contains("xmm"), "{text}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_step_of_amx_loads_each_operand_once() {
    let cache = Cache::new();
    for (multiply, side, instruction) in
        [(Multiply::AmxI16, 16, "tdpbuud"), (Multiply::AmxBf16, 32, "tdpbf16ps")]
    {
        let family = Family {
            isa: Isa::Amx,
            multiply,
            rows: side,
            columns: side,
            vector_len: 16,
            uses_winograd: false,
        };
        let tile = Tile { family, rows: side, columns: side };
        let text = crate::jit::x86::disassemble(&tile.generate().unwrap());
        assert_eq!(text.matches(instruction).count(), 4, "{text}");
        assert_eq!(text.matches("tileloadd").count(), 4, "{text}");
        // This also lets `HALFSTEP_DUMP_KERNELS` show them on a CPU that cannot run them.
        assert!(cache.get(tile).is_some());
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn threads_that_race_for_a_kernel_get_the_same_code() {
    let cache = Cache::new();
    let family = Family {
        isa: Isa::Avx2,
        multiply: Multiply::F32,
        rows: 6,
        columns: 16,
        vector_len: 8,
        uses_winograd: false,
    };
    let entries =
        || (1..=6).map(|rows| cache.get(Tile { family, rows, columns: 16 }).unwrap().entry().addr());
    let seen: Vec<Vec<usize>> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|_| scope.spawn(|| entries().collect())).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(seen.iter().all(|entries| *entries == seen[0]));
    assert_ne!(seen[0][0], seen[0][1]);
}
