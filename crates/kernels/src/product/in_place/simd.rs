//! Vectors of 32 bytes. One width on every instruction set keeps the order of summation the same on all.

use crate::Scalar;

/// Evaluates `$body` with `$simd` bound to the fastest [`Simd`] of a [`Cpu`](crate::Cpu).
macro_rules! with_simd {
    ($cpu:expr, |$simd:ident| $body:expr) => {
        match $cpu {
            #[cfg(target_arch = "x86_64")]
            cpu if cpu.isa() != $crate::Isa::Portable => {
                let $simd = $crate::product::in_place::Avx2::new(cpu);
                $body
            }
            _ => {
                let $simd = $crate::product::in_place::Arrays;
                $body
            }
        }
    };
}
pub(in crate::product) use with_simd;

/// Arithmetic on vectors of the real type `T`. A value proves that the CPU has the instructions.
pub(in crate::product) trait Simd<T: Scalar>: Copy {
    type Vector: Copy;
    const LANES: usize = 32 / size_of::<T>();

    /// Runs `body` compiled for these instructions, as [`Cpu::vectorized`](crate::Cpu::vectorized) does.
    fn vectorized<R>(self, body: impl FnOnce() -> R) -> R;
    /// Starts to bring the line at `address` into the second-level cache, which can wait for many more lines at once than the first. The address need not be valid.
    fn prefetch(self, address: *const T);

    fn splat(self, value: T) -> Self::Vector;
    /// The first of `values`, and zeros where they are too few.
    fn load(self, values: &[T]) -> Self::Vector;
    /// Writes as many lanes as `target` has room for.
    fn store(self, vector: Self::Vector, target: &mut [T]);

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn subtract(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn multiply(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a`·`b` + `c` with one rounding, however slow that is.
    fn fused_multiply_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// `a`·`b` + `c`, fused where the CPU is known to have an instruction for that.
    fn multiply_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// The sum of the lanes of each vector. Each 16 bytes are added by halves, and then the two results.
    fn totals(self, vectors: [Self::Vector; 4]) -> [T; 4];
}

/// Plain Rust, which the compiler turns into NEON on Arm. It is the portable twin of the other [`Simd`].
#[derive(Clone, Copy)]
pub(in crate::product) struct Arrays;

macro_rules! arrays_of {
    ($real:ty, $lanes:literal) => {
        impl Simd<$real> for Arrays {
            type Vector = [$real; $lanes];

            #[inline(always)]
            fn vectorized<R>(self, body: impl FnOnce() -> R) -> R {
                body()
            }

            /// Arm's cores have not been timed, so their own prefetchers are trusted.
            #[inline(always)]
            fn prefetch(self, _: *const $real) {}

            #[inline(always)]
            fn splat(self, value: $real) -> Self::Vector {
                [value; $lanes]
            }

            #[inline(always)]
            fn load(self, values: &[$real]) -> Self::Vector {
                std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(0.0))
            }

            #[inline(always)]
            fn store(self, vector: Self::Vector, target: &mut [$real]) {
                target.iter_mut().zip(vector).for_each(|(place, value)| *place = value);
            }

            #[inline(always)]
            fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
                std::array::from_fn(|lane| a[lane] + b[lane])
            }

            #[inline(always)]
            fn subtract(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
                std::array::from_fn(|lane| a[lane] - b[lane])
            }

            #[inline(always)]
            fn multiply(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
                std::array::from_fn(|lane| a[lane] * b[lane])
            }

            #[inline(always)]
            fn fused_multiply_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
                std::array::from_fn(|lane| a[lane].mul_add(b[lane], c[lane]))
            }

            #[inline(always)]
            fn multiply_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
                if cfg!(target_arch = "aarch64") {
                    Simd::<$real>::fused_multiply_add(self, a, b, c)
                } else {
                    crate::vector::multiply_add(c, a, b)
                }
            }

            #[inline(always)]
            fn totals(self, vectors: [Self::Vector; 4]) -> [$real; 4] {
                vectors.map(|vector| {
                    let [low, high]: [[$real; $lanes / 2]; 2] = bytemuck::cast(vector);
                    crate::vector::add_lanes(low) + crate::vector::add_lanes(high)
                })
            }
        }
    };
}

arrays_of!(f32, 8);
arrays_of!(f64, 4);
