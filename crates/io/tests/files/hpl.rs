use halfstep_io::ReadError;
use halfstep_io::hpl::{Destination, Input, read};

const FILE: &str = "HPLinpack benchmark input file\nour cluster\nHPL.out  output file\n8 device out\n2 # of sizes\n\
    500 700 900  Ns\n1 # of NBs\n64 NBs\n1 PMAP\n2 # of grids\n1 2 Ps\n4 3 Qs\n16.0 threshold\n3 # of panel fact\n";

fn parse(text: &str) -> Result<Input, ReadError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    read(file.path())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let destination = Destination::File("HPL.out".into());
    let (sizes, blocks, grids) = (vec![500, 700], vec![64], vec![(1, 4), (2, 3)]);
    let expected = Input { destination, sizes, blocks, by_columns: true, grids, threshold: 16.0 };
    for (old, new) in
        [("", ""), ("\n", "\r\n\r\n  "), ("our cluster", ""), ("our", "2 of\nour"), ("16.0", "1.6D+01")]
    {
        assert_eq!(parse(&FILE.replace(old, new)).unwrap(), expected, "{new:?}");
    }
}

#[test]
fn a_fault_names_its_line_and_its_word() {
    for (old, new, message) in [
        (
            "500 700 900",
            "500",
            "line 6: expected as many positive sizes N as the line before says, found \"Ns\"",
        ),
        ("64 NBs", "-64", "line 8"),
        ("1 PMAP", "2", "line 9"),
        ("4 3 Qs", "4 0", "line 12"),
        ("16.0 threshold\n3 # of panel fact\n", "", "line 13: expected the threshold, found nothing"),
    ] {
        let error = parse(&FILE.replace(old, new)).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
