// The functions of a formula, for the type Real with the unsigned type Bits of its width.
//
// WGSL's own exp, log and tanh may be off by thousands of units in the last place, and do not exist for f64. WGSL also
// lets a driver assume that no value is NaN, so NaN is told by its bits.
//
// The rest of the source defines the constants of the type, such as the bits of ONE, and two series:
//   exp_minus_one(r)    for |r| up to 0.75
//   twice_atanh(s)      for |s| up to 1/3

// The first part of ln 2 is short enough that its multiples are exact.
const LN_2_HIGH = 0.693145751953125;
const LN_2_LOW = 1.42860682030941723212e-6;

fn from_bits(bits: Bits) -> Real {
    return bitcast<Real>(bits);
}

fn size_of(x: Real) -> Bits {
    return bitcast<Bits>(x) & SIZE;
}

fn is_nan(x: Real) -> bool {
    return size_of(x) > INFINITY;
}

fn nan() -> Real {
    return from_bits(NAN);
}

fn power_of_two(exponent: i32) -> Real {
    return from_bits(Bits(u32(exponent + BIAS)) << FRACTION_BITS);
}

fn of_negate(x: Real) -> Real {
    return -x;
}

fn of_abs(x: Real) -> Real {
    return from_bits(size_of(x));
}

fn of_square(x: Real) -> Real {
    return x * x;
}

fn of_sqrt(x: Real) -> Real {
    if is_nan(x) || x < 0.0 {
        return nan();
    }
    return select(sqrt(x), x, size_of(x) == INFINITY || size_of(x) == Bits(0));
}

// e^x = 2^n * e^r, with |r| at most half of ln 2.
fn of_exp(x: Real) -> Real {
    if is_nan(x) {
        return x;
    }
    let bounded = clamp(x, Real(-LARGEST_EXPONENT), Real(LARGEST_EXPONENT));
    let n = floor(bounded * 1.4426950408889634 + 0.5);
    // The clamp changes no value. It keeps a compiler from joining the two parts of ln 2.
    let r = clamp(bounded - n * LN_2_HIGH, Real(-1.0), Real(1.0)) - n * LN_2_LOW;
    // Two factors reach both the subnormals and infinity. The clamp keeps them apart too.
    let first = i32(n) >> 1u;
    let scaled = max((1.0 + exp_minus_one(r)) * power_of_two(first), Real(0.0));
    return scaled * power_of_two(i32(n) - first);
}

// ln x = n * ln 2 + 2 * atanh((m - 1) / (m + 1)), with x = 2^n * m and m near one.
fn of_log(x: Real) -> Real {
    if size_of(x) == Bits(0) {
        return -from_bits(INFINITY);
    }
    var bits = bitcast<Bits>(x);
    if bits >= INFINITY {
        return select(nan(), x, bits == INFINITY);
    }
    var n = -BIAS;
    if bits >> FRACTION_BITS == Bits(0) {
        // The bits of a subnormal number count its units.
        bits = bitcast<Bits>(Real(bits));
        n -= BIAS - 1 + i32(FRACTION_BITS);
    }
    let exponent = bits >> FRACTION_BITS;
    n += i32(exponent);
    var m = from_bits(bits - (exponent << FRACTION_BITS) + ONE);
    if m > 1.4142135623730951 {
        m *= 0.5;
        n += 1;
    }
    return Real(n) * 0.6931471805599453 + twice_atanh((m - 1.0) / (m + 1.0));
}

fn of_tanh(x: Real) -> Real {
    if is_nan(x) {
        return x;
    }
    // Beyond 20 the result is one.
    let doubled = 2.0 * min(of_abs(x), Real(20.0));
    let grown = select(of_exp(doubled) - 1.0, exp_minus_one(doubled), doubled < 0.75);
    let size = grown / (grown + 2.0);
    return select(size, -size, x < 0.0);
}

fn of_sigmoid(x: Real) -> Real {
    // The exponent is never positive, so the power cannot overflow.
    let small = of_exp(-of_abs(x));
    return select(small, Real(1.0), x >= 0.0) / (1.0 + small);
}

fn of_relu(x: Real) -> Real {
    return of_gate(x, x);
}

fn of_softplus(x: Real) -> Real {
    let small = of_exp(-of_abs(x));
    return of_relu(x) + twice_atanh(small / (2.0 + small));
}

fn of_add(x: Real, y: Real) -> Real {
    return x + y;
}

fn of_subtract(x: Real, y: Real) -> Real {
    return x - y;
}

fn of_multiply(x: Real, y: Real) -> Real {
    return x * y;
}

fn of_divide(x: Real, y: Real) -> Real {
    return x / y;
}

fn of_maximum(x: Real, y: Real) -> Real {
    return select(y, x, is_nan(x) || (!is_nan(y) && x >= y));
}

fn of_minimum(x: Real, y: Real) -> Real {
    return select(y, x, is_nan(x) || (!is_nan(y) && x <= y));
}

fn of_greater(x: Real, y: Real) -> Real {
    return select(Real(0.0), Real(1.0), !is_nan(x) && !is_nan(y) && x > y);
}

fn of_equal(x: Real, y: Real) -> Real {
    return select(Real(0.0), Real(1.0), !is_nan(x) && !is_nan(y) && x == y);
}

fn of_gate(x: Real, y: Real) -> Real {
    return select(x, Real(0.0), !is_nan(y) && y <= 0.0);
}

