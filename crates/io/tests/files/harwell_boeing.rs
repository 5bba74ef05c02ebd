use crate::support::{assert_reads, assert_refused, read};

/// A 2×2 matrix of this `kind`. `rest` starts with the format of the values.
fn file(kind: &str, entries: usize, rest: &str) -> String {
    format!(
        "{:72}KEY\n{:14}{:14}{:14}{:14}\n{kind:14}{:14}{:14}{entries:14}{:14}\n{:16}{:16}{rest}\n",
        "Frame", 3, 1, 1, 1, 2, 2, 0, "(3I1)", "(2I3)"
    )
}

#[test]
fn fields_may_touch_and_follow_fortran_s_rules() {
    let expected = &[[4.0, -1.0], [-2.0, 30.0]];
    for values in [
        "(4E8.1)\n135\n  1  2\n  1  2\n 0.4E+01-0.2E+01-0.1E+01 0.3E 02",
        "(1P,2D9.2)\n135\n  1  2\n  1  2\n 4.00D+00-2.00D+00\n-1.00D+00    300.0",
        "(4F4.1)\n135\n  1  2\n  1  2\n  40 -20 -1. 30.",
    ] {
        assert_reads(file("RUA", 4, values), expected, "");
    }
}

#[test]
fn one_triangle_stands_for_both() {
    assert_reads(file("rsa", 2, "(2F3.0)\n133\n  1  2\n 4. 2."), &[[4.0, 2.0], [2.0, 0.0]], "");
    assert_reads(file("RZA", 1, "(2F3.0)\n122\n  2\n 2."), &[[0.0, -2.0], [2.0, 0.0]], "");
    assert_reads(file("PSA", 1, "\n122\n  2"), &[[0.0, 1.0], [1.0, 0.0]], "");
    let hermitian = read("a", file("CHA", 1, "(2F3.0)\n122\n  2\n 2. 3.")).unwrap().matrix;
    assert_eq!(hermitian.values(), [0.0, 0.0, 2.0, 3.0, 2.0, -3.0, 0.0, 0.0]);
}

#[test]
fn faults_are_named() {
    assert_refused(file("RSE", 1, "(2F3.0)\n122\n  2\n 2."), "Harwell-Boeing file of unassembled elements");
    assert_refused(file("RUA", 2, "(2F3.0)\n133\n  1  2"), "Harwell-Boeing file is damaged or cut short");
    assert_refused(file("RUA", 2, "(2F3.0)\n133\n  1  3\n 4. 2."), "row index \"3\" is out of range");
    assert_refused(file("RUA", 2, "(2F3.0)\n122\n  1  2\n 4. 2."), "last pointer");
    assert_refused(file("RSA", 2, "(2F3.0)\n123\n  2  1\n 4. 2."), "both triangles");
}
