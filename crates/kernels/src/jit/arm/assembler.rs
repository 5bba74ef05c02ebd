//! Encodes instructions and jumps into the words of one function.

use super::ops::{ByLane, Op, Scalable, neon};
use crate::Isa;
use crate::cpu::hardware;

/// An integer register. The calling convention leaves the first 18 free, and passes the arguments from 0 on.
#[derive(Clone, Copy)]
pub(crate) struct X(pub(crate) u32);

/// A vector register. NEON's are the lowest 128 bits of SVE's, and writing one zeroes the rest.
#[derive(Clone, Copy)]
pub(crate) struct V(pub(crate) usize);

/// The outcome of a comparison without sign.
#[derive(Clone, Copy)]
pub(crate) enum Condition {
    AtLeast = 2,
    Below = 3,
    Above = 8,
}

/// A place in the code, to jump back to.
#[derive(Clone, Copy)]
pub(crate) struct Label(usize);

/// A jump whose target is still to come.
#[must_use]
pub(crate) struct Forward(usize);

/// The register that the assembler changes for constants and addresses.
pub(crate) const SCRATCH: X = X(17);
const STACK: X = X(31);
/// The vector registers whose low halves a function must preserve for its caller.
const SAVED: std::ops::Range<usize> = 8..16;

pub(crate) struct Assembler {
    words: Vec<u32>,
    /// Whether vector instructions are SVE's.
    is_scalable: bool,
}

impl Assembler {
    /// Starts a function that may change all vector registers, unless `isa` is no set of AArch64.
    pub(crate) fn new(isa: Isa) -> Option<Self> {
        if !matches!(isa, Isa::Neon | Isa::Sve) {
            return None;
        }
        let mut asm = Self { words: Vec::new(), is_scalable: isa == Isa::Sve };
        if asm.is_scalable {
            asm.set_all_true();
        }
        asm.retreat(STACK, 8 * SAVED.len());
        for (slot, saved) in SAVED.enumerate() {
            asm.store(V(saved), 8, STACK, 8 * slot);
        }
        Some(asm)
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        const RETURN: u32 = 0xd65f_03c0;
        for (slot, saved) in SAVED.enumerate() {
            self.load(V(saved), 8, STACK, 8 * slot);
        }
        self.advance(STACK, 8 * SAVED.len());
        self.words.into_iter().chain([RETURN]).flat_map(u32::to_le_bytes).collect()
    }

    pub(crate) fn is_scalable(&self) -> bool {
        self.is_scalable
    }

    /// Switches between SVE and NEON, and returns the earlier setting. An assembler that began with NEON must stay so.
    pub(crate) fn set_scalable(&mut self, is_scalable: bool) -> bool {
        std::mem::replace(&mut self.is_scalable, is_scalable)
    }

    pub(crate) fn vector_bytes(&self) -> usize {
        if self.is_scalable { hardware().sve_bytes } else { 16 }
    }

    pub(super) fn word(&mut self, code: u32, to: u32, first: u32, second: u32) {
        assert!(to | first | second < 32);
        self.words.push(code | second << 16 | first << 5 | to);
    }

    pub(crate) fn binary(&mut self, op: Op, to: V, first: V, second: V) {
        /// A copy that the core joins with the next instruction.
        const MOVE_PREFIX: u32 = 0x0420_bc00;
        let [to, first, second] = [to, first, second].map(|vector| vector.0 as u32);
        if !self.is_scalable {
            return self.word(op.neon.expect("NEON has the instruction"), to, first, second);
        }
        match op.sve.expect("SVE has the instruction") {
            Scalable::Plain(code) => self.word(code, to, first, second),
            Scalable::InPlace(code) => {
                assert_eq!(to, first);
                self.word(code, to, second, 0);
            }
            Scalable::Merging(code) => {
                if to != first {
                    self.word(MOVE_PREFIX, to, first, 0);
                }
                self.word(code, to, first, 0);
            }
        }
    }

    pub(crate) fn unary(&mut self, op: Op, to: V, from: V) {
        self.binary(op, to, from, V(0));
    }

    pub(crate) fn by_lane(
        &mut self,
        ByLane { code, lanes }: ByLane,
        to: V,
        first: V,
        (second, lane): (V, usize),
    ) {
        // The lane's number fills the bits 11, 21 and 20 in turn. The last is taken from the register's number.
        assert!(lane < lanes && (lanes < 8 || second.0 < 16));
        let bits = (lane * 8 / lanes) as u32;
        self.binary(neon(code | (bits >> 2) << 11 | (bits & 3) << 20), to, first, second);
    }

    pub(crate) fn zero(&mut self, vector: V) {
        self.word(0x6f00_e400, vector.0 as u32, 0, 0);
    }

    /// Sets the lowest `f32` of a vector from an integer.
    pub(crate) fn convert(&mut self, to: V, from: X) {
        self.word(0x9e23_0000, to.0 as u32, from.0, 0);
    }

    fn access(&mut self, code: u32, register: u32, size: usize, base: X, offset: usize) {
        assert!(offset.is_multiple_of(size) && offset / size < 1 << 12);
        self.word(code | ((offset / size) as u32) << 10, register, base.0, 0);
    }

    /// Loads 2, 4, 8 or 16 `bytes`, and zeroes the rest.
    pub(crate) fn load(&mut self, to: V, bytes: usize, base: X, offset: usize) {
        self.access(vector_store(bytes) | 1 << 22, to.0 as u32, bytes, base, offset);
    }

    pub(crate) fn store(&mut self, from: V, bytes: usize, base: X, offset: usize) {
        self.access(vector_store(bytes), from.0 as u32, bytes, base, offset);
    }

    /// Loads 2, 4 or 8 `bytes`.
    pub(crate) fn load_integer(&mut self, to: X, bytes: usize, base: X, offset: usize) {
        self.access(0x3940_0000 | bytes.ilog2() << 30, to.0, bytes, base, offset);
    }

    /// Shifts an unsigned integer.
    pub(crate) fn shift_right(&mut self, target: X, bits: u32) {
        self.word(0xd340_fc00 | bits << 16, target.0, target.0, 0);
    }

    pub(crate) fn prefetch(&mut self, to_second_level: bool, base: X, offset: usize) {
        self.access(0xf980_0000, 2 * u32::from(to_second_level), 8, base, offset);
    }

    pub(crate) fn set(&mut self, to: X, value: usize) {
        for part in (0..4).filter(|part| *part == 0 || value >> (16 * part) != 0) {
            let bits = (value >> (16 * part) & 0xffff) as u32;
            // The first instruction zeroes the other bits, and the later ones keep them.
            let code = if part == 0 { 0xd280_0000 } else { 0xf280_0000 };
            self.word(code | part << 21 | bits << 5, to.0, 0, 0);
        }
    }

    /// `to` = `base` + `index` · 2^`shift`.
    pub(crate) fn add(&mut self, to: X, base: X, index: X, shift: u32) {
        self.word(0x8b00_0000 | shift << 10, to.0, base.0, index.0);
    }

    pub(crate) fn subtract(&mut self, to: X, first: X, second: X) {
        self.word(0xcb00_0000, to.0, first.0, second.0);
    }

    /// `to` = `base` + `first` · `second`.
    pub(crate) fn multiply_add(&mut self, to: X, base: X, first: X, second: X) {
        self.word(0x9b00_0000 | base.0 << 10, to.0, first.0, second.0);
    }

    /// `to` = `from` + `amount`, which is below 4096.
    pub(crate) fn offset(&mut self, to: X, from: X, amount: usize) {
        self.access(0x9100_0000, to.0, 1, from, amount);
    }

    pub(crate) fn advance(&mut self, pointer: X, bytes: usize) {
        self.offset(pointer, pointer, bytes);
    }

    pub(crate) fn retreat(&mut self, pointer: X, bytes: usize) {
        if bytes < 1 << 12 {
            return self.access(0xd100_0000, pointer.0, 1, pointer, bytes);
        }
        self.set(SCRATCH, bytes);
        self.subtract(pointer, pointer, SCRATCH);
    }

    /// Compares `counter` with one, and takes one from it.
    pub(crate) fn count_down(&mut self, counter: X) {
        self.access(0xf100_0000, counter.0, 1, counter, 1);
    }

    pub(crate) fn compare(&mut self, first: X, second: X) {
        self.word(0xeb00_0000, 31, first.0, second.0);
    }

    pub(crate) fn compare_with(&mut self, first: X, value: usize) {
        self.access(0xf100_0000, 31, 1, first, value);
    }

    /// Sets `target` to `value` if the last comparison came out so.
    pub(crate) fn replace_if(&mut self, condition: Condition, target: X, value: X) {
        self.word(0x9a80_0000 | (condition as u32) << 12, target.0, value.0, target.0);
    }

    pub(crate) fn here(&self) -> Label {
        Label(self.words.len())
    }

    pub(crate) fn jump_back(&mut self, condition: Condition, Label(target): Label) {
        let jump = self.jump_forward(condition);
        self.aim(jump, target);
    }

    pub(crate) fn jump_forward(&mut self, condition: Condition) -> Forward {
        self.words.push(0x5400_0000 | condition as u32);
        Forward(self.words.len() - 1)
    }

    /// Makes the next instruction the target of a jump.
    pub(crate) fn land(&mut self, jump: Forward) {
        self.aim(jump, self.words.len());
    }

    fn aim(&mut self, Forward(position): Forward, target: usize) {
        assert!(position.abs_diff(target) < 1 << 18);
        self.words[position] |= (target.wrapping_sub(position) as u32 & 0x7_ffff) << 5;
    }
}

fn vector_store(bytes: usize) -> u32 {
    assert!(matches!(bytes, 2 | 4 | 8 | 16));
    if bytes == 16 { 0x3d80_0000 } else { 0x3d00_0000 | bytes.ilog2() << 30 }
}
