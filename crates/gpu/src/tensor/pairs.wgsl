// The inner products of all pairs among VECTORS vectors of DIM values, for many such sets. The pairs of a set come in
// the order (1, 0), (2, 0), (2, 1), (3, 0), and so on.
//
// One launch adds the terms from job.first to job.end to each result.

struct Job {
    first: u32,
    end: u32,
}

var<immediate> job: Job;

const PAIRS = VECTORS * (VECTORS - 1u) / 2u;

fn pairs_among(vectors: u32) -> u32 {
    return (vectors * vectors - vectors) / 2u;
}

fn sum_so_far(index: u32) -> Real {
    return select(read_result(index), Real(0.0), job.first == 0u);
}

