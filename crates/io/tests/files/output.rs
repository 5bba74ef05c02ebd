use std::fs;

use halfstep_io::{Matrix, MatrixOutput, Order, read_matrix};

#[test]
fn a_check_names_the_fault_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("folder.csv")).unwrap();
    for (name, message) in [
        ("x.xlsx", "must end in"),
        ("x.gz", "must end in"),
        ("missing/x.npy", "does not exist"),
        ("folder.csv", "directory"),
        ("x.csv/", "directory"),
    ] {
        let error = MatrixOutput::check(folder.path().join(name)).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(message), "{error}");
    }
    MatrixOutput::check(folder.path().join("x.CSV.GZ")).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn text_is_short_and_one_column_of_npy_is_a_vector() {
    let folder = tempfile::tempdir().unwrap();
    let written = |name: &str, rows, columns| {
        let path = folder.path().join(name);
        let output = MatrixOutput::check(&path).unwrap();
        output
            .write(&Matrix::new(&[0.1, 1e300, 2.0, -5e-324], rows, columns, Order::ColumnMajor).unwrap())
            .unwrap();
        fs::read(path).unwrap()
    };
    assert_eq!(written("x.csv", 2, 2), b"0.1,2.0\n1e300,-5e-324\n");
    let vector = written("x.npy", 4, 1);
    assert!(vector[10..].starts_with(b"{'descr': '<f8', 'fortran_order': False, 'shape': (4,), }"));
    assert_eq!((vector.len(), vector[127]), (128 + 32, b'\n'));
}

#[cfg(unix)]
#[test]
fn modes_and_links_are_respected() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let mode = |name| fs::metadata(path(name)).unwrap().permissions().mode() & 0o777;
    let write = |value| MatrixOutput::check(path("link.txt"))?.write(&Matrix::vector(&[value]));
    fs::write(path("ordinary"), "").unwrap();
    symlink("x.txt", path("link.txt")).unwrap();

    write(1.0).unwrap();
    assert_eq!(mode("x.txt"), mode("ordinary"));

    fs::set_permissions(path("x.txt"), PermissionsExt::from_mode(0o640)).unwrap();
    write(2.0).unwrap();
    assert!(path("link.txt").is_symlink());
    assert_eq!(mode("x.txt"), 0o640);

    fs::set_permissions(path("x.txt"), PermissionsExt::from_mode(0o444)).unwrap();
    assert!(write(3.0).is_err());
    assert_eq!(fs::read_to_string(path("x.txt")).unwrap(), "2.0\n");
}

#[test]
#[cfg_attr(windows, ignore = "no file can have such a name")]
fn errors_and_notes_spell_out_the_control_characters_of_a_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a\x1b[2J\nb");
    let unreadable = read_matrix(&path).unwrap_err().to_string();
    let unwritable = MatrixOutput::check(path.join("x.csv")).unwrap_err().to_string();
    fs::write(&path, "p,q\n1,2\n").unwrap();
    let note = read_matrix(&path).unwrap().notes.remove(0);
    for text in [unreadable, unwritable, note] {
        assert!(text.contains(r"a\u{1b}[2J\nb") && !text.contains(char::is_control), "{text:?}");
    }
}
