//! The rows of data sets: none is lost or merged.

use halfstep_io::records::{Guide, Rows};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::{Header, read_records};

fn cells(rows: &Rows) -> Vec<Vec<&str>> {
    (0..rows.len()).map(|row| rows.row(row).collect()).collect()
}

/// `note` is part of some note, or empty if there must be none.
#[track_caller]
fn assert_rows<const N: usize>(content: &str, guide: &dyn Guide, expected: &[[&str; N]], note: &str) {
    let (rows, notes) = read_records(content, guide).unwrap();
    assert_eq!(cells(&rows), expected, "{content}");
    assert!(notes.contains(note) && notes.is_empty() == note.is_empty(), "{content}: {notes}");
}

/// As a model with these `names` reads a file to score.
struct Scoring(&'static [&'static str]);

impl Guide for Scoring {
    fn is_header(&self, cells: &[&str]) -> Option<bool> {
        Some(cells == self.0)
    }

    fn is_lone_cell(&self, line: &str) -> bool {
        [line] == self.0
    }

    fn keeps_empty_rows(&self) -> bool {
        true
    }
}

#[test]
fn stray_quotes_cost_no_row() {
    let expected =
        [["1", "\"cheap", "5"], ["0", "a", "6"], ["1", "27\"", "7"], ["0", "\"a", "b\""], ["1", "\"", "8"]];
    let lines: Vec<_> = expected.iter().map(|row| row.join("\t") + "\n").collect();
    assert_rows(
        &format!("y\tquery\tn\n{}", lines.concat()),
        &Header(Some(true)),
        &expected,
        "lines 2, 5, 6: a stray quote",
    );
    assert_rows(
        "y,a,b\n1,\"cheap,5\n0,27\",\"6,5\"\n",
        &Header(Some(true)),
        &[["1", "\"cheap", "5"], ["0", "27\"", "6,5"]],
        "line 2",
    );
}

#[test]
fn a_quoted_cell_still_spans_lines() {
    let guide = &Header(Some(true));
    assert_rows("y\ta\n1\t\"one\ntwo\"\n0\tb\n", guide, &[["1", "one\ntwo"], ["0", "b"]], "");
    assert_rows(
        "y,a\n1,\"Hello\nBob, bye\"\n0,b\n",
        guide,
        &[["1", "Hello\nBob, bye"], ["0", "b"]],
        "line 2: a quoted cell",
    );
    assert_rows("y,a\n1,\"27\\\" or\nmore\"\n0,b\n", guide, &[["1", "27\" or\nmore"], ["0", "b"]], "");
}

#[test]
fn backslashes_escape_only_where_doubled_quotes_do_not_fit() {
    let content =
        "y,a,b\n1,\"27\\\" screen, black\",\"C:\\\\\"\n0,\"C:\\\",\"a \"\"b\"\"\"\n1,\"27\\\"\",\"x\"\n";
    let expected = [["1", "27\" screen, black", "C:\\"], ["0", "C:\\", "a \"b\""], ["1", "27\"", "x"]];
    assert_rows(content, &Header(Some(true)), &expected, "");
}

#[test]
fn headers_may_be_several_and_repeated() {
    let expected = [["1", "a", "5"], ["0", "b", "6"], ["1", "a", "7"]];
    let guide = &Header(None);
    assert_rows(
        "Y,X1,X2\nclick,site,price\n1,a,5\n0,b,6\n1,a,7\n",
        guide,
        &expected,
        "lines 1 to 2 are taken as a header",
    );
    assert_rows("y,site,price\n,,EUR\n1,a,5\n0,b,6\n1,a,7\n", guide, &expected, "lines 1 to 2");
    assert_rows(
        "y,site,price\n1,a,5\n\"y\",\"site\",\"price\"\n0,b,6\n1,a,7\n",
        guide,
        &expected,
        "line 3: a repeated",
    );
    assert_rows(
        "Day one\ny,site,price\n1,a,5\n0,b,6\nDay one\ny,site,price\n1,a,7\n",
        guide,
        &expected,
        "lines 5, 6: a repeated",
    );
    assert_rows("y|site|price\n--+---+---\n1|a|5\n0|b|6\n1|a|7\n", guide, &expected, "lines 1 to 2");
    assert_rows(
        "y,site,price\n1,a,five\n0,b,6\n1,a,7\n",
        guide,
        &[["1", "a", "five"], expected[1], expected[2]],
        "",
    );
    let reordered = read_records("y,site,price\n1,a,5\n0,b,6\nsite,y,price\na,1,7\n", &Header(Some(true)));
    assert!(reordered.unwrap_err().to_string().contains("line 4: this line is the header in another order"));
}

#[test]
fn empty_rows_are_kept_for_scoring() {
    let two = &Scoring(&["a", "b"]);
    assert_rows(
        "a,b\n,\n\nx,1\n,,\n",
        two,
        &[["", ""], ["x", "1"], ["", ""]],
        "lines 2, 5: a row with nothing",
    );
    assert_rows("a\tb\nx\t1\n\t\n", two, &[["x", "1"], ["", ""]], "line 3");
    assert_rows("New York,\nx,1\n", two, &[["New York", ""], ["x", "1"]], "");
    assert_rows(
        "a,b\nx,1\n,\n",
        &Header(Some(true)),
        &[["x", "1"]],
        "line 3: a row with nothing but separators",
    );

    let one = &Scoring(&["city"]);
    assert_rows(
        "\ncity\n\nNew York\n\n\nSan Jose\n",
        one,
        &[[""], ["New York"], [""], [""], ["San Jose"]],
        "lines 3, 5, 6",
    );
    assert_rows(
        "\na\n\"\"\nb\n\n",
        one,
        &[[""], ["a"], [""], ["b"]],
        "line 5: a blank line at the end is no row",
    );
    assert_rows("city\r\r\na\r\r\nb\r\r\nc\r\r\n", one, &[["a"], ["b"], ["c"]], "every second line");
    assert_rows("Export\ncity\na\n", one, &[["a"]], "title");
}

#[test]
fn clock_times_are_no_features_and_comments_are_no_rows() {
    let guide = &Header(Some(false));
    assert_rows(
        "1\t15:30\t14:10\n0\t16:30\t12:45\n",
        guide,
        &[["1", "15:30", "14:10"], ["0", "16:30", "12:45"]],
        "",
    );
    assert_rows("1 15:30\n0 9:05\n", guide, &[["1", "15:30"], ["0", "9:05"]], "");
    assert_rows(
        "% libsvm\n1 15:30#a\n# b\n0 9:15 #NA\n",
        guide,
        &[["1", "", "15", "30"], ["0", "", "9", "15"]],
        "",
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_tsv_that_never_quotes_keeps_its_rows(texts in vec(["[a\" ,\\\\]{0,4}", "[a\"]{0,3}"], 3..12)) {
        let lines: String = texts.iter().enumerate().map(|(row, [a, b])| format!("{row}\t{a}\t{b}\t7\n")).collect();
        let (rows, _) = read_records(&format!("y\ta\tb\tn\n{lines}"), &Header(Some(true)))?;
        let numbers: Vec<usize> = (0..rows.len()).map(|row| rows.cell(row, 0).parse().unwrap()).collect();
        prop_assert_eq!(numbers, Vec::from_iter(0..texts.len()), "{}", lines);
    }

    #[test]
    fn quoted_cells_come_back_as_they_were(
        texts in vec("a([a\",; ]|a\na){0,5}b", 3..12),
        separator in select(&[",", ";", "\t"][..]),
        escape in select(&["\"\"", "\\\""][..]),
    ) {
        // With a backslash before it, such a quote could end its cell, and then its line could be a row.
        prop_assume!(!texts.iter().any(|text| text.contains('\n') && text.contains(&format!("\"{separator}"))));
        let line = |(row, text): (usize, &String)| format!("{row}{separator}\"{}\"{separator}7\n", text.replace('"', escape));
        let lines: String = texts.iter().enumerate().map(line).collect();
        let (rows, _) = read_records(&format!("y{separator}a{separator}n\n{lines}"), &Header(Some(true)))?;
        prop_assert_eq!(cells(&rows).iter().map(|row| row[1]).collect::<Vec<_>>(), texts.iter().collect::<Vec<_>>(), "{}", lines);
    }
}
