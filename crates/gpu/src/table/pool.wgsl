// Adds up the rows of each bag that lie in one part of a table. A thread takes one column of one bag.

struct Job {
    bags: u32,
    dim: u32,
    // The table's rows that this part holds.
    first_row: u32,
    rows: u32,
    // The values before the first, in the part and in the result.
    part_offset: u32,
    result_offset: u32,
    is_weighted: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> part: array<u32>;
// Bag i has the entries from bounds[i] up to bounds[i + 1].
@group(0) @binding(1) var<storage> bounds: array<u32>;
@group(0) @binding(2) var<storage> rows: array<u32>;
@group(0) @binding(3) var<storage> weights: array<f32>;
@group(0) @binding(4) var<storage, read_write> result: array<f32>;

fn count() -> u32 {
    return job.bags * job.dim;
}

fn run(index: u32) {
    let bag = index / job.dim;
    var sum = 0.0;
    if job.first_row > 0u {
        sum = result[job.result_offset + index];
    }
    for (var entry = bounds[bag]; entry < bounds[bag + 1u]; entry++) {
        // Rows before the part wrap round to large numbers.
        let row = rows[entry] - job.first_row;
        if row < job.rows {
            let place = job.part_offset + row * job.dim + index % job.dim;
            var value = widened(part[word_of(place)], place);
            if job.is_weighted == 1u {
                value *= weights[entry];
            }
            sum += value;
        }
    }
    result[job.result_offset + index] = sum;
}

