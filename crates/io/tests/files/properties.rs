use halfstep_io::{Matrix, MatrixFile, MatrixOutput, Order, read_matrix};
use proptest::collection::vec;
use proptest::num::f64::{NEGATIVE, NORMAL, POSITIVE, SUBNORMAL, ZERO};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::{gzip, npy, read, rows_of};

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn matrices() -> impl Strategy<Value = Matrix<'static>> {
    (1..6usize, 1..6usize, select(&[Order::RowMajor, Order::ColumnMajor][..])).prop_flat_map(
        |(rows, columns, order)| {
            let value = prop_oneof![
                POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO,
                -1e3..1e3,
                (0..3).prop_map(f64::from)
            ];
            vec(value, rows * columns)
                .prop_map(move |values| Matrix::new(values, rows, columns, order).unwrap())
        },
    )
}

fn bits(matrix: &Matrix) -> Vec<Vec<u64>> {
    rows_of(matrix).into_iter().map(|row| row.into_iter().map(f64::to_bits).collect()).collect()
}

/// The bytes of `text` under any line end, encoding and compression.
fn saved(text: String) -> impl Strategy<Value = Vec<u8>> {
    (select(&["\n", "\r\n", "\r", "\n\n"][..]), select(&["", "\u{feff}"][..]), 0..3, any::<bool>()).prop_map(
        move |(end, mark, encoding, compressed)| {
            let text = format!("{mark}{}", text.replace('\n', end));
            let bytes = match encoding {
                0 => text.into_bytes(),
                1 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                _ => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            };
            if compressed { gzip(&bytes) } else { bytes }
        },
    )
}

fn as_table(matrix: Matrix<'static>) -> impl Strategy<Value = String> {
    let separators = select(&[",", ", ", ";", "\t", " ", "   "][..]);
    let titles = select(&["", "# note\n", "Stiffness of the beam in the third run\n"][..]);
    (separators, titles, select(&["e", "E", "D"][..]), any::<[bool; 4]>()).prop_map(
        move |(separator, title, exponent, [quoted, decimal_comma, trailing, header])| {
            let decimal_comma = decimal_comma && (quoted || matrix.columns() > 1 && !separator.contains(','));
            let cell = |value: &f64| {
                let text = format!("{value:.16e}")
                    .replace('e', exponent)
                    .replace('.', if decimal_comma { "," } else { "." });
                if quoted { format!("\"{text}\"") } else { text }
            };
            let line =
                |cells: Vec<String>| cells.join(separator) + if trailing { separator } else { "" } + "\n";
            let mut text = title.to_owned();
            if header {
                text += &line((0..matrix.columns()).map(|column| format!("x{column}")).collect());
            }
            text.extend(rows_of(&matrix).iter().map(|row| line(row.iter().map(cell).collect())));
            text
        },
    )
}

fn as_coordinates(matrix: Matrix<'static>) -> impl Strategy<Value = String> {
    let mut entries = Vec::new();
    for (row, values) in (1..).zip(rows_of(&matrix)) {
        entries.extend((1..).zip(values).map(|(column, value)| format!("{row} {column}\t{value:e}\n")));
    }
    let sizes = format!("{} {} {}", matrix.rows(), matrix.columns(), entries.len());
    let opening = format!("%%MatrixMarket matrix coordinate real general\n{sizes}\n");
    Just(entries).prop_shuffle().prop_map(move |entries| opening.clone() + &entries.concat())
}

fn spellings() -> impl Strategy<Value = (Matrix<'static>, Vec<u8>)> {
    matrices().prop_flat_map(|matrix| {
        (
            Just(matrix.clone()),
            prop_oneof![3 => as_table(matrix.clone()), 1 => as_coordinates(matrix)].prop_flat_map(saved),
        )
    })
}

fn valid_files() -> Vec<Vec<u8>> {
    vec![
        b"Title\n,u,v\n0,1.5,\"2\"\n1,3,5e0 # note\n".to_vec(),
        b"sep=;\n0;1\n1,5;2\n3;5\n".to_vec(),
        b"%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n1 1 1\n3 1 2\n1 3 2\n".to_vec(),
        b"%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n3\n".to_vec(),
        npy("'>f4'", "True", "(2, 2)", &[1; 16]),
        gzip(b"1 2\n3 4\n"),
    ]
}

fn assert_sound_or_refused(content: &[u8]) {
    match read("a", content) {
        Ok(MatrixFile { matrix, .. }) => {
            assert!(!matrix.values().is_empty());
            assert!(matrix.values().iter().all(|value| value.is_finite()));
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn every_format_keeps_every_bit(
        matrix in matrices(),
        extension in select(&["npy", "mtx", "csv", "TSV", "txt"][..]),
        compression in select(&["", ".gz"][..]),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(format!("x.{extension}{compression}"));
        MatrixOutput::check(&path)?.write(&matrix)?;
        let back = read_matrix(&path)?;
        prop_assert_eq!(bits(&back.matrix), bits(&matrix));
        prop_assert!(back.notes.is_empty(), "{:?}", back.notes);
    }
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn every_spelling_gives_the_same_matrix((matrix, content) in spellings()) {
        prop_assert_eq!(rows_of(&read("a", content)?.matrix), rows_of(&matrix));
    }

    #[test]
    fn a_stray_key_never_costs_a_row(
        rows in vec(vec(1..9999, 3), 3),
        separator in select(&[",", ";", "\t", " "][..]),
        key in "[a-zA-Z!?$*/+\"'()=-]",
        at: Index,
    ) {
        let line = |row: &Vec<i32>| row.iter().map(|value| format!("{value}.5")).collect::<Vec<_>>().join(separator);
        let mut lines: Vec<String> = rows.iter().map(line).collect();
        let at = at.index(lines[0].len());
        lines[0].insert_str(at, &key);
        if let Ok(MatrixFile { matrix, .. }) = read("a", lines.join("\n")) {
            prop_assert_eq!((matrix.rows(), matrix.columns()), (3, 3), "{}", lines[0]);
        }
    }

    #[test]
    fn arbitrary_bytes_never_panic(content in vec(any::<u8>(), 0..100)) {
        assert_sound_or_refused(&content);
    }

    #[test]
    fn arbitrary_tables_never_panic(content in "([0-2,;\t \n.\"#()ejx\u{2212}\u{a0}+-]|sep=|\n0,1\n){0,30}") {
        assert_sound_or_refused(content.as_bytes());
    }

    #[test]
    fn mutated_files_never_panic(
        mut content in select(valid_files()),
        edits in vec((any::<Index>(), 0..3usize, vec(prop_oneof![any::<u8>(), select(&b"09 ,\n-"[..])], 0..3)), 1..4),
    ) {
        for (at, removed, inserted) in edits {
            let at = at.index(content.len());
            content.splice(at..content.len().min(at + removed), inserted);
        }
        assert_sound_or_refused(&content);
    }
}
