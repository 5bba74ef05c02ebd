//! The micro-kernel, which subtracts the product of two packed strips from one tile of C.

use super::portable;
use super::tile::{Family, Tile};
use crate::cpu::ALL_TILES;
use crate::jit::{Cache, Code, Descriptor};
use crate::{Isa, MatMut, Order, Scalar};

impl Descriptor for Tile {
    fn generate(&self) -> Option<Vec<u8>> {
        #[cfg(target_arch = "x86_64")]
        return if self.family.isa == Isa::Amx {
            super::amx::generate(*self)
        } else {
            super::x86::generate(*self)
        };
        #[cfg(target_arch = "aarch64")]
        return super::arm::generate(*self);
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        return None;
    }
}

/// What a thread must hold while it calls the kernels of a family.
pub(super) struct ThreadSetUp {
    #[cfg(target_arch = "x86_64")]
    _amx: Option<super::amx::Registers>,
}

impl ThreadSetUp {
    #[cfg(target_arch = "x86_64")]
    pub(super) fn new(family: Family) -> Self {
        // SAFETY: the family comes from a `Cpu`, which has AMX only if the system allows it.
        let configure = || unsafe { super::amx::Registers::configure() };
        Self { _amx: if family.isa == Isa::Amx { Some(configure()) } else { None } }
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub(super) fn new(_family: Family) -> Self {
        Self {}
    }
}

/// A tile's code, ready to call at one depth.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    tile: Tile,
    steps: usize,
    a_strip_bytes: usize,
    b_strip_bytes: usize,
    code: Option<Code>,
}

impl Kernel {
    /// The smallest kernel of `family` that covers `rows × columns`.
    pub(super) fn covering(family: Family, rows: usize, columns: usize, depth: usize) -> Self {
        static CACHE: Cache<Tile> = Cache::new();
        assert!(rows <= family.rows && columns <= family.columns && depth > 0);
        let tile = Tile { family, rows, columns: columns.next_multiple_of(family.vector_len) };
        let code = if family.isa == Isa::Portable { None } else { CACHE.get(tile) };
        Self {
            tile,
            steps: family.steps(depth),
            a_strip_bytes: family.strip_bytes(family.rows, depth),
            b_strip_bytes: family.strip_bytes(family.columns, depth),
            code,
        }
    }

    /// Subtracts the product of the strips `a` and `b` from `c`.
    #[inline(always)]
    pub(super) fn subtract<T: Scalar>(&self, _set_up: &ThreadSetUp, a: &[u8], b: &[u8], c: MatMut<'_, T>) {
        if c.columns() == self.tile.columns {
            self.subtract_whole(a, b, c)
        } else {
            self.subtract_ragged(a, b, c)
        }
    }

    /// A last partial vector goes through a copy, so that kernels need no masks.
    #[inline(never)]
    fn subtract_ragged<T: Scalar>(&self, a: &[u8], b: &[u8], mut c: MatMut<'_, T>) {
        let Tile { rows, columns, .. } = self.tile;
        let mut room = [0.0; ALL_TILES.most_bytes / size_of::<f64>()];
        let mut padded =
            MatMut::new(bytemuck::cast_slice_mut::<f64, T>(&mut room), rows, columns, Order::RowMajor);
        let used = c.columns();
        (0..rows).for_each(|row| padded.line(row)[..used].copy_from_slice(c.line(row)));
        self.subtract_whole(a, b, padded.reborrow());
        (0..rows).for_each(|row| c.line(row).copy_from_slice(&padded.line(row)[..used]));
    }

    #[inline(always)]
    fn subtract_whole<T: Scalar>(&self, a: &[u8], b: &[u8], mut c: MatMut<'_, T>) {
        #[cfg(target_arch = "x86_64")]
        type Entry = unsafe extern "sysv64" fn(*const u8, *const u8, *mut u8, usize, usize);
        #[cfg(not(target_arch = "x86_64"))]
        type Entry = unsafe extern "C" fn(*const u8, *const u8, *mut u8, usize, usize);

        let Tile { family, rows, columns } = self.tile;
        assert!(family.multiply.precision().storage() == T::PRECISION && T::PARTS == 1);
        assert!(c.order() == Order::RowMajor);
        assert!(c.rows() == rows && c.columns() == columns);
        assert!(a.len() == self.a_strip_bytes && b.len() == self.b_strip_bytes);
        let Some(code) = self.code else {
            return portable::subtract(family, self.steps, a, b, c);
        };
        let (first, stride) = c.raw();
        // SAFETY: the code was generated with this signature, for instructions that the `Cpu` behind the family
        // has. It reads only the two strips and changes only the tile, whose sizes and type were just checked.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(code.entry());
            entry(a.as_ptr(), b.as_ptr(), first.cast(), stride * size_of::<T>(), self.steps);
        }
    }
}

#[cfg(test)]
mod tests;
