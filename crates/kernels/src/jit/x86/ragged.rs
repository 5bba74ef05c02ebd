//! Loads and stores of fewer values than a vector holds, which touch no byte beyond them.
//!
//! AVX-512 has masks for this, but a core may still wait for a cache line that is masked off, so they serve only
//! where no plain move fits. AVX2's masked stores are slow on some cores and have no 16-bit form, so there the
//! values move in pieces of 16, 8, 4 and 2 bytes.

use iced_x86::{Code, Register};

use super::assembler::{Assembler, emit};
use super::operand::{Operand, Vector};
use super::ops::{self, Op};

impl Assembler {
    /// 32-bit values in a vector.
    pub(crate) fn lanes(&self) -> usize {
        self.vector_bytes() / 4
    }

    /// Prepares for the last, partial vector of rows that have `len` values. Changes `rax`.
    pub(crate) fn expect_rows_of(&mut self, len: usize) {
        if self.wide {
            emit!(self, Code::Mov_r32_imm32, Register::EAX, (1 << (len % self.lanes())) - 1);
            emit!(self, Code::VEX_Kmovw_kr_r32, Register::K1, Register::EAX);
        }
    }

    /// Applies `op`, which loads 32-bit values or widens 16-bit ones, to `count` values of `size` bytes, and
    /// zeroes the other lanes. Changes `spare`.
    pub(crate) fn load_some(
        &mut self,
        op: Op,
        to: Vector,
        from: Operand,
        (count, size): (usize, usize),
        spare: Vector,
    ) {
        if count == self.lanes() {
            return emit!(self, op, to, from);
        }
        if self.masks(count) || to.0 >= 16 {
            if size == 4 {
                return self.masked(op, to.into(), from);
            }
            // Emulators read all of a widening load's memory, whatever the mask says.
            self.masked(
                Op { narrow: Code::INVALID, wide: Code::EVEX_Vmovdqu16_ymm_k1z_ymmm256 },
                to.half(),
                from,
            );
            return emit!(self, op, to, to.half());
        }
        let bytes = count * size;
        self.load_pieces(to, from, if bytes == 32 { 32 } else { bytes.min(16) });
        if (17..32).contains(&bytes) {
            self.load_pieces(spare, after(from, 16), bytes - 16);
            emit!(self, Code::VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, to, to, spare.xmm(), 1);
        }
        if size == 2 {
            emit!(self, op, to, to.half());
        }
    }

    /// Stores the first `count` values of `size` bytes. Changes `from`.
    pub(crate) fn store_some(&mut self, to: Operand, from: Vector, (count, size): (usize, usize)) {
        let (op, source) = if size == 2 { (ops::STORE_HALF, from.half()) } else { (ops::STORE, from.into()) };
        if count == self.lanes() {
            return emit!(self, op, to, source);
        }
        if self.masks(count) || from.0 >= 16 {
            return self.masked(op, to, source);
        }
        let bytes = count * size;
        if bytes == 32 {
            return emit!(self, Code::VEX_Vmovups_ymmm256_ymm, to, from.half());
        }
        self.store_pieces(to, from, bytes.min(16));
        if bytes > 16 {
            emit!(self, Code::VEX_Vextractf128_xmmm128_ymm_imm8, from.xmm(), from, 1);
            self.store_pieces(after(to, 16), from, bytes - 16);
        }
    }

    /// Moves 32-bit values that fit in 16 bits into the lower half of their vector. Changes `spare`.
    pub(crate) fn narrow_to_half(&mut self, values: Vector, spare: Vector) {
        if self.wide {
            return emit!(self, Code::EVEX_Vpmovdw_ymmm256_k1z_zmm, values.half(), values);
        }
        emit!(self, Code::VEX_Vextracti128_xmmm128_ymm_imm8, spare.xmm(), values, 1);
        emit!(self, Code::VEX_Vpackusdw_xmm_xmm_xmmm128, values.xmm(), values.xmm(), spare.xmm());
    }

    /// The bytes that the moves of `len` values of `size` bytes span, with any that are masked off.
    pub(crate) fn reach(&self, len: usize, size: usize) -> usize {
        size * if self.masks(len % self.lanes()) { len.next_multiple_of(self.lanes()) } else { len }
    }

    fn masks(&self, count: usize) -> bool {
        self.wide && !count.is_power_of_two()
    }

    fn masked(&mut self, op: Op, to: Operand, from: Operand) {
        let mut instruction = self.build(op, &[to, from]);
        instruction.set_op_mask(Register::K1);
        instruction.set_zeroing_masking(!matches!(to, Operand::Memory(_)));
        self.push(instruction);
    }

    fn load_pieces(&mut self, to: Vector, from: Operand, bytes: usize) {
        if bytes == 32 {
            return emit!(self, Code::VEX_Vmovups_ymm_ymmm256, to.half(), from);
        }
        let to = to.xmm();
        if bytes == 2 {
            emit!(self, Code::VEX_Vpxor_xmm_xmm_xmmm128, to, to, to);
        }
        for (offset, size) in pieces(bytes) {
            let from = after(from, offset);
            let lane = (offset / size) as i32;
            match (size, offset) {
                (16, _) => emit!(self, Code::VEX_Vmovups_xmm_xmmm128, to, from),
                (8, _) => emit!(self, Code::VEX_Vmovq_xmm_xmmm64, to, from),
                (4, 0) => emit!(self, Code::VEX_Vmovd_xmm_rm32, to, from),
                (4, _) => emit!(self, Code::VEX_Vpinsrd_xmm_xmm_rm32_imm8, to, to, from, lane),
                _ => emit!(self, Code::VEX_Vpinsrw_xmm_xmm_r32m16_imm8, to, to, from, lane),
            }
        }
    }

    fn store_pieces(&mut self, to: Operand, from: Vector, bytes: usize) {
        for (offset, size) in pieces(bytes) {
            let to = after(to, offset);
            let from = from.xmm();
            let lane = (offset / size) as i32;
            match size {
                16 => emit!(self, Code::VEX_Vmovups_xmmm128_xmm, to, from),
                8 => emit!(self, Code::VEX_Vmovq_xmmm64_xmm, to, from),
                4 => emit!(self, Code::VEX_Vpextrd_rm32_xmm_imm8, to, from, lane),
                _ => emit!(self, Code::VEX_Vpextrw_r32m16_xmm_imm8, to, from, lane),
            }
        }
    }
}

/// The offsets and sizes of the powers of two in `bytes`, largest first.
fn pieces(bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    [16, 8, 4, 2]
        .into_iter()
        .filter(move |size| bytes & size != 0)
        .map(move |size| (bytes & !(2 * size - 1), size))
}

fn after(address: Operand, bytes: usize) -> Operand {
    let Operand::Memory(mut memory) = address else { panic!("not an address") };
    (memory.displacement, memory.displ_size) = (memory.displacement + bytes as i64, 1);
    Operand::Memory(memory)
}
