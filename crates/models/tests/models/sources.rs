//! The same rows in several files, in a folder, in Parquet and in a frame.

use std::fs::{self, File};
use std::sync::Arc;

use halfstep_graph::Cpu;
use halfstep_models::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use halfstep_models::{Data, Error, Frame, Report, train_data};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::json;

use crate::support::*;

fn trained(folder: &Folder, data: Data) -> Result<Report, Error> {
    train_data(Cpu::new(), data, folder.path("model"), &options(json!({"epochs": 2})), &())
}

/// Columns of integers become Arrow's, and the others text.
fn batch_of(text: &str) -> RecordBatch {
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
    let column = |position: usize| -> ArrayRef {
        let cells = lines[1..].iter().map(|cells| cells[position]);
        let number = |cell: &str| if cell.is_empty() { Ok(None) } else { cell.parse().map(Some) };
        match cells.clone().map(number).collect::<Result<Int64Array, _>>() {
            Ok(numbers) => Arc::new(numbers),
            Err(_) => Arc::new(StringArray::from_iter_values(cells)),
        }
    };
    RecordBatch::try_from_iter(lines[0].iter().enumerate().map(|(position, name)| (name, column(position))))
        .unwrap()
}

fn write_parquet(folder: &Folder, name: &str, batch: &RecordBatch) {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(700)).build();
    let file = File::create(folder.path(name)).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

/// The header, and these of the lines below it.
fn part(text: &str, rows: std::ops::Range<usize>) -> String {
    let lines: Vec<_> = text.lines().collect();
    [&lines[..1], &lines[1..][rows]].concat().join("\n")
}

#[test]
fn parts_parquet_and_frames_give_the_model_of_one_file() {
    let folder = Folder::new();
    let [known, _] = clicks(3000);
    trained(&folder, Data::files([folder.write("whole.csv", &known)])).unwrap();
    let expected = folder.model();

    fs::create_dir(folder.path("parts")).unwrap();
    let first = folder.write("parts/part-2.csv", &part(&known, 0..1000));
    let turned =
        rewritten(&part(&known, 1000..2500), |_, cells| [&cells[3..], &cells[..3]].concat().join(","));
    let second = folder.write("parts/part-10.csv", &turned);
    write_parquet(&folder, "parts/part-11.parquet", &batch_of(&part(&known, 2500..3000)));
    folder.write("parts/_SUCCESS", "done");
    folder.write("parts/.part-2.csv.crc", "1234");
    write_parquet(&folder, "whole.parquet", &batch_of(&known));
    for data in [
        Data::files([first, second, folder.path("parts/part-11.parquet")]),
        Data::files([folder.path("parts")]),
        Data::files([folder.path("whole.parquet")]),
        Frame::from(batch_of(&known)).into(),
    ] {
        assert_eq!(trained(&folder, data.clone()).unwrap().rows, 3000);
        assert!(folder.model() == expected, "{:?}", data.paths());
    }
}

#[test]
fn a_part_with_other_columns_is_named_and_the_earlier_model_stays() {
    let folder = Folder::new();
    let [known, new] = clicks(1000);
    let first = folder.write("first.csv", &known);
    trained(&folder, Data::files([&first])).unwrap();
    let earlier = folder.model();
    let wider = rewritten(&new, |line, cells| cells.join(",") + if line == 0 { ",extra" } else { ",1" });
    for (text, cause) in [
        (rewritten(&new, |_, cells| cells[1..].join(",")), "it lacks the column \"user\""),
        (rewritten(&new, |_, cells| cells[..6].join(",")), "it lacks the column \"click\""),
        (wider, "it also has the column \"extra\""),
    ] {
        let data = Data::files([&first, &folder.write("second.csv", &text)]);
        assert_refused(
            trained(&folder, data),
            2,
            &format!("second.csv: its columns differ from the first part's: {cause}"),
        );
    }
    fs::create_dir(folder.path("empty")).unwrap();
    assert_refused(trained(&folder, Data::files([folder.path("empty")])), 2, "the folder has no file");
    assert!(folder.model() == earlier);
}

#[test]
fn damaged_parquet_is_named_and_never_panics() {
    let folder = Folder::new();
    write_parquet(&folder, "whole.parquet", &batch_of(&clicks(200)[0]));
    let whole = fs::read(folder.path("whole.parquet")).unwrap();
    let trained_on = |bytes: &[u8]| {
        fs::write(folder.path("damaged.parquet"), bytes).unwrap();
        trained(&folder, Data::files([folder.path("damaged.parquet")]))
    };
    for length in [9, whole.len() / 2, whole.len() - 1] {
        assert_refused(
            trained_on(&whole[..length]),
            2,
            "damaged.parquet: the Parquet file is damaged or cut short",
        );
    }
    // Without checksums in the file, a changed value is just another value.
    for place in (5..whole.len()).step_by(whole.len() / 100) {
        let mut changed = whole.clone();
        changed[place] ^= 0xa5;
        if let Err(error) = trained_on(&changed) {
            assert_refused(Err::<(), _>(error), 2, "damaged.parquet");
        }
    }
}
