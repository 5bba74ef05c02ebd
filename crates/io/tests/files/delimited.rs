use crate::support::{assert_reads, assert_refused, read};

const A: &[[f64; 2]] = &[[1.5, 2.0], [3.0, 5.0]];

#[test]
fn clean_spellings_leave_no_note() {
    for text in [
        "\u{feff}1.5,2\r\n3,5\r\n\r\n",
        "1,5;2\n3;5\n",
        "1,5\t2\n3\t5\n",
        "1,5 2\n3 5\n",
        "\"1,5\",\"2\"\n\"3\",\"5\"\n",
        "  1.5   2\n  3 5",
        "\t1.5\t2\n\t3\t5",
        "1.5\t2\n3 5",
        "1.5 , 2\n3,\t5",
        "1.5,2,\n,,,\n3,5,\"\"\n",
        "# u v\n0.15D+01 2 # first\n% second\n3 5d0\n",
        "sep=|\n1.5|2\n3|5\n",
    ] {
        assert_reads(text, A, "");
    }
    assert_reads("1,2\n3,4", &[[1.0, 2.0], [3.0, 4.0]], "");
    assert_reads("0,1\n1,0", &[[0.0, 1.0], [1.0, 0.0]], "");
    assert_reads("0\n1\n2", &[[0.0], [1.0], [2.0]], "");
    assert_reads("sep=;\n1,5\n2", &[[1.5], [2.0]], "");
}

#[test]
fn titles_and_headers_are_noted() {
    for above in [
        "u,v",
        "x1,x2",
        "X.1,X.2",
        "mm,-",
        "\"u, mm\",v",
        "Run 3",
        "3x3 matrix",
        "Matrix,",
        "2024-01-05",
        "1st row,2nd row",
    ] {
        assert_reads(format!("{above}\n1.5,2\n3,5\n"), A, "a: line 1 is taken as a");
    }
    assert_reads("Stiffness matrix\n\nu,v\n1.5, 2\n3, 5\n", A, "lines 1 to 3");
    assert_reads("Matrix of run 7\n-----\n1.5 2\n3 5\n", A, "lines 1 to 2");
    assert_reads(b"L\xe4nge;H\xf6he\n1,5;2\n3;5\n", A, "header");
}

#[test]
fn row_labels_are_dropped() {
    for text in [
        ",u,v\n0,1.5,2\n1,3,5\n",
        ",0,1\n0,1.5,2\n1,3,5\n",
        "\t0\t1\n0\t1.5\t2\n1\t3\t5\n",
        ",0,1\nu,1.5,2\nv,3,5\n",
        ",u,v\nu,1.5,2\nv,3,5\n",
        "\"\";\"V1\";\"V2\"\n\"1\";1,5;2\n\"2\";3;5\n",
        "\"V1\" \"V2\"\n\"1\" 1.5 2\n\"2\" 3 5\n",
        "   u  v\n0  1.5  2\n1  3  5\n",
        "u v\nfirst 1.5 2\nsecond 3 5\n",
        "node,a,b\na,1.5,2\nb,3,5\n",
        "city\tu\tv\nSmith, J.\t1,5\t2\nNew York\t3\t5\n",
        "part,u,v\nNode 1,1.5,2\n\"a;b\",3,5\n",
        "day;u;v\n2024-01-05;1,5;2\n2024-01-06;3;5\n",
        "id,u,v\n1,1.5,2\n2,3,5\n",
        "zone,10,20\n10,1.5,2\n20,3,5\n",
        "a,1.5,2\nb,3,5\n",
    ] {
        assert_reads(text, A, "row labels");
    }
}

#[test]
fn a_title_one_cell_short_costs_no_column() {
    assert_reads("Title\n1,2\n2,5\n", &[[1.0, 2.0], [2.0, 5.0]], "title");
    assert_reads("Loads\n1;5\n2;6\n3;7\n", &[[1.0, 5.0], [2.0, 6.0], [3.0, 7.0]], "counts the rows");
}

#[test]
fn the_numeric_header_of_pandas_is_never_silent() {
    assert_reads("0,1\n1.5,2.0\n3.0,5.0\n", A, "taken as a header");
    assert_reads("0\n1.5\n3.0\n", &[[0.0], [1.5], [3.0]], "header=False");
    assert_reads("0,1\n1.5,2.0\n", &[[0.0, 1.0], [1.5, 2.0]], "header=False");
}

#[test]
fn the_index_of_pandas_is_never_silent() {
    assert_reads("0,1.5\n1,3.0\n2,5.0\n", &[[0.0, 1.5], [1.0, 3.0], [2.0, 5.0]], "counts the rows");
}

#[test]
fn a_faulty_first_row_is_no_header() {
    for first in
        ["1.5,2x", "x,2", "l.5,O.2", "NaN,NaN", "NA,NA", "#N/A,2", "#DIV/0!,2", "1e999,inf", ",2", "?,?"]
    {
        assert_refused(format!("{first}\n3,5\n4,6\n"), "line 1: ");
        assert_refused(format!("u,v\n{first}\n3,5\n4,6\n"), "line 2: ");
    }
    for first in ["nan", "1.O5", "l.5", "1..5", "-", "#VALUE!", "about 1.5", "\"\""] {
        assert_refused(format!("{first}\n3\n4\n"), "line 1: ");
    }
    assert_refused("Stiffness matrix\nx 2 3\n4 5 6\n7 8 9\n", "line 2: \"x\"");
    assert_refused("x,2,3\n2,5,6\n3,6,9\n", "line 1: \"x\"");
    assert_reads("Run 3\n1.5\t2\n", &A[..1], "title");
    assert_reads("1.5\n\t3\n", &[[1.5], [3.0]], "");
    assert_refused(",1,2\n4,5,6\n7,8,9\n", "line 1: the cell in column 1 is empty");
}

#[test]
fn doubtful_commas_name_their_cause() {
    assert_refused("1,234\t2\n3\t5,678\n", "thousands separator");
    assert_refused("\"1,234\",2\n3,5\n", "thousands separator");
    assert_refused("1 234,5\t2\n3\t5\n", "thousands separators");
    assert_refused("1.234;2,5\n3;5\n", "different decimal marks");
    assert_refused("5,5\n13\n", "sep=;");
    assert_refused("1,2\n3\n", "line 2: the rows are ragged");
    assert_refused("1,05\n2,5\n", "sep=;");
    assert_reads("1,234;2\n3;5\n", &[[1.234, 2.0], [3.0, 5.0]], "not a thousands separator");
    assert_reads("1,234\t0,5\n", &[[1.234, 0.5]], "");
    assert_reads("1,5\n2,5\n3,5\n", &[[1.0, 5.0], [2.0, 5.0], [3.0, 5.0]], "decimal commas");
}

#[test]
fn thousands_separators_are_read_where_a_value_proves_them() {
    assert_reads("1,234.5;2\n3;5\n", &[[1234.5, 2.0], [3.0, 5.0]], "");
    assert_reads("4,500\t2\n3\t1,234.5\n", &[[4500.0, 2.0], [3.0, 1234.5]], "to have a thousands separator");
    assert_reads("4.500;2,5\n-1.000.000;5\n", &[[4500.0, 2.5], [-1e6, 5.0]], "to have a thousands separator");
    assert_reads("\"1,234.5\",2\n3,1.125\n", &[[1234.5, 2.0], [3.0, 1.125]], "");
    assert_reads("1\u{a0}234,5;2\n3;5\n", &[[1234.5, 2.0], [3.0, 5.0]], "");
    assert_reads("250\t4.500\n3\t5\n", &[[250.0, 4.5], [3.0, 5.0]], "not a thousands separator");
    assert_refused("1,234.5\t2\n3,5\t5\n", "different decimal marks");
    let many = format!("{}1,234,567\t1\n", "7\t2,001\n".repeat(500));
    let matrix = read("a", many).unwrap().matrix;
    assert!(matrix.values()[..1000].chunks(2).all(|row| row == [7.0, 2001.0]));
}

#[test]
fn a_header_may_have_two_rows_and_may_be_repeated() {
    assert_reads("u,v\nmm,kN\n1.5,2\n3,5\n", A, "lines 1 to 2 are taken as a header");
    assert_reads("u,v\n1.5,2\n\u{feff}u,v\n3,5\n", A, "line 3: a repeated title or header");
    assert_reads("Part\nn,u,v\na,1.5,2\nPart\nn,u,v\nb,3,5\n", A, "lines 4, 5: a repeated");
    assert_reads("n,u,v\n,$,%\na,1.5,2\nTotal,3,5\n", A, "line 4: a row of totals");
    assert_refused("u,v\n1.5,2\nv,u\n3,5\n", "line 3");
}

#[test]
fn a_right_hand_side_may_stand_below_a_title() {
    for above in
        ["Loads\n\"\"", "Loads,,\n,,", "Load case 1\n=====", "b =\n", "\"Loads, kN\"\nb", "Loads\n\"\"\nb"]
    {
        assert_reads(format!("{above}\n6\n8\n"), &[[6.0], [8.0]], "taken as a");
    }
}

#[test]
fn faults_name_their_line_and_token() {
    for (text, message) in [
        ("1.5,2\n3.5\n", "line 2: this row has 1 value(s), but the row on line 1 has 2"),
        ("1,2,3\n4,,6\n", "line 2: the cell in column 2 is empty"),
        ("1\t\t3\n4\t\t6\n", "line 1: the cell in column 2 is empty"),
        ("1,2\n\n3,-inf\n", "line 3: \"-inf\" is not a finite number"),
        ("1,2\n3,1D999\n", "line 2: \"1D999\" overflows"),
        ("1,2\n3,4 %\n", "line 2: "),
        ("1,2\n3,4\nTotal,6\n", "line 3: \"Total\" is not a number"),
        ("u,v\n", "line 1: expected rows of numbers, found \"u,v\""),
        ("u,v,w\n1,2,\n3,4,\n", "line 2: the cell in column 3 is empty"),
        ("\n# nothing\n,,\n", "no numbers"),
    ] {
        assert_refused(text, message);
    }
}

#[test]
fn complex_values_are_read_as_each_program_writes_them() {
    for text in [
        "3,1.5-2j\n1j,0\n",
        " (3.0e+00+0.0e+00j)  (1.5e+00-2.0e+00j)\n (0.0e+00+1.0e+00j)  (0+0j)\n",
        ",0,1\n0,(3+0j),(1.5-2j)\n1,1j,0j\n",
        "\"V1\";\"V2\"\n3+0i;1,5-2i\n0+i;0+0i\n",
        "3.0 + 0.0im\t1.5 - 2.0im\n0.0 + 1.0im\t0.0 + 0.0im\n",
        "   3.0 + 0.0i   1.5 - 2.0i\n   0.0 + 1.0i   0.0 + 0.0i\n",
        "A\n (3.0,0.0)  ( 1.5D0, -2.0)\n (0,1)  (0,0)\n",
    ] {
        let matrix = read("a", text).unwrap_or_else(|error| panic!("{text}: {error}")).matrix;
        assert!(matrix.is_complex() && matrix.rows() == 2, "{text}");
        assert_eq!(matrix.values(), [3.0, 0.0, 1.5, -2.0, 0.0, 1.0, 0.0, 0.0], "{text}");
    }
    assert_refused("1+2j,1+nanj\n", "not a finite number");
    assert_refused("7\n(1,5)\n", "line 2");
}

#[test]
fn tokens_are_shortened_and_escaped() {
    let message = read("a.csv", format!("1\n\x1b[2J{}\n", "é".repeat(9000))).unwrap_err().to_string();
    assert!(message.len() < 400 && message.contains("a.csv, line 2: \"\\u{1b}[2J"), "{message}");
}

#[test]
fn rows_beyond_the_sample_are_read_and_checked() {
    let text = "1.5,2,3\n".repeat(5000);
    let matrix = read("a.csv", &text).unwrap().matrix;
    assert_eq!((matrix.rows(), matrix.into_values().capacity()), (5000, 15000));
    assert_refused(text + "1,2\n", "line 5001");
}

#[test]
fn one_column_with_decimal_commas_is_not_taken_for_two() {
    for text in ["load\n1,5\n2,25\n3,5\n", "1,5\n2,333333333333\n", "1,5\n2,5e-7\n"] {
        assert_refused(text, "may be two values or one with a decimal comma");
    }
    assert_reads("sep=;\nload\n1,5\n2,25\n", &[[1.5], [2.25]], "header");
}
