// A product from plain multiply-adds. A workgroup computes 64 x 64 entries, and each of its threads 4 x 4.
//
// The rest of the source defines:
//   Real                              the type of the sums
//   tile_of(group) -> Tile            the work of a workgroup; a spare one gets an empty depth
//   left(row, k), right(column, k)    the operands, and zero outside them
//   finish(tile, row, column, sum)    takes a result, which may lie outside the matrix
//   LEFT_BY_DEPTH, RIGHT_BY_DEPTH     whether values that are neighbours in k are neighbours in memory

struct Tile {
    top: u32,
    left: u32,
    first_k: u32,
    end_k: u32,
}

const SIDE = 64u;
const SWEEP = 16u;
const THREADS = 256u;

// A spare column keeps threads that store along k in different banks.
var<workgroup> lefts: array<array<Real, SIDE + 1u>, SWEEP>;
var<workgroup> rights: array<array<Real, SIDE + 1u>, SWEEP>;

// The k and the lane that a thread fetches, so that neighbouring threads read neighbouring values.
fn fetched(index: u32, by_depth: bool) -> vec2<u32> {
    return select(vec2(index / SIDE, index % SIDE), vec2(index % SWEEP, index / SWEEP), by_depth);
}

fn fetch(tile: Tile, first_k: u32, index: u32) {
    let in_left = fetched(index, LEFT_BY_DEPTH);
    let in_right = fetched(index, RIGHT_BY_DEPTH);
    lefts[in_left.x][in_left.y] = left(tile.top + in_left.y, first_k + in_left.x);
    rights[in_right.x][in_right.y] = right(tile.left + in_right.y, first_k + in_right.x);
}

var<private> sums: array<vec4<Real>, 4>;

// A thread's rows, and its columns, lie 16 apart.
fn multiply(k: u32, row: u32, column: u32) {
    let values = vec4(rights[k][column], rights[k][column + 16u], rights[k][column + 32u], rights[k][column + 48u]);
    sums[0] += lefts[k][row] * values;
    sums[1] += lefts[k][row + 16u] * values;
    sums[2] += lefts[k][row + 32u] * values;
    sums[3] += lefts[k][row + 48u] * values;
}

fn multiply_four(k: u32, row: u32, column: u32) {
    multiply(k, row, column);
    multiply(k + 1u, row, column);
    multiply(k + 2u, row, column);
    multiply(k + 3u, row, column);
}

fn finish_row(tile: Tile, row: u32, column: u32, values: vec4<Real>) {
    finish(tile, row, column, values.x);
    finish(tile, row, column + 16u, values.y);
    finish(tile, row, column + 32u, values.z);
    finish(tile, row, column + 48u, values.w);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let tile = tile_of(group.y * groups.x + group.x);
    if tile.first_k >= tile.end_k {
        return;
    }
    let row = thread / 16u;
    let column = thread % 16u;
    for (var first_k = tile.first_k; first_k < tile.end_k; first_k += SWEEP) {
        fetch(tile, first_k, thread);
        fetch(tile, first_k, thread + THREADS);
        fetch(tile, first_k, thread + 2u * THREADS);
        fetch(tile, first_k, thread + 3u * THREADS);
        workgroupBarrier();
        multiply_four(0u, row, column);
        multiply_four(4u, row, column);
        multiply_four(8u, row, column);
        multiply_four(12u, row, column);
        workgroupBarrier();
    }
    finish_row(tile, tile.top + row, tile.left + column, sums[0]);
    finish_row(tile, tile.top + row + 16u, tile.left + column, sums[1]);
    finish_row(tile, tile.top + row + 32u, tile.left + column, sums[2]);
    finish_row(tile, tile.top + row + 48u, tile.left + column, sums[3]);
}
