// The format of a table's values: f16, bf16, or else f32.

const IS_HALF = IS_F16 || IS_BF16;

// The index of the word that holds the value at this place.
fn word_of(place: u32) -> u32 {
    return select(place, place / 2u, IS_HALF);
}

fn widened(word: u32, place: u32) -> f32 {
    if IS_F16 {
        return from_f16(half_of(word, place));
    }
    if IS_BF16 {
        return from_bf16(half_of(word, place));
    }
    return bitcast<f32>(word);
}

