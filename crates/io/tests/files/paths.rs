//! Clashes between the paths of one run.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use halfstep_io::{PathClash, check_paths};
use tempfile::TempDir;

/// A folder with the files `old` and `other`, and links to `old` and to the missing file `new`.
fn folder_of_links() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("old"), "1").unwrap();
    fs::write(path("other"), "1").unwrap();
    fs::create_dir(path("inner")).unwrap();
    fs::hard_link(path("old"), path("hard")).unwrap();
    symlink("old", path("soft")).unwrap();
    symlink(".", path("here")).unwrap();
    symlink("../new", path("inner/dangling")).unwrap();
    symlink("inner/dangling", path("chain")).unwrap();
    folder
}

#[test]
fn a_file_clashes_with_itself_however_it_is_spelled() {
    let folder = folder_of_links();
    for (name, spellings) in [
        ("old", ["old", "./old", "inner/../old", "here/old", "soft", "hard"]),
        ("new", ["new", "./new", "inner/../new", "here/new", "inner/dangling", "chain"]),
    ] {
        for spelling in spellings {
            let first = folder.path().join(name);
            let second = folder.path().join(spelling);
            assert_eq!(
                check_paths(&[&first], &[&second]),
                Err(PathClash::ReplacesInput { output: second.clone(), input: first.clone() })
            );
            assert_eq!(check_paths(&[], &[&first, &second]), Err(PathClash::SharedOutput { first, second }));
        }
    }
}

#[test]
fn different_files_repeated_inputs_and_devices_do_not_clash() {
    let folder = folder_of_links();
    let [old, soft, other, new, inner] =
        ["old", "soft", "other", "new", "inner/new"].map(|name| folder.path().join(name));
    let null = Path::new("/dev/null");
    assert_eq!(check_paths(&[&old, &soft, null], &[&other, &new, &inner, null, null]), Ok(()));
}
