use halfstep_io::Order;

use crate::support::{assert_reads, assert_refused, gzip, npy, read};

fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[test]
fn every_type_in_either_byte_order() {
    let cases: [(&str, &[u8], f64); 12] = [
        ("f2", &[0x00, 0xbe], -1.5),
        ("f4", &(-1.5f32).to_le_bytes(), -1.5),
        ("f8", &(-1.5f64).to_le_bytes(), -1.5),
        ("i1", &[0xfe], -2.0),
        ("i2", &(-2i16).to_le_bytes(), -2.0),
        ("i4", &(-2i32).to_le_bytes(), -2.0),
        ("i8", &(-2i64).to_le_bytes(), -2.0),
        ("u1", &[0xfe], 254.0),
        ("u2", &65534u16.to_le_bytes(), 65534.0),
        ("u4", &(1u32 << 31).to_le_bytes(), 2147483648.0),
        ("u8", &(1u64 << 63).to_le_bytes(), 9223372036854775808.0),
        ("b1", &[1], 1.0),
    ];
    for (code, little, value) in cases {
        let big: Vec<u8> = little.iter().rev().copied().collect();
        assert_reads(npy(&format!("'<{code}'"), "False", "()", little), &[[value]], "");
        assert_reads(npy(&format!("'>{code}'"), "False", "(2,)", &big.repeat(2)), &[[value], [value]], "");
    }
}

#[test]
fn each_part_of_a_complex_value_has_the_byte_order() {
    let single = [1.5f32.to_be_bytes(), (-2f32).to_be_bytes()].concat();
    for (description, values) in [("'>c8'", single), ("'<c16'", doubles(&[1.5, -2.0]))] {
        let matrix = read("a", npy(description, "False", "(1,)", &values)).unwrap().matrix;
        assert!(matrix.is_complex() && matrix.values() == [1.5, -2.0]);
    }
    assert_refused(
        npy("'<c16'", "False", "(1, 2)", &doubles(&[0.0, 0.0, 0.0, f64::NAN])),
        "row 1, column 2 is NaN",
    );
}

#[test]
fn the_order_of_the_file_is_kept() {
    let values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    for (fortran, order) in [("False", Order::RowMajor), ("True", Order::ColumnMajor)] {
        let matrix = read("a.npy", npy("'<f8'", fortran, "(2L, 3L)", &doubles(&values))).unwrap().matrix;
        assert_eq!(
            (matrix.rows(), matrix.columns(), matrix.order(), matrix.values()),
            (2, 3, order, &values[..])
        );
    }
}

#[test]
fn later_versions_have_a_wider_length() {
    let first = npy("'<f8'", "False", "(1,)", &doubles(&[7.0]));
    for version in [2, 3] {
        assert_reads(
            [&first[..6], &[version, 0], &first[8..10], &[0, 0], &first[10..]].concat(),
            &[[7.0]],
            "",
        );
    }
}

#[test]
fn a_value_that_is_not_finite_is_located() {
    let mut values = vec![0.0; 300 * 200];
    values[50_001] = f64::NAN;
    assert_refused(npy("'<f8'", "False", "(300, 200)", &doubles(&values)), "row 251, column 2 is NaN");
    assert_refused(npy("'<f8'", "True", "(300, 200)", &doubles(&values)), "row 202, column 167 is NaN");
    assert_refused(npy("'<f2'", "False", "()", &[0x00, 0x7c]), "row 1, column 1 is inf");
}

#[test]
fn the_length_is_checked_whether_or_not_the_size_is_known() {
    for (bytes, message) in [(15, "declares 16 bytes of values and holds 15"), (17, "more than the 16 bytes")]
    {
        let file = npy("'<f8'", "False", "(2,)", &vec![0; bytes]);
        assert_refused(gzip(&file), message);
        assert_refused(file, message);
    }
    let huge = npy("'<f8'", "False", "(4294967296, 4294967296)", &[]);
    assert_refused(gzip(&huge), "needs 147573952589676412928 bytes");
    assert_refused(huge, "cut short");
}

#[test]
fn other_arrays_and_broken_headers_are_refused() {
    for (description, shape, message) in [
        ("'<c32'", "(1,)", "long doubles"),
        ("'|O'", "(1,)", "Python objects"),
        ("'<U3'", "(1,)", "strings"),
        ("[('a', '<f8')]", "(1,)", "structured"),
        ("'<f8'", "(1, 1, 1)", "3 dimensions"),
        ("'<f8'", "(0, 3)", "no numbers"),
        ("'<f8'", "(-1,)", "not a dictionary"),
    ] {
        assert_refused(npy(description, "False", shape, &[]), message);
    }
    assert_refused(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "longer than the limit");
    assert_refused(b"\x93NUMPY\x04\x00", "version");
    assert_refused(b"\x93NUMPY\x01", "cut short");
}

#[test]
fn a_part_is_read_without_looking_at_the_rest() {
    let (file, mut values) =
        (tempfile::NamedTempFile::new().unwrap(), (0..12).map(f64::from).collect::<Vec<_>>());
    let read = |content: Vec<u8>| {
        std::fs::write(&file, content).unwrap();
        let part = halfstep_kernels::Part { rows: vec![0..1, 2..3], columns: vec![1..2, 2..4] };
        halfstep_io::read_part(file.path(), (3, 4), &part).map(|own| crate::support::rows_of(&own.matrix))
    };
    let by_rows = [[1.0, 2.0, 3.0], [9.0, 10.0, 11.0]];
    assert_eq!(read(gzip(&npy("'<f8'", "False", "(3, 4)", &doubles(&values)))).unwrap(), by_rows);
    values[4] = f64::NAN;
    assert_eq!(read(npy("'<f8'", "False", "(3, 4)", &doubles(&values))).unwrap(), by_rows);
    assert_eq!(
        read(npy("'<f8'", "True", "(3, 4)", &doubles(&values))).unwrap(),
        [[3.0, 6.0, 9.0], [5.0, 8.0, 11.0]]
    );
    values[10] = f64::NAN;
    let error = read(npy("'<f8'", "False", "(3, 4)", &doubles(&values))).unwrap_err();
    assert!(error.to_string().contains("row 3, column 3"), "{error}");
}
