//! Each of Arrow's values gets the text that a clean CSV file has for it.

use std::sync::Arc;

use halfstep_frames::arrow_array::types::{Int8Type, Int32Type};
use halfstep_frames::arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, DictionaryArray,
    DurationMillisecondArray, Float32Array, Float64Array, ListArray, RecordBatch, StringArray, StructArray,
    TimestampSecondArray, UInt64Array,
};
use halfstep_frames::{ColumnType, Frame};

fn read(array: ArrayRef) -> (ColumnType, Vec<String>) {
    let mut reader = Frame::from(RecordBatch::try_from_iter([("x", array)]).unwrap()).reader();
    let mut cells = Vec::new();
    loop {
        let rows = reader.read().unwrap();
        if rows.is_empty() {
            return (reader.types[0].clone(), cells);
        }
        cells.extend((0..rows.len()).map(|row| rows.cell(row, 0).to_owned()));
    }
}

#[test]
fn values_have_their_usual_spellings_and_nulls_are_empty() {
    let noon = TimestampSecondArray::from(vec![Some(1_710_072_000), Some(1_720_612_800), None]);
    let prices =
        Decimal128Array::from(vec![Some(1250), Some(-5), None]).with_precision_and_scale(9, 2).unwrap();
    let lists = [Some(vec![Some(1), Some(2)]), Some(vec![]), Some(vec![Some(3)])];
    let cases: [(ArrayRef, ColumnType, [&str; 3]); 11] = [
        (Arc::new(Float64Array::from(vec![7.0, 0.1, f64::NAN])), ColumnType::Number, ["7", "0.1", ""]),
        (
            Arc::new(Float32Array::from(vec![0.1, 1e20, f32::INFINITY])),
            ColumnType::Number,
            ["0.1", "1e20", "inf"],
        ),
        (
            Arc::new(UInt64Array::from(vec![Some(u64::MAX), None, Some(0)])),
            ColumnType::Number,
            ["18446744073709551615", "", "0"],
        ),
        (Arc::new(prices), ColumnType::Number, ["12.50", "-0.05", ""]),
        (
            Arc::new(DurationMillisecondArray::from(vec![1500, 0, -2000])),
            ColumnType::Number,
            ["1.5", "0", "-2"],
        ),
        (
            Arc::new(BooleanArray::from(vec![Some(true), None, Some(false)])),
            ColumnType::Text,
            ["true", "", "false"],
        ),
        (
            Arc::new(Date32Array::from(vec![0, 19_792, i32::MAX])),
            ColumnType::Text,
            ["1970-01-01", "2024-03-10", ""],
        ),
        (
            Arc::new(noon.with_timezone("Europe/Berlin")),
            ColumnType::Text,
            ["2024-03-10 13:00:00 +01:00", "2024-07-10 14:00:00 +02:00", ""],
        ),
        (
            Arc::new(BinaryArray::from_vec(vec![b"id", b"\xff\x00", b""])),
            ColumnType::Text,
            ["id", "ff00", ""],
        ),
        (
            Arc::new(DictionaryArray::<Int8Type>::from_iter([Some(" a "), None, Some("b")])),
            ColumnType::Text,
            ["a", "", "b"],
        ),
        (
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists)),
            ColumnType::List,
            ["1|2", "", "3"],
        ),
    ];
    for (array, column_type, cells) in cases {
        assert_eq!(read(array), (column_type, cells.map(str::to_owned).to_vec()));
    }
}

#[test]
fn a_nested_type_is_named_as_unsupported() {
    let inner: ArrayRef = Arc::new(StringArray::from(vec!["a"]));
    let (column_type, _) = read(Arc::new(StructArray::try_from(vec![("name", inner)]).unwrap()));
    assert!(
        matches!(&column_type, ColumnType::Unsupported(name) if name.contains("Struct")),
        "{column_type:?}"
    );
}
