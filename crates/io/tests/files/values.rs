//! The amounts and times in a column of a data set.

use halfstep_io::records::{Amounts, DateOrder, MarkHints, Meaning, Rows, Time, Times};

use crate::support::{Header, read_records};

fn column(cells: &[&str]) -> Rows {
    read_records(&format!("sep=\t\n{}\n", cells.join("\tx\n") + "\tx"), &Header(Some(false))).unwrap().0
}

/// The amounts, and the note on them.
fn amounts(cells: &[&str], hints: MarkHints) -> (Vec<Option<f64>>, Option<String>) {
    let rows = column(cells);
    let mut reader = Amounts::new(hints);
    let values = rows.at(0, 0).column().map(|cell| reader.read(cell).map(|amount| amount.value)).collect();
    (values, reader.note())
}

fn times(cells: &[&str], reader: &mut Times) -> Vec<Option<Time>> {
    column(cells).at(0, 0).column().map(|cell| reader.read(cell)).collect()
}

#[test]
fn units_and_signs_are_read() {
    for cell in [
        "-$1,234.50",
        "$-1234.5",
        "($1,234.50)",
        "$ (1,234.50)",
        "(1,234.50)",
        "-1.234,50 €",
        "EUR -1 234,5",
        "-R$ 1.234,50",
        "-123450%",
    ] {
        assert_eq!(amounts(&[cell], MarkHints::default()), (vec![Some(-1234.5)], None), "{cell}");
    }
    let odd = amounts(&["$1,234", "$ -", "-inf", "12 %"], MarkHints::default());
    assert_eq!(odd, (vec![Some(1234.0), Some(0.0), Some(f64::NEG_INFINITY), Some(0.12)], None));
    for cell in ["$", "%", "(3)", "(1,2)", "12d4", "$10-$20", "--5.5", "kr", "$inf", "10.200.300.40", "5 kg"]
    {
        assert_eq!(amounts(&[cell], MarkHints::default()).0, [None], "{cell}");
    }
}

#[test]
fn a_column_settles_its_doubtful_marks_or_notes_them() {
    let tabs = MarkHints::default();
    let semicolons = MarkHints { has_semicolons: true, ..tabs };
    let decimal_commas = [Some(Meaning::Thousands), Some(Meaning::Decimal)];
    for (cells, hints, first, is_noted) in [
        (["4,500", "1,234.5"], tabs, 4500.0, false),
        (["4,500", "0.5"], semicolons, 4500.0, false),
        (["4,500", "250"], tabs, 4500.0, false),
        (["4,500", "0,5"], tabs, 4.5, false),
        (["4.500", "1.000.000"], tabs, 4500.0, false),
        (["4.500", "250"], semicolons, 4500.0, false),
        (["4.500", "2.125"], tabs, 4.5, false),
        (["4,500", "2,125"], MarkHints { given: decimal_commas, ..tabs }, 4.5, false),
        (["4,500", "2,125"], MarkHints { earlier: decimal_commas, ..semicolons }, 4.5, false),
        (["4,500", "2,125"], tabs, 4500.0, true),
        (["4,500", "2,125"], semicolons, 4.5, true),
        (["4.500", "2.125"], semicolons, 4.5, true),
        (["4.500", "250"], tabs, 4500.0, true),
    ] {
        let (values, note) = amounts(&cells, hints);
        assert_eq!((values[0], note.is_some()), (Some(first), is_noted), "{cells:?}, {hints:?}");
    }
}

#[test]
fn a_time_is_the_same_in_every_spelling() {
    let afternoon = Time { seconds: 1_710_516_600.0, weekday: Some(4), hour: Some(15) };
    for cell in [
        "2024-03-15T15:30:00Z",
        "2024-03-15 15:30",
        "2024/03/15 15:30:00.000 UTC",
        "2024-03-15 15:30:00+00",
        "3/15/2024 3:30 PM",
        "3/15/24, 3:30:00 pm",
        "15.03.2024 15:30",
        "15-Mar-24 15:30",
        "15/Mar/2024:15:30:00 +0000",
        "March 15, 2024 15:30",
        "Fri, 15 Mar 2024 15:30:00 GMT",
    ] {
        assert_eq!(times(&[cell], &mut Times::new(None, None)), [Some(afternoon)], "{cell}");
    }
    for number in [1_710_516_600.0, 1_710_516_600e3, 1_710_516_600e9] {
        assert_eq!(Time::of_number(number), Some(afternoon));
    }
    let others = times(
        &["2024-03-15T16:30:00+01:00", "12:05 AM", "125:30:00", "Mar-2024"],
        &mut Times::new(None, None),
    );
    assert_eq!(others[0], Some(Time { hour: Some(16), ..afternoon }));
    assert_eq!(others[1], Some(Time { seconds: 300.0, weekday: None, hour: Some(0) }));
    assert_eq!(others[2], Some(Time { seconds: 451_800.0, weekday: None, hour: None }));
    assert_eq!(others[3], Time::of_number(20_240_301.0));
    for cell in ["1.2.10", "2024-13-01", "31/31/2024", "2:1", "10:75", "555-12-3456", "2024", "12:30 later"] {
        assert_eq!(times(&[cell], &mut Times::new(None, None)), [None], "{cell}");
    }
}

#[test]
fn the_order_of_a_date_is_shown_or_noted() {
    let february = Time::of_number(20_240_201.0);
    let january = Time::of_number(20_240_102.0);
    let day_first = Some(DateOrder::DayFirst);
    for (cells, mut reader, first, is_noted) in [
        (["01/02/2024", "13/02/2024"], Times::new(None, None), february, false),
        (["01/02/2024", "01/13/2024"], Times::new(None, day_first), january, false),
        (["01.02.2024", "02.02.2024"], Times::new(None, None), february, false),
        (["01/02/2024", "02/02/2024"], Times::new(day_first, None), february, false),
        (["01/02/2024", "02/02/2024"], Times::new(None, day_first), february, false),
        (["01/02/2024", "02/02/2024"], Times::new(None, None), january, true),
    ] {
        assert_eq!((times(&cells, &mut reader)[0], reader.note().is_some()), (first, is_noted), "{cells:?}");
    }
}
