// Conversions between f32 and the 16-bit formats, whose bits are the low half of a u32.
//
// They are integer arithmetic. A driver may round its own conversions either way, flush subnormals, or drop a
// conversion that is undone.

const F32_SIZE = 0x7fffffffu;
const F32_INFINITY = 0x7f800000u;
const F16_INFINITY = 0x7c00u;
const F16_NAN = 0x7e00u;

fn from_f16(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    var wide = (size << 13u) + (112u << 23u);
    if size < 0x400u {
        wide = bitcast<u32>(f32(size) * 0x1p-24f);
    } else if size >= F16_INFINITY {
        wide |= F32_INFINITY;
    }
    return bitcast<f32>(wide | ((bits & 0x8000u) << 16u));
}

// Rounds to the nearest with ties to even, or else towards zero. Large values become infinite.
fn to_f16(value: f32, is_nearest: bool) -> u32 {
    let size = bitcast<u32>(value) & F32_SIZE;
    if size > F32_INFINITY {
        return F16_NAN;
    }
    let exponent = size >> 23u;
    var wide = size - (112u << 23u);
    var dropped = 13u;
    if exponent < 113u {
        wide = (size & 0x7fffffu) | 0x800000u;
        dropped = min(126u - exponent, 25u);
    }
    if is_nearest {
        wide += (1u << (dropped - 1u)) - 1u + ((wide >> dropped) & 1u);
    }
    return min(wide >> dropped, F16_INFINITY) | ((bitcast<u32>(value) >> 16u) & 0x8000u);
}

fn from_bf16(bits: u32) -> f32 {
    return bitcast<f32>(bits << 16u);
}

fn to_bf16(value: f32, is_nearest: bool) -> u32 {
    var bits = bitcast<u32>(value);
    if (bits & F32_SIZE) > F32_INFINITY {
        return (bits >> 16u) | 0x40u;
    }
    if is_nearest {
        bits += 0x7fffu + ((bits >> 16u) & 1u);
    }
    return bits >> 16u;
}

// How far the half with this index lies from the low end of its word.
fn shift_of_half(index: u32) -> u32 {
    return (index & 1u) * 16u;
}

fn half_of(word: u32, index: u32) -> u32 {
    return (word >> shift_of_half(index)) & 0xffffu;
}
