//! Copies between views, and conversions between types.

use super::formula::functions;
use super::{Number, Operation, Tensor};
use crate::kernel::HALVES;
use crate::{Error, Gpu};

impl Operation {
    /// Copies the values of `source` to `target`, which has as many of the same type.
    pub fn copy(gpu: &Gpu, source: &Tensor, target: &Tensor) -> Result<Self, Error> {
        let kind = source.number.copied_as();
        let code = [
            &source.reader("source", 0, kind),
            &target.writer("result", 1, kind),
            "fn run(index: u32) { write_result(index, read_source(index)); }\n",
            HALVES,
        ];
        Self::each(gpu, "copy", &code.concat(), &[&source.buffer, &target.buffer], target.count())
    }

    /// As Rust's `as` does: floats round to the nearest, and integers truncate and saturate.
    pub fn convert(gpu: &Gpu, source: &Tensor, target: &Tensor) -> Result<Self, Error> {
        if source.number == target.number {
            return Self::copy(gpu, source, target);
        }
        source.number.require(gpu, "cast")?;
        target.number.require(gpu, "cast")?;
        let widened = match source.number {
            Number::F16 => "from_f16(read_source(index))",
            Number::Bf16 => "from_bf16(read_source(index))",
            _ => "read_source(index)",
        };
        let narrowed = match target.number {
            Number::F16 => "to_f16(converted(value), true)",
            Number::Bf16 => "to_bf16(converted(value), true)",
            _ => "converted(value)",
        };
        let code = [
            &source.reader("source", 0, stored_as(source.number)),
            &target.writer("result", 1, stored_as(target.number)),
            &conversion(source.number, target.number),
            &format!(
                "fn run(index: u32) {{\n    let value = {widened};\n    write_result(index, {narrowed});\n}}\n"
            ),
            HALVES,
        ];
        Self::each(gpu, "cast", &code.concat(), &[&source.buffer, &target.buffer], target.count())
    }
}

fn stored_as(number: Number) -> &'static str {
    if number.bytes() == 2 { "u32" } else { number.computed_as() }
}

/// The WGSL function `converted`, between the types in which the two numbers are computed.
fn conversion(source: Number, target: Number) -> String {
    let from = source.computed_as();
    let to = target.computed_as();
    let header = format!("fn converted(value: {from}) -> {to}");
    if !matches!(target, Number::I32 | Number::I64) || source == Number::I32 {
        return format!("{header} {{ return {to}(value); }}\n");
    }
    let bits = 8 * target.bytes() - 1;
    let largest = (1u64 << bits) - 1;
    let limits = format!("const LARGEST = {to}({largest});\nconst SMALLEST = {to}(-{largest} - 1);\n");
    if source == Number::I64 {
        return format!("{limits}{header} {{ return i32(clamp(value, i64(SMALLEST), i64(LARGEST))); }}\n");
    }
    let functions = functions(if source == Number::F64 { Number::F64 } else { Number::F32 });
    format!(
        "{functions}{limits}{header} {{
    if is_nan(value) {{ return {to}(0); }}
    if value >= power_of_two({bits}) {{ return LARGEST; }}
    if value <= -power_of_two({bits}) {{ return SMALLEST; }}
    return {to}(value);
}}
"
    )
}
