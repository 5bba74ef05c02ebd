// The index of an entry in a slab of `height` rows and `width` columns, whose block columns are `block` wide.
fn index_in_slab(row: u32, column: u32, height: u32, width: u32, block: u32) -> u32 {
    let left = column - column % block;
    return left * height + row * min(block, width - left) + column - left;
}
