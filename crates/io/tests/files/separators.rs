//! Where the readers of matrices and of data sets cut a line alike, and where they differ on purpose.

use crate::support::{Header, assert_reads, assert_refused, read_records};

/// The cells of `content` as a data set without a header.
fn cells_of_records(content: &str) -> Vec<Vec<String>> {
    let (rows, _) = read_records(content, &Header(Some(false))).unwrap();
    (0..rows.len()).map(|row| rows.row(row).map(str::to_owned).collect()).collect()
}

#[test]
fn both_readers_obey_every_declared_separator() {
    for separator in [',', ';', '\t', ' ', '|', ':'] {
        let content = format!("sep={separator}\n5 {separator} \"6\"\n\"7\"{separator}8\n");
        assert_reads(&content, &[[5.0, 6.0], [7.0, 8.0]], "");
        assert_eq!(cells_of_records(&content), [["5", "6"], ["7", "8"]], "{separator:?}");
    }
}

#[test]
fn an_empty_last_cell_is_a_missing_value_only_in_a_data_set() {
    let content = "5;6;\n7;8;\n";
    assert_reads(content, &[[5.0, 6.0], [7.0, 8.0]], "");
    assert_eq!(cells_of_records(content), [["5", "6", ""], ["7", "8", ""]]);
}

#[test]
fn a_quoted_cell_spans_lines_only_in_a_data_set() {
    let content = "5;6\n7;\"8\n9\"\n";
    assert_refused(content, "line 2");
    assert_eq!(cells_of_records(content), [["5", "6"], ["7", "8\n9"]]);
}
