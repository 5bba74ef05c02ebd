//! Octave's text. The layouts are those that Octave 7.3 writes.

use crate::support::{assert_reads, assert_refused, read, read_named, rows_of};

fn variable(name: &str, kind: &str, body: &str) -> String {
    format!("# name: {name}\n# type: {kind}\n{body}\n\n\n")
}

fn file(kind: &str, body: &str) -> String {
    format!("# Created by Octave 7.3.0\n{}", variable("v", kind, body))
}

#[test]
fn each_type_has_its_own_layout() {
    let expected = &[[0.0, 2.0, 0.0], [7.0, 0.0, 0.0]];
    assert_reads(file("matrix", "# rows: 2\n# columns: 3\n 0 2 0\n 7 0 0"), expected, "");
    assert_reads(file("int32 matrix", "# ndims: 2\n 2 3\n  0\n  7\n  2\n  0\n  0\n  0"), expected, "");
    assert_reads(file("sparse matrix", "# nnz: 2\n# rows: 2\n# columns: 3\n2 1 7\n1 2 2"), expected, "");
    assert_reads(file("diagonal matrix", "# rows: 2\n# columns: 2\n3\n4"), &[[3.0, 0.0], [0.0, 4.0]], "");
    let turn = &[[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]];
    assert_reads(file("permutation matrix", "# size: 3\n# orient: c\n3\n1\n2"), turn, "");
    assert_reads(file("global scalar", "2.5"), &[[2.5]], "");
    assert_reads(file("double_range", "# base, limit, increment\n0 0.3 0.1"), &[[0.0, 0.1, 0.2, 0.3]], "");
    assert_reads(file("range", "# base, limit, increment\n5 0 -2"), &[[5.0, 3.0, 1.0]], "");
    let complex = file("sparse complex matrix", "# nnz: 1\n# rows: 1\n# columns: 2\n1 2 (3,-4)");
    assert_eq!(read("a", complex).unwrap().matrix.values(), [0.0, 0.0, 3.0, -4.0]);
}

#[test]
fn variables_are_never_joined() {
    let row =
        |name: &str, values: &str| variable(name, "matrix", &format!("# rows: 1\n# columns: 2\n {values}"));
    let title = variable("title", "string", "# elements: 1\n# length: 3\n1 2");
    let content = variable("s", "scalar struct", "# ndims: 2\n 1 1\n# length: 2")
        + &title
        + &row("a", "1 2")
        + &row("b", "3 4");
    assert_refused(&content, "\"s.a\" (1×2), \"b\" (1×2)");
    assert_eq!(rows_of(&read_named(&content, "s.a").unwrap().matrix), [[1.0, 2.0]]);
    assert_eq!(rows_of(&read_named(&content, "b").unwrap().matrix), [[3.0, 4.0]]);
    assert!(read_named(&content, "s.title").unwrap_err().to_string().contains("Octave's type string"));
}

#[test]
fn values_must_match_the_comments() {
    assert_refused(file("matrix", "# rows: 2\n# columns: 2\n 1 2"), "as many values as the comments declare");
    assert_refused(file("matrix", "# rows: 1\n# columns: 2\n 1 2\n 3 4"), "line 7: expected no more values");
    assert_refused(
        file("sparse matrix", "# nnz: 1\n# rows: 2\n# columns: 2\n0 1 7"),
        "line 7: row index \"0\"",
    );
    assert_refused(file("range", "# base, limit, increment\n0 1e300 1"), "needs");
    assert_refused(format!("Loads\n{}", file("range", "# base, limit, increment\n1 5 1")), "Octave's text");
    assert_reads("# name: beam\n# type: steel\n1 2\n", &[[1.0, 2.0]], "");
}
