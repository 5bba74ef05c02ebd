// Packs an operand of the update, with one workgroup for each lane.
//
// In f16, a power of two brings the largest value of each lane to between 2^14 and 2^15. The depth is filled up with
// zeros.

struct Job {
    lanes: u32,
    // The values in a lane, before and after it is filled up.
    depth: u32,
    packed_depth: u32,
    // The distances in `source` between two entries that are neighbours across lanes, and within a lane.
    lane_stride: u32,
    depth_stride: u32,
    // The real values in an entry.
    parts: u32,
    // The lanes that each row or column gives: one for L21, and `parts` for U12.
    lanes_of_entry: u32,
    // For imaginary parts: 0, or 1 to negate them.
    conjugates: u32,
    is_half: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> source: array<f32>;
@group(0) @binding(1) var<storage, read_write> packed: array<u32>;
@group(0) @binding(2) var<storage, read_write> scales: array<f32>;

const THREADS = 32u;

var<workgroup> largest: atomic<u32>;

fn value_at(lane: u32, k: u32) -> f32 {
    if k >= job.depth {
        return 0.0;
    }
    let entry = lane / job.lanes_of_entry * job.lane_stride + k / job.parts * job.depth_stride;
    let part_of_lane = lane % job.lanes_of_entry;
    let part = (k % job.parts) ^ part_of_lane;
    let is_below_diagonal = job.lanes_of_entry == 2u && part_of_lane == 0u;
    let is_negated = part == 1u && is_below_diagonal != (job.conjugates == 1u);
    return select(source[entry + part], -source[entry + part], is_negated);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let lane = group.y * groups.x + group.x;
    if lane >= job.lanes {
        return;
    }
    if job.is_half == 0u {
        for (var k = thread; k < job.packed_depth; k += THREADS) {
            packed[lane * job.packed_depth + k] = bitcast<u32>(value_at(lane, k));
        }
        if thread == 0u {
            scales[lane] = 1.0;
        }
        return;
    }

    if thread == 0u {
        atomicStore(&largest, 0u);
    }
    workgroupBarrier();
    var own_largest = 0u;
    for (var k = thread; k < job.depth; k += THREADS) {
        own_largest = max(own_largest, bitcast<u32>(value_at(lane, k)) & F32_SIZE);
    }
    atomicMax(&largest, own_largest);
    workgroupBarrier();

    // Within these limits, both the factor and its reciprocal are normal numbers.
    let exponent = clamp(atomicLoad(&largest) >> 23u, 15u, 254u);
    let factor = bitcast<f32>((2u * 127u + 14u - exponent) << 23u);
    for (var k = 2u * thread; k < job.packed_depth; k += 2u * THREADS) {
        let low = to_f16(factor * value_at(lane, k), true);
        let high = to_f16(factor * value_at(lane, k + 1u), true);
        packed[(lane * job.packed_depth + k) / 2u] = low | (high << 16u);
    }
    if thread == 0u {
        scales[lane] = bitcast<f32>((exponent - 14u) << 23u);
    }
}
