use halfstep_io::ReadErrorKind;

use crate::support::{assert_reads, assert_refused, read};

fn file(rest: &str) -> String {
    format!("%%MatrixMarket {rest}")
}

#[test]
fn every_layout_and_field() {
    for rest in [
        "matrix array real general\n2 2\n1\n0\n2D0\n1,0\n",
        "MATRIX Array Integer General\r\n% note\r\n\r\n 2  2\r\n1\r\n0\r\n2\r\n1",
        "matrix coordinate double general\n2 2 4\n1 2 0.5\n2 2 1\n1 1 1\n1 2 1.5\n",
        "matrix coordinate pattern general\n2 2 4\n1 1\n1 2\n1 2\n2 2\n",
    ] {
        assert_reads(file(rest), &[[1.0, 2.0], [0.0, 1.0]], "");
    }
    assert_reads(file("vector array real general\n2\n0\n7\n"), &[[0.0], [7.0]], "");
    assert_reads(file("vector coordinate real general\n2 1\n2 7\n"), &[[0.0], [7.0]], "");
    assert_reads("% note\n\n %matrixmarket matrix array real general\n1 1\n7\n", &[[7.0]], "");
}

#[test]
fn a_symmetric_file_may_hold_either_triangle_or_both() {
    for rest in [
        "array real symmetric\n2 2\n1\n4\n0\n",
        "coordinate real symmetric\n2 2 2\n1 1 1\n2 1 4\n",
        "coordinate real hermitian\n2 2 2\n1 1 1\n1 2 4\n",
        "coordinate real symmetric\n2 2 4\n1 1 1\n2 1 3\n1 2 4\n2 1 1\n",
    ] {
        assert_reads(file(&format!("matrix {rest}")), &[[1.0, 4.0], [4.0, 0.0]], "");
    }
    for rest in [
        "array real skew-symmetric\n2 2\n4\n",
        "coordinate real skew-symmetric\n2 2 2\n1 1 0\n1 2 -4\n",
        "coordinate real skew-symmetric\n2 2 2\n2 1 4\n1 2 -4\n",
    ] {
        assert_reads(file(&format!("matrix {rest}")), &[[0.0, -4.0], [4.0, 0.0]], "");
    }
}

#[test]
fn each_symmetry_mirrors_a_complex_entry_in_its_own_way() {
    for (symmetry, re, im) in
        [("symmetric", 3.0, 4.0), ("hermitian", 3.0, -4.0), ("skew-symmetric", -3.0, -4.0)]
    {
        let array = if re < 0.0 { "3 4" } else { "0 0\n3 4\n0 0" };
        for rest in [
            format!("array complex {symmetry}\n2 2\n{array}"),
            format!("coordinate complex {symmetry}\n2 2 2\n2 1 1 1\n2 1 2 3"),
        ] {
            let matrix = read("a", file(&format!("matrix {rest}"))).unwrap().matrix;
            assert_eq!(matrix.values(), [0.0, 0.0, 3.0, 4.0, re, im, 0.0, 0.0], "{rest}");
        }
    }
}

#[test]
fn faults_name_their_line_and_token() {
    for (rest, message) in [
        ("coordinate real symmetric\n2 2 3\n2 1 4\n1 2 0\n1 1 1\n", "line 4: the file is declared symmetric"),
        ("coordinate real skew-symmetric\n2 2 2\n2 1 4\n1 2 4\n", "line 4: the file is declared skew"),
        ("coordinate real skew-symmetric\n2 2 1\n1 1 4\n", "line 3: expected 0 on the diagonal"),
        ("coordinate real symmetric\n2 3 0\n", "line 2: expected as many rows as columns"),
        ("coordinate real general\n2 2 1\n0 1 1\n", "line 3: row index \"0\" is out of range"),
        ("coordinate real general\n2 2 1\n1 3 1\n", "line 3: column index \"3\" is out of range"),
        ("coordinate real general\n2 2 1\n1 1\n", "line 3: expected a value"),
        ("coordinate real general\n2 2 1\n1 1 1 2\n", "line 3: expected the end of the line"),
        ("coordinate real general\n2 2 2\n1 1 1e308\n1 1 1e308\n", "line 4: adding \"1e308\""),
        ("coordinate real general\n2 2 1\n1 1 1\n2 2 1\n", "line 4: the file holds more than the 1"),
        ("coordinate complex general\n1 1 1\n1 1 1\n", "line 3: expected an imaginary part"),
        ("array complex hermitian\n1 1\n1 2\n", "line 3: expected no imaginary part on the diagonal"),
        ("coordinate complex hermitian\n2 2 2\n2 1 4 1\n1 2 4 1\n", "is 4.0+1.0j and entry (1, 2)"),
        ("array real symmetric\n2 2\n1\n2\n", "declares 3 entries and holds 2"),
        ("array real general\n2 2\n1 2\n3 4\n", "line 3: expected the end of the line"),
        ("array real general\n1 1\nnan\n", "line 3: \"nan\" is not a finite number"),
        ("array real general\n1 1\n1,234\n", "thousands separator"),
        ("array integer general\n1 1\n1.5\n", "line 3: expected an integer"),
        ("array real\n1 1\n1\n", "line 1: expected general"),
        ("array real general\n0 9\n", "no numbers"),
        ("array real general\n", "expected a line of sizes"),
    ] {
        assert_refused(file(&format!("matrix {rest}")), message);
    }
}

#[test]
fn huge_sizes_give_the_bytes_needed() {
    for (sizes, needed) in [("4294967296 4294967296", 1 << 67), ("18446744073709551616 2", 1 << 68)] {
        let error =
            read("a.mtx", file(&format!("matrix coordinate real general\n{sizes} 1\n1 1 1\n"))).unwrap_err();
        assert!(matches!(error.kind(), ReadErrorKind::Memory(memory) if memory.needed == needed), "{error}");
        assert_eq!(error.line(), Some(2));
    }
}
