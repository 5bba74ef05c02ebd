
// The operands of the update, for the tiled product.

@group(0) @binding(4) var<storage> lower: array<u32>;
@group(0) @binding(5) var<storage> upper: array<u32>;

alias Real = f32;
const LEFT_BY_DEPTH = true;
const RIGHT_BY_DEPTH = true;
const VALUES_IN_WORD = select(1u, 2u, IS_HALF);

fn unpacked(word: u32, k: u32) -> f32 {
    if IS_HALF {
        return unpack2x16float(word)[k & 1u];
    }
    return bitcast<f32>(word);
}

fn tile_of(group: u32) -> Tile {
    let corner = corner_of(group);
    return Tile(corner.x, corner.y, 0u, select(0u, job.depth, has_work(corner)));
}

fn left(row: u32, k: u32) -> f32 {
    if job.top + row >= job.height {
        return 0.0;
    }
    return unpacked(lower[(row * job.depth + k) / VALUES_IN_WORD], k);
}

fn right(column: u32, k: u32) -> f32 {
    if column >= job.end_column {
        return 0.0;
    }
    return unpacked(upper[(column * job.depth + k) / VALUES_IN_WORD], k);
}

fn finish(tile: Tile, row: u32, column: u32, sum: f32) {
    subtract(row, column, sum);
}

