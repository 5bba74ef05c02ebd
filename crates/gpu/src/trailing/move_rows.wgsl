// Copies some rows of a slab, from a column on, into a row-major matrix or back.

struct Job {
    // The slab's shape.
    height: u32,
    width: u32,
    block: u32,
    left: u32,
    rows: u32,
    is_scatter: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage, read_write> slab: array<f32>;
@group(0) @binding(1) var<storage, read_write> gathered: array<f32>;
// The slab's row for each row of `gathered`.
@group(0) @binding(2) var<storage> slab_rows: array<u32>;

fn count() -> u32 {
    return job.rows * (job.width - job.left);
}

fn run(index: u32) {
    let columns = job.width - job.left;
    let row = slab_rows[index / columns];
    let in_slab = index_in_slab(row, job.left + index % columns, job.height, job.width, job.block);
    if job.is_scatter == 1u {
        slab[in_slab] = gathered[index];
    } else {
        gathered[index] = slab[in_slab];
    }
}
