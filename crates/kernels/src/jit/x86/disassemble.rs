//! Shows generated code as text.

use std::fmt::Write;

use iced_x86::{Decoder, Formatter, IntelFormatter};

/// The code in Intel syntax, each line after its offset.
pub(crate) fn disassemble(bytes: &[u8]) -> String {
    let mut formatter = IntelFormatter::new();
    formatter.options_mut().set_space_after_operand_separator(true);
    formatter.options_mut().set_branch_leading_zeros(false);
    let mut text = String::new();
    for instruction in Decoder::new(64, bytes, 0) {
        let _ = write!(text, "{:04X}  ", instruction.ip());
        formatter.format(&instruction, &mut text);
        text.push('\n');
    }
    text
}
