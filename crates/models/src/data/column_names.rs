//! What the name of a column says about its integers.

const ID_WORDS: [&str; 7] = ["id", "uid", "userid", "itemid", "zip", "code", "hash"];
const AMOUNT_WORDS: [&str; 44] = [
    "age",
    "price",
    "amount",
    "cost",
    "fare",
    "fee",
    "income",
    "salary",
    "revenue",
    "balance",
    "total",
    "sum",
    "count",
    "cnt",
    "num",
    "quantity",
    "qty",
    "visits",
    "views",
    "duration",
    "tenure",
    "seconds",
    "minutes",
    "hours",
    "days",
    "weeks",
    "months",
    "years",
    "year",
    "time",
    "timestamp",
    "ts",
    "date",
    "length",
    "size",
    "weight",
    "height",
    "distance",
    "score",
    "rating",
    "rate",
    "percent",
    "charges",
    "limit",
];

pub(super) fn is_named_as_id(name: &str) -> bool {
    let last_word =
        name.rsplit(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty()).unwrap_or_default();
    ID_WORDS.contains(&last_word.to_lowercase().as_str())
        || name.ends_with("Id")
        || name.strip_suffix("ID").is_some_and(|rest| rest.ends_with(char::is_lowercase))
}

/// Whether a word of `name` is one such as `age` or `price`. Words end at other characters, and before a capital.
pub(super) fn is_named_as_amount(name: &str) -> bool {
    let mut spaced = String::new();
    for character in name.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    spaced.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| AMOUNT_WORDS.contains(&word))
}
