//! A data set that is read in ranges of bytes, or on several threads, has the same rows.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use halfstep_io::ReadError;
use halfstep_io::records::{Guide, Records};
use halfstep_kernels::Team;

struct Unguided;

impl Guide for Unguided {}

fn rows_in(path: &Path, bytes: Range<u64>, team: &Team) -> Result<Vec<Vec<String>>, ReadError> {
    let mut watch = |_, _| ControlFlow::Continue(());
    let mut records = Records::open_range(path, &mut watch, &Unguided, bytes)?;
    let mut all = Vec::new();
    loop {
        let rows = records.read_on(team, 700)?;
        if rows.is_empty() {
            return Ok(all);
        }
        all.extend((0..rows.len()).map(|row| rows.row(row).map(str::to_owned).collect()));
    }
}

#[test]
fn ranges_and_threads_give_each_row_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.csv");
    let mut text = "\u{feff}user,price,click\r\n".to_owned();
    let mut expected = Vec::new();
    for row in 0..6000 {
        let user = format!("ü{row}");
        let spelt = match row % 1500 {
            700 => format!("\"{user}\""),
            1400 => format!("\r\n {user} "),
            _ => user.clone(),
        };
        text += &format!("{spelt},{row}.5,{}\r\n", row % 2);
        expected.push(vec![user, format!("{row}.5"), (row % 2).to_string()]);
    }
    std::fs::write(&path, &text).unwrap();
    let team = Team::new(Some(3)).unwrap();
    let size = text.len() as u64;
    // Twenty neighbouring cuts fall on every byte of a line.
    for cut in size / 3..size / 3 + 20 {
        let parts = [0..cut, cut..2 * cut, 2 * cut..size].map(|bytes| rows_in(&path, bytes, &team).unwrap());
        assert!(parts.concat() == expected, "cut at {cut}");
    }
}

#[test]
fn a_range_that_ends_within_a_quoted_cell_fails() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.csv");
    let start = "user,remark,click\n".to_owned() + &"a,b,1\n".repeat(50) + "c,\"first";
    std::fs::write(&path, format!("{start}\nsecond\",0\nd,e,1\n")).unwrap();
    assert!(rows_in(&path, 0..start.len() as u64, &Team::SERIAL).is_err());
    assert_eq!(rows_in(&path, 0..start.len() as u64 + 5, &Team::SERIAL).unwrap().len(), 51);
}
