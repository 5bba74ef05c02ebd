// Some steps of one round, on the rows that lie in one part of a table. The arithmetic is that of the portable twin in
// the crate `kernels`.
//
// A rule with a state for each row takes three passes: for the squares of the gradient, for the coefficients, and for
// the values. Other rules need only the last.

struct Job {
    pass_number: u32,
    first_step: u32,
    steps: u32,
    columns: u32,
    // The table's rows that this part holds.
    first_row: u32,
    rows: u32,
    part_offset: u32,
    // The columns whose squares this launch adds.
    first_column: u32,
    end_column: u32,
    // The fields of `Constants`.
    rate: f32,
    eps: f32,
    decay: f32,
    dim: f32,
    dim_reciprocal: f32,
    momentum_kept: f32,
    momentum_taken: f32,
    square_kept: f32,
    square_taken: f32,
    root_correction: f32,
}

struct Step {
    row: u32,
    // Where its columns start to read the noise.
    noise: u32,
}

var<immediate> job: Job;
// Two threads may write the halves of one word.
@group(0) @binding(0) var<storage, read_write> part: array<atomic<u32>>;
@group(0) @binding(1) var<storage, read_write> row_states: array<f32>;
@group(0) @binding(2) var<storage, read_write> value_states: array<f32>;
@group(0) @binding(3) var<storage> steps: array<Step>;
// A row for each step.
@group(0) @binding(4) var<storage> gradients: array<f32>;
// For each step, its sum of squares and later its coefficient.
@group(0) @binding(5) var<storage, read_write> coefficients: array<f32>;
@group(0) @binding(6) var<storage> noise: array<u32>;

const FOR_SQUARES = 0u;
const FOR_COEFFICIENTS = 1u;
const FOR_VALUES = 2u;

const LARGEST_F16 = 65504.0;
const LARGEST_BF16 = 0x1.fep127f;

fn threads_of_step() -> u32 {
    return select(1u, job.columns, job.pass_number == FOR_VALUES);
}

fn count() -> u32 {
    return job.steps * threads_of_step();
}

fn run(index: u32) {
    let number = job.first_step + index / threads_of_step();
    // Rows before the part wrap round to large numbers.
    let row = steps[number].row - job.first_row;
    if row >= job.rows {
        return;
    }
    if job.pass_number == FOR_SQUARES {
        add_squares(number, row);
    } else if job.pass_number == FOR_COEFFICIENTS {
        coefficients[number] = coefficient(row, coefficients[number] / job.dim);
    } else {
        update_value(number, row, index % job.columns);
    }
}

fn value_at(row: u32, column: u32) -> f32 {
    let place = job.part_offset + row * job.columns + column;
    return widened(atomicLoad(&part[word_of(place)]), place);
}

fn gradient_at(number: u32, row: u32, column: u32) -> f32 {
    let gradient = gradients[number * job.columns + column];
    if HAS_L2_DECAY {
        return gradient + job.decay * value_at(row, column);
    }
    return gradient;
}

fn add_squares(number: u32, row: u32) {
    var sum = 0.0;
    for (var column = job.first_column; column < job.end_column; column++) {
        let gradient = gradient_at(number, row, column);
        sum += gradient * gradient;
    }
    coefficients[number] += sum;
}

fn update_value(number: u32, row: u32, column: u32) {
    var value = value_at(row, column);
    let change = direction(row * job.columns + column, gradient_at(number, row, column));
    if HAS_DECOUPLED_DECAY {
        value *= job.decay;
    }
    value += select(job.rate, coefficients[number], HAS_ROW_STATE) * change;

    let place = job.part_offset + row * job.columns + column;
    if IS_HALF {
        let bits = narrowed(value, noise[steps[number].noise + column]);
        let old_bits = half_of(atomicLoad(&part[place / 2u]), place);
        atomicXor(&part[place / 2u], (old_bits ^ bits) << shift_of_half(place));
    } else {
        atomicStore(&part[place], bitcast<u32>(value));
    }
}

// Every kind of rounding stops at the largest finite value. Stochastic rounding moves the value away from zero by a
// random fraction of the spacing, and then truncates.
fn narrowed(value: f32, random: u32) -> u32 {
    if (bitcast<u32>(value) & F32_SIZE) > F32_INFINITY {
        return select(to_bf16(value, false), F16_NAN, IS_F16);
    }
    if IS_BF16 {
        let bounded = clamp(value, -LARGEST_BF16, LARGEST_BF16);
        if IS_STOCHASTIC {
            return (bitcast<u32>(bounded) + random) >> 16u;
        }
        return to_bf16(bounded, IS_NEAREST);
    }
    var bounded = clamp(value, -LARGEST_F16, LARGEST_F16);
    if IS_STOCHASTIC {
        // The spacing is a fixed share of this power of two, for subnormals too.
        let bits = bitcast<u32>(bounded);
        let power = bitcast<f32>(max(bits & F32_INFINITY, 113u << 23u) | (bits & ~F32_SIZE));
        bounded = clamp(bounded + power * bitcast<f32>(random), -LARGEST_F16, LARGEST_F16);
    }
    return to_f16(bounded, IS_NEAREST);
}

