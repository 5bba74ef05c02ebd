use std::fs;
use std::ops::ControlFlow;

use halfstep_io::{ReadErrorKind, read_matrix, read_matrix_with};

use crate::support::{assert_reads, assert_refused, gzip, npy, read};

#[test]
fn content_decides_the_format_and_a_name_may_not_promise_more() {
    assert_eq!(read("a.csv", npy("'|u1'", "False", "()", &[7])).unwrap().matrix.values(), [7.0]);
    for (name, message) in [("a.mtx", "banner"), ("a.MTX.gz", "banner"), ("a.npy", "magic")] {
        let error = read(name, "1 2\n3 4\n").unwrap_err();
        assert!(error.path().ends_with(name) && error.to_string().contains(message), "{error}");
    }
}

#[test]
fn other_formats_are_named() {
    assert_refused(b"PK\x03\x04\x14\0", ".npz");
    assert_refused(b"MATLAB 5.0 MAT-file, Platform", "MATLAB");
    assert_refused(b"\x89HDF\r\n\x1a\n", "HDF5");
    assert_refused(1.5f64.to_le_bytes(), "binary file");
    assert_refused("", "no numbers");
}

#[test]
fn a_missing_file_is_an_io_error() {
    let error = read_matrix(tempfile::tempdir().unwrap().path().join("a.csv")).unwrap_err();
    assert!(matches!(error.kind(), ReadErrorKind::Io(cause) if cause.kind() == std::io::ErrorKind::NotFound));
}

#[test]
fn gzip_may_have_several_members_and_must_be_whole() {
    assert_reads([gzip(b"1\n"), gzip(b"2\n")].concat(), &[[1.0], [2.0]], "");
    for whole in [gzip(&b"1.5\n".repeat(900)), gzip(&npy("'|u1'", "False", "(2000,)", &[7; 2000]))] {
        for end in 2..whole.len() {
            assert_refused(&whole[..end], "gzip data is damaged");
        }
    }
}

#[test]
fn the_watcher_sees_progress_and_can_interrupt() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    for content in [b"1.25,2.25\n".repeat(350_000), npy("'<f8'", "False", "(440000,)", &vec![0; 3_520_000])] {
        fs::write(&path, &content).unwrap();
        let mut seen = Vec::new();
        let mut record = |done, size| {
            seen.push((done, size));
            ControlFlow::Continue(())
        };
        read_matrix_with(&path, &mut record).unwrap();
        let size = content.len() as u64;
        assert!(seen.len() >= 3 && seen.is_sorted() && seen.last() == Some(&(size, size)), "{seen:?}");

        let error = read_matrix_with(&path, &mut |_, _| ControlFlow::Break(())).unwrap_err();
        assert!(matches!(error.kind(), ReadErrorKind::Interrupted));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn pipes_work() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    for content in [b"7\n".to_vec(), gzip(b"7\n"), npy("'|u1'", "False", "()", &[7])] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(&content).unwrap();
        drop(writer);
        assert_eq!(read_matrix(format!("/dev/fd/{}", reader.as_raw_fd())).unwrap().matrix.values(), [7.0]);
    }
}
