// What both kernels of the update share: A22 <- A22 - L21 * U12 in some columns of one slab.
//
// A packed operand has one lane for each row of L21 or column of U12, and a lane's values lie side by side. Rows and
// columns below count lanes.

struct Job {
    // The slab's shape.
    height: u32,
    width: u32,
    block: u32,
    // The slab's row and column of the first lanes.
    top: u32,
    left: u32,
    // The lanes of U12 to apply.
    first_column: u32,
    end_column: u32,
    // The values in a packed lane.
    depth: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage, read_write> slab: array<f32>;
// For each block column, the first row that matters.
@group(0) @binding(1) var<storage> first_rows: array<u32>;
// The power of two by which each lane must be multiplied.
@group(0) @binding(2) var<storage> lower_scales: array<f32>;
@group(0) @binding(3) var<storage> upper_scales: array<f32>;

// The first row and column of a workgroup.
fn corner_of(group: u32) -> vec2<u32> {
    let across = (job.end_column - job.first_column + SIDE - 1u) / SIDE;
    return vec2(group / across * SIDE, job.first_column + group % across * SIDE);
}

fn has_work(corner: vec2<u32>) -> bool {
    let top = job.top + corner.x;
    return top < job.height && top + SIDE > first_rows[(job.left + corner.y) / job.block];
}

fn subtract(row: u32, column: u32, sum: f32) {
    if job.top + row < job.height && column < job.end_column {
        let index = index_in_slab(job.top + row, job.left + column, job.height, job.width, job.block);
        slab[index] -= sum * lower_scales[row] * upper_scales[column];
    }
}
