// U12 <- inverse(L11) * U12 by forward substitution, for a band of its rows. The rows above the band are solved.
//
// A thread takes one column, and keeps four rows of it in registers.

struct Job {
    // The order of L11, and the columns of U12.
    order: u32,
    columns: u32,
    first_row: u32,
    end_row: u32,
}

var<immediate> job: Job;
// Column-major. Its diagonal counts as ones.
@group(0) @binding(0) var<storage> diagonal: array<Entry>;
// Row-major.
@group(0) @binding(1) var<storage, read_write> upper: array<Entry>;

fn count() -> u32 {
    return job.columns;
}

fn multiplier(row: u32, k: u32) -> Entry {
    return diagonal[k * job.order + row];
}

fn run(column: u32) {
    for (var top = job.first_row; top < job.end_row; top += 4u) {
        // Rows past the band stand in for its last, and are not stored.
        let rows = min(vec4(top, top + 1u, top + 2u, top + 3u), vec4(job.end_row - 1u));
        let places = rows * job.columns + column;
        var first = upper[places.x];
        var second = upper[places.y];
        var third = upper[places.z];
        var fourth = upper[places.w];
        for (var k = 0u; k < top; k++) {
            let known = upper[k * job.columns + column];
            first -= times(multiplier(rows.x, k), known);
            second -= times(multiplier(rows.y, k), known);
            third -= times(multiplier(rows.z, k), known);
            fourth -= times(multiplier(rows.w, k), known);
        }

        upper[places.x] = first;
        if top + 1u < job.end_row {
            second -= times(multiplier(rows.y, rows.x), first);
            upper[places.y] = second;
        }
        if top + 2u < job.end_row {
            third -= times(multiplier(rows.z, rows.x), first) + times(multiplier(rows.z, rows.y), second);
            upper[places.z] = third;
        }
        if top + 3u < job.end_row {
            fourth -= times(multiplier(rows.w, rows.x), first) + times(multiplier(rows.w, rows.y), second);
            upper[places.w] = fourth - times(multiplier(rows.w, rows.z), third);
        }
    }
}
