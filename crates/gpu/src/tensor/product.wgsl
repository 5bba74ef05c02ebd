// The operands of a product of tensors, for the tiled product.
//
// The depth is cut into shares, and each share's product is a matrix of its own in the result.

const ACROSS = (COLUMNS + SIDE - 1u) / SIDE;
const TILES = (ROWS + SIDE - 1u) / SIDE * ACROSS;

fn tile_of(group: u32) -> Tile {
    let first_k = group / TILES * DEPTH_OF_SHARE;
    return Tile(group % TILES / ACROSS * SIDE, group % ACROSS * SIDE, first_k, min(first_k + DEPTH_OF_SHARE, DEPTH));
}

fn left(row: u32, k: u32) -> Real {
    if row >= ROWS || k >= DEPTH {
        return 0.0;
    }
    return read_a(row, k);
}

fn right(column: u32, k: u32) -> Real {
    if column >= COLUMNS || k >= DEPTH {
        return 0.0;
    }
    return read_b(k, column);
}

fn finish(tile: Tile, row: u32, column: u32, sum: Real) {
    if row < ROWS && column < COLUMNS {
        write_result((tile.first_k / DEPTH_OF_SHARE * ROWS + row) * COLUMNS + column, sum);
    }
}

