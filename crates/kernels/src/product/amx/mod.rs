//! The products on AMX, whose eight registers each hold 16 rows of 64 bytes.
//!
//! Both formats keep a square of 32 × 32 sums in four registers, and load each step of A and of B into two more.
//! A step of a strip is a matrix of *cells* of four bytes. In B it has 16 rows, which follow the depth, and 32 *places*
//! across. In A it is transposed.
//!
//! - In bf16, a cell is two consecutive values, and each lane has one place.
//! - In i16, a cell has one byte of each of four consecutive values. The high bytes of the 16 lanes take the first 16
//!   places, and the low bytes the others.
//!
//! The bytes are those of the value plus [`OFFSET`], so that none has a sign:
//!
//! ```text
//! Σ a·b = Σ (a + 2¹⁵)·(b + 2¹⁵) − 2¹⁵·Σ a − 2¹⁵·Σ b − 2³⁰·depth
//! ```
//!
//! The middle terms belong to one lane each, so packing has summed them as that lane's *correction*. Sums wrap at 32
//! bits, where the last term is zero, since the depth is padded to a multiple of four. So the result has the bits of
//! the plain product.

mod generator;
mod pack;
mod portable;
mod registers;

pub(super) use generator::generate;
pub(super) use pack::pack_band;
pub(super) use portable::subtract as subtract_portably;
pub(super) use registers::Registers;

/// The rows of a register, and the cells in each.
const SIDE: usize = 16;
const PLACES: usize = 2 * SIDE;
const CELL_BYTES: usize = 4;
const STEP_BYTES: usize = SIDE * PLACES * CELL_BYTES;

/// What is added to each `i16`.
const OFFSET: u16 = 1 << 15;
