//! Files that are absurd, or that go on as if they had no end.

use std::ops::ControlFlow;

use halfstep_io::records::Records;

use crate::support::{assert_refused, gzip};

/// Gzip members follow one another, so a small file holds gigabytes.
fn endless(start: &str, repeated: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut encoder, repeated.repeat((1 << 20) / repeated.len()).as_bytes()).unwrap();
    [gzip(start.as_bytes()), encoder.finish().unwrap().repeat(4000)].concat()
}

#[test]
fn a_matrix_cannot_go_on_for_ever() {
    let coordinates = "%%MatrixMarket matrix coordinate real general\n2 2 99999999999999\n";
    for (start, repeated, message) in [
        ("", "1,", "bytes in a line"),
        ("1\n", "    \n", "blank lines and comments"),
        ("%%MatrixMarket matrix array real general\n", "% more\n", "blank lines and comments"),
        ("", "1\n", "16777216 rows"),
        (coordinates, "1 1 0\n", "line 2: the limit of 16777280 entries"),
    ] {
        assert_refused(endless(start, repeated), message);
    }
    assert_refused("1,".repeat(5_000_000), "2097152 columns");
}

#[test]
fn a_data_set_cannot_go_on_for_ever() {
    let (file, wide) = (tempfile::NamedTempFile::new().unwrap(), "a,".repeat(70_000) + "\n");
    for (content, message) in [
        (endless("y,a\n", "1,some category\n"), "gzipped"),
        (endless("y,a\n", "x"), "bytes in a line"),
        (wide.repeat(2).into_bytes(), "65536 columns"),
    ] {
        std::fs::write(&file, content).unwrap();
        let mut watch = |_, _| ControlFlow::Continue(());
        let read = Records::open(file.path(), &mut watch, &|_| None).and_then(|mut records| {
            while !records.read(4096)?.is_empty() {}
            Ok(())
        });
        assert!(read.is_err_and(|error| error.to_string().contains(message)), "{message}");
    }
}
