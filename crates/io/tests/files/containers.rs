//! `.npz` and `.mat` files. `python/tests/test_files.py` reads those that NumPy and SciPy write.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use halfstep_io::check_paths;

use crate::support::{assert_reads, assert_refused, gzip, npy, read, read_named, rows_of};

const A: &[[f64; 2]] = &[[4.0, 1.0], [2.0, 3.0]];

fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn integers(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut archive = rawzip::ZipArchiveWriter::new(&mut bytes);
    for (name, content) in arrays {
        let path = format!("{name}.npy");
        let (mut entry, config) = archive.new_file(&path).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        writer.write_all(content).unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap();
    bytes
}

fn array(shape: &str, values: &[f64]) -> Vec<u8> {
    npy("'<f8'", "False", shape, &doubles(values))
}

fn csr(indices: &[f64], starts: &[f64]) -> Vec<u8> {
    npz(&[
        ("format", npy("'|S3'", "False", "()", b"csr")),
        ("shape", array("(2,)", &[2.0, 2.0])),
        ("data", array("(4,)", &[4.0, 1.0, 2.0, 3.0])),
        ("indices", array("(4,)", indices)),
        ("indptr", array("(3,)", starts)),
    ])
}

fn element(kind: u32, bytes: &[u8]) -> Vec<u8> {
    let mut element = [integers(&[kind, bytes.len() as u32]), bytes.to_vec()].concat();
    element.resize(element.len().next_multiple_of(8), 0);
    element
}

fn variable(class: u32, shape: &[u32], name: &str, parts: &[Vec<u8>]) -> Vec<u8> {
    let start =
        [element(6, &integers(&[class, 0])), element(5, &integers(shape)), element(1, name.as_bytes())];
    element(14, &[start.concat(), parts.concat()].concat())
}

fn dense(name: &str) -> Vec<u8> {
    variable(6, &[2, 2], name, &[element(9, &doubles(&[4.0, 2.0, 1.0, 3.0]))])
}

fn compressed(variable: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(variable).unwrap();
    let bytes = encoder.finish().unwrap();
    [integers(&[15, bytes.len() as u32]), bytes].concat()
}

fn mat(variables: &[Vec<u8>]) -> Vec<u8> {
    [format!("{:124}\0\x01IM", "MATLAB 5.0 MAT-file").into_bytes(), variables.concat()].concat()
}

#[test]
fn the_only_matrix_needs_no_name() {
    let a = array("(2, 2)", &[4.0, 1.0, 2.0, 3.0]);
    assert_reads(npz(&[("a", a.clone())]), A, "");
    assert_reads(gzip(&npz(&[("a", a.clone())])), A, "");
    assert_reads(npz(&[("n", array("()", &[2.0])), ("a", a)]), A, "\"a\" is taken, as the only matrix");
    assert_reads(csr(&[0.0, 1.0, 0.0, 1.0], &[0.0, 2.0, 4.0]), A, "");
    assert_reads(mat(&[dense("A")]), A, "");
    assert_reads(
        mat(&[compressed(&variable(4, &[1, 2], "title", &[])), compressed(&dense("A"))]),
        A,
        "\"A\" is",
    );
}

#[test]
fn one_of_several_is_chosen_by_its_name() {
    let b = variable(9, &[1, 2], "b", &[element(2, &[6, 8])]);
    let in_npz = npz(&[("A", array("(2, 2)", &[f64::NAN; 4])), ("b", array("(1, 2)", &[6.0, 8.0]))]);
    for content in [mat(&[compressed(&dense("A")), compressed(&b)]), in_npz] {
        assert_refused(&content, "several arrays: \"A\" (2×2), \"b\" (1×2); choose one as FILE:NAME");
        assert_eq!(rows_of(&read_named(&content, "b").unwrap().matrix), [[6.0, 8.0]]);
        assert!(
            read_named(&content, "c").unwrap_err().to_string().contains("no array \"c\"; it holds \"A\"")
        );
    }
    assert!(read_named("1,2\n", "A").unwrap_err().to_string().contains("\"A\" names nothing"));
    // On Windows, no name has a colon.
    #[cfg(unix)]
    assert_eq!(read("12:30", "7\n").unwrap().matrix.values(), [7.0]);
}

#[test]
fn a_name_does_not_hide_that_a_file_is_an_input() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let named = format!("{}:A", file.path().display());
    assert!(check_paths(&[named.as_ref()], &[file.path()]).is_err());
}

#[test]
fn a_sparse_field_of_a_struct_is_read() {
    let parts = [
        element(5, &integers(&[0, 1, 0, 1])),
        element(5, &integers(&[0, 2, 4])),
        element(9, &doubles(&[4.0, 2.0, 1.0, 3.0])),
    ];
    let fields = [
        element(5, &integers(&[4])),
        element(1, b"no\0\0A\0\0\0"),
        element(14, &[]),
        variable(5, &[2, 2], "", &parts),
    ];
    let content = mat(&[compressed(&variable(2, &[1, 1], "Problem", &fields))]);
    assert_reads(&content, A, "\"Problem.A\" is taken");
    assert!(read_named(&content, "Problem").unwrap_err().to_string().contains("named Problem.FIELD"));
}

#[test]
fn absurd_sizes_and_indices_are_refused() {
    assert_refused(npz(&[("a", array("(99999999, 99999999)", &[1.0]))]), "cut short");
    assert_refused(csr(&[0.0, 2.0, 0.0, 1.0], &[0.0, 2.0, 4.0]), "column index \"3\" is out of range");
    assert_refused(csr(&[0.0, 1.0, 0.0, 1.0], &[0.0, 2.0, 5.0]), "fewer entries");
    assert_refused(csr(&[0.0, 1.0, 0.0, 1.0], &[0.0, 3.0, 2.0]), "pointers");
    assert_refused(mat(&[variable(6, &[1 << 30, 1 << 30], "A", &[])]), "needs");
    assert_refused(
        mat(&[variable(6, &[2, 2], "A", &[element(9, &doubles(&[1.0]))])]),
        "do not fit its shape",
    );
    assert_refused(
        mat(&[variable(6, &[1, 2], "A", &[element(9, &doubles(&[1.0, f64::NAN]))])]),
        "column 2 is NaN",
    );
    assert_refused(mat(&[variable(6, &[2, 2, 2], "A", &[])]), "3 dimensions");
    assert_refused(mat(&[variable(4, &[1, 2], "title", &[])]), "no array of numbers");
}

#[test]
fn a_file_with_a_checksum_is_whole_or_refused() {
    let long = array("(2, 200)", &[4.0; 400]);
    for whole in
        [npz(&[("a", long)]), csr(&[0.0, 1.0, 0.0, 1.0], &[0.0, 2.0, 4.0]), mat(&[compressed(&dense("A"))])]
    {
        let expected = read("a", &whole).unwrap().matrix;
        for place in (20..whole.len()).step_by(1 + whole.len() / 600) {
            let mut altered = whole.clone();
            altered[place] ^= 0x10;
            for content in [&whole[..place], &altered] {
                match read("a", content) {
                    Ok(file) => assert_eq!(file.matrix.values(), expected.values(), "byte {place}"),
                    Err(error) => {
                        assert!(!matches!(error.kind(), halfstep_io::ReadErrorKind::Io(_)), "{error}")
                    }
                }
            }
        }
    }
}
