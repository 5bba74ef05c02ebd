//! The two classes, however a file spells them.

use std::cmp::Reverse;

use halfstep_io::Token;
use halfstep_io::records::{is_missing, parse_number};

use serde::{Deserialize, Serialize};

use super::Version;

/// Words for the negative class and for the positive one. They count only in pairs, since `f` may also be female.
const USUAL_PAIRS: [[&str; 2]; 22] = [
    ["n", "y"],
    ["f", "t"],
    ["n", "p"],
    ["n", "j"],
    ["n", "s"],
    ["-", "+"],
    ["neg", "pos"],
    ["negative", "positive"],
    ["off", "on"],
    ["absent", "present"],
    ["fail", "pass"],
    ["failure", "success"],
    ["nein", "ja"],
    ["nee", "ja"],
    ["non", "oui"],
    ["no", "si"],
    ["no", "sí"],
    ["não", "sim"],
    ["falsch", "wahr"],
    ["faux", "vrai"],
    ["falso", "verdadero"],
    ["falso", "verdadeiro"],
];
const NEGATIONS: [&str; 4] = ["not", "non", "no", "un"];

/// The negative class and the positive one.
#[derive(Clone, Debug)]
pub(crate) struct Classes(pub(crate) [String; 2]);

impl Classes {
    /// Whether a label is positive, or `None` if it is missing.
    pub(crate) fn of(&self, cell: &str) -> Result<Option<bool>, String> {
        if let Some(class) = self.0.iter().position(|class| class == cell) {
            return Ok(Some(class == 1));
        }
        let label = canonical(cell);
        if let Some(class) = self.0.iter().position(|class| *class == label) {
            return Ok(Some(class == 1));
        }
        // A spreadsheet may have turned "yes" into TRUE, or TRUE into 1.
        let [negative, positive] = &self.0;
        if let (Some(of_negative), Some(of_positive), Some(own)) =
            (truth(negative), truth(positive), truth(&label))
            && of_negative != of_positive
        {
            return Ok(Some(own == of_positive));
        }
        if is_missing(cell) {
            return Ok(None);
        }
        Err(format!(
            "the label {} is neither {} nor {}",
            Token::new(cell),
            Token::new(negative),
            Token::new(positive)
        ))
    }
}

/// The classes in the order in which they are met.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tally(Vec<Class>);

#[derive(Clone, Serialize, Deserialize)]
struct Class {
    name: String,
    first_spelling: String,
    rows: u64,
}

impl Tally {
    /// The number of the label's class.
    pub(super) fn count(&mut self, cell: &str) -> Result<usize, String> {
        let class = match self.0.iter().position(|class| class.first_spelling == cell) {
            Some(class) => class,
            None => self.meet(cell)?,
        };
        self.0[class].rows += 1;
        Ok(class)
    }

    fn meet(&mut self, cell: &str) -> Result<usize, String> {
        let name = canonical(cell);
        if let Some(class) = self.0.iter().position(|class| class.name == name) {
            return Ok(class);
        }
        // "none" can be the name of a class, and so can "-" beside "+".
        let may_be_class = name == "none" || name == "-" && self.0.iter().all(|class| class.name == "+");
        match &self.0[..] {
            _ if is_missing(cell) && !may_be_class => Err("the label is missing".to_owned()),
            [only] if only.name == "-" && name != "+" => {
                Err("the label is missing in the rows above".to_owned())
            }
            [a, b] => Err(format!(
                "the label {} is a third class after {} and {}; for numbers, give --task regression",
                Token::new(cell),
                Token::new(&a.first_spelling),
                Token::new(&b.first_spelling)
            )),
            _ => {
                self.0.push(Class { name, first_spelling: cell.to_owned(), rows: 0 });
                Ok(self.0.len() - 1)
            }
        }
    }

    /// That of all rows, unless they have more than two classes.
    pub(super) fn merged(tallies: Vec<Self>) -> Option<Self> {
        let mut all = Self::default();
        for class in tallies.into_iter().flat_map(|tally| tally.0) {
            let number = all.count(&class.first_spelling).ok()?;
            all.0[number].rows += class.rows - 1;
        }
        Some(all)
    }

    /// Fails unless each class that was met is another of these `classes`.
    pub(super) fn fit(&self, classes: &Classes) -> Result<(), String> {
        let known =
            self.0.iter().map(|class| classes.of(&class.first_spelling)).collect::<Result<Vec<_>, _>>()?;
        match known[..] {
            [a, b] if a == b => Err("both of its labels stand for the same class of the model".to_owned()),
            _ if known.contains(&None) => Err("a label is missing".to_owned()),
            _ => Ok(()),
        }
    }

    /// The number that the positive one of `classes` has, or would have if it were met.
    pub(super) fn number_of_positive(&self, classes: &Classes) -> usize {
        usize::from(self.0.first().is_none_or(|first| classes.of(&first.name) != Ok(Some(true))))
    }

    /// The classes. The positive one is the `given` one, or a word such as yes, or else the rarer.
    pub(super) fn conclude(&self, given: Option<&str>, version: Version) -> Result<Classes, String> {
        let [a, b] = &self.0[..] else {
            return Err(match &self.0[..] {
                [Class { rows: 1, .. }] => {
                    "it has only one row, and training needs rows of two classes".to_owned()
                }
                [Class { first_spelling, rows, .. }] => format!(
                    "all {rows} rows have the label {}, and training needs two classes",
                    Token::new(first_spelling)
                ),
                _ => "it has no rows".to_owned(),
            });
        };
        let as_met = Classes([a.name.clone(), b.name.clone()]);
        let is_second_positive = match given {
            Some(word) => as_met.of(word).ok().flatten().ok_or_else(|| {
                let [a, b] = [a, b].map(|class| Token::new(&class.first_spelling));
                format!("--positive {} is neither of its labels, {a} and {b}", Token::new(word))
            })?,
            None if version != Version::One && are_no_and_yes(&a.name, &b.name) => true,
            None if version != Version::One && are_no_and_yes(&b.name, &a.name) => false,
            None => b.claim_to_be_positive() > a.claim_to_be_positive(),
        };
        Ok(if is_second_positive { as_met } else { Classes([b.name.clone(), a.name.clone()]) })
    }
}

impl Class {
    fn claim_to_be_positive(&self) -> impl Ord {
        let by_word = match self.name.as_str() {
            "1" | "yes" | "true" => 1,
            "0" | "-1" | "no" | "false" => -1,
            _ => 0,
        };
        (by_word, Reverse(self.rows), self.name.clone())
    }
}

/// Whether these are the negative and the positive class by their words alone.
fn are_no_and_yes(no: &str, yes: &str) -> bool {
    let is_separator = |c: char| matches!(c, ' ' | '_' | '-' | '.');
    let mut negated = NEGATIONS.iter().filter_map(|negation| no.strip_prefix(negation));
    let is_negation = negated.any(|rest| rest.trim_start_matches(is_separator) == yes);
    let is_threshold = no.starts_with(['<', '≤']) && yes.starts_with(['>', '≥']);
    // Such as tested_negative and tested_positive.
    let is_usual = |[own_no, own_yes]: &[&str; 2]| {
        let stem = no.strip_suffix(own_no).filter(|&stem| Some(stem) == yes.strip_suffix(own_yes));
        stem.is_some_and(|stem| stem.is_empty() || own_no.len() > 1 && stem.ends_with(is_separator))
    };
    is_negation
        || is_threshold
        || USUAL_PAIRS.iter().any(is_usual)
        || truth(no) == Some(false) && truth(yes) == Some(true)
}

fn canonical(cell: &str) -> String {
    let word = cell.strip_suffix('.').unwrap_or(cell);
    parse_number(word, true)
        .filter(|number| number.is_finite())
        .map_or_else(|| word.to_lowercase(), |number| (number + 0.0).to_string())
}

fn truth(label: &str) -> Option<bool> {
    match label {
        "1" | "yes" | "true" | "y" | "t" | "wahr" | "vrai" | "verdadero" => Some(true),
        "0" | "-1" | "no" | "false" | "n" | "f" | "falsch" | "faux" | "falso" => Some(false),
        _ => None,
    }
}
