// The gradient by the sets, from that by the products.
fn run(index: u32) {
    let own = index / DIM % VECTORS;
    let number_of_set = index / (DIM * VECTORS);
    var sum = sum_so_far(index);
    for (var other = job.first; other < job.end; other++) {
        if other != own {
            let pair = pairs_among(max(own, other)) + min(own, other);
            let value = read_sets((number_of_set * VECTORS + other) * DIM + index % DIM);
            sum += read_gradient(number_of_set * PAIRS + pair) * value;
        }
    }
    write_result(index, sum);
}
