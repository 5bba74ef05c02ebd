// One level of a reduction, from (outer, LEN, INNER) to (outer, SHARES, INNER).
//
// A share takes every SHARES-th value, so that neighbouring threads read neighbouring values.

fn run(index: u32) {
    let share = index / INNER % SHARES;
    let first = index / (INNER * SHARES) * LEN * INNER + index % INNER;
    var total = read_source(first + share * INNER);
    for (var position = share + SHARES; position < LEN; position += SHARES) {
        total = combined(total, read_source(first + position * INNER));
    }
    write_result(index, total);
}
