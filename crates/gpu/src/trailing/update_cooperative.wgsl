
// The update on cooperative matrices. Each of four subgroups takes a quarter of the workgroup's square, as
// TILES x TILES tiles. Lanes past the operands' ends are read, and their sums are dropped.
//
// A tile's entries cannot be read, but each needs its own two scales. So the sums pass through workgroup memory, one
// row of tiles from each quarter at a time.

@group(0) @binding(4) var<storage> lower: array<f16>;
@group(0) @binding(5) var<storage> upper: array<f16>;

const QUARTER = TILES * TILE;
const SIDE = 2u * QUARTER;

var<workgroup> band: array<f32, 2u * TILE * SIDE>;

fn start_of_left(corner: vec2<u32>, quarter: vec2<u32>, tile: u32) -> u32 {
    return (corner.x + quarter.x * QUARTER + tile * TILE) * job.depth;
}

fn start_of_right(corner: vec2<u32>, quarter: vec2<u32>, tile: u32) -> u32 {
    return (corner.y + quarter.y * QUARTER + tile * TILE) * job.depth;
}

fn start_in_band(quarter: vec2<u32>, tile: u32) -> u32 {
    return quarter.x * TILE * SIDE + quarter.y * QUARTER + tile * TILE;
}

fn subtract_band(corner: vec2<u32>, tile: u32, thread: u32) {
    workgroupBarrier();
    for (var index = thread; index < 2u * TILE * SIDE; index += THREADS) {
        let line = index / SIDE;
        let row = line / TILE * QUARTER + tile * TILE + line % TILE;
        subtract(corner.x + row, corner.y + index % SIDE, band[index]);
    }
    workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let corner = corner_of(group.y * groups.x + group.x);
    if has_work(corner) {
        // Subgroups beyond the first four repeat their work.
        multiply(corner, vec2(subgroup / 2u % 2u, subgroup % 2u), thread);
    }
}

