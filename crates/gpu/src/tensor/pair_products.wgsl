fn run(index: u32) {
    let pair = index % PAIRS;
    // The root is only nearly right.
    var later = u32(sqrt(2.0 * f32(pair)) + 0.5);
    later -= u32(pairs_among(later) > pair);
    later += u32(pairs_among(later + 1u) <= pair);
    let earlier = pair - pairs_among(later);

    let first_vector = index / PAIRS * VECTORS;
    var sum = sum_so_far(index);
    for (var k = job.first; k < job.end; k++) {
        sum += read_sets((first_vector + later) * DIM + k) * read_sets((first_vector + earlier) * DIM + k);
    }
    write_result(index, sum);
}
