//! The two classes, however a file spells them.

use halfstep_io::Token;
use halfstep_io::records::{is_missing, parse_number};

/// The negative class and the positive one.
#[derive(Clone, Debug)]
pub(crate) struct Classes(pub(crate) [String; 2]);

impl Classes {
    /// Whether a label is positive, or `None` if it is missing.
    pub(crate) fn of(&self, cell: &str) -> Result<Option<bool>, String> {
        if let Some(class) = self.0.iter().position(|class| class == cell) {
            return Ok(Some(class == 1));
        }
        let (label, [negative, positive]) = (canonical(cell), &self.0);
        let has_usual_words = truth(negative) == Some(false) && truth(positive) == Some(true);
        match self
            .0
            .iter()
            .position(|class| *class == label)
            .map(|class| class == 1)
            .or(truth(&label).filter(|_| has_usual_words))
        {
            None if !is_missing(cell) => Err(format!(
                "the label {} is neither {} nor {}",
                Token::new(cell),
                Token::new(negative),
                Token::new(positive)
            )),
            class => Ok(class),
        }
    }
}

/// The classes in the order in which they are met, with the first spelling of each and its rows.
#[derive(Default)]
pub(super) struct Tally(Vec<(String, String, u64)>);

impl Tally {
    /// The number of the label's class.
    pub(super) fn count(&mut self, cell: &str) -> Result<usize, String> {
        let class = match self.0.iter().position(|class| class.1 == cell) {
            Some(class) => class,
            None => self.meet(cell)?,
        };
        self.0[class].2 += 1;
        Ok(class)
    }

    fn meet(&mut self, cell: &str) -> Result<usize, String> {
        let label = canonical(cell);
        match (self.0.iter().position(|class| class.0 == label), &self.0[..]) {
            (Some(class), _) => Ok(class),
            // "none" can be the name of a class.
            _ if is_missing(cell) && label != "none" => Err("the label is missing".to_owned()),
            (_, [a, b]) => Err(format!(
                "the label {} is a third class after {} and {}",
                Token::new(cell),
                Token::new(&a.1),
                Token::new(&b.1)
            )),
            _ => {
                self.0.push((label, cell.to_owned(), 0));
                Ok(self.0.len() - 1)
            }
        }
    }

    /// The number of the positive one of `classes`, if they are those that were met.
    pub(super) fn positive_of(&self, classes: &Classes) -> Option<usize> {
        let number = |name: &String| self.0.iter().position(|class| class.0 == *name);
        number(&classes.0[0]).and(number(&classes.0[1]))
    }

    /// The classes, and the number of the positive one: a word such as yes, or else the rarer.
    pub(super) fn conclude(&self) -> Result<(Classes, usize), String> {
        match &self.0[..] {
            [a, b] => {
                let merit = |class: &(String, String, u64)| {
                    (
                        truth(&class.0).map_or(0, |is_true| if is_true { 1 } else { -1 }),
                        std::cmp::Reverse(class.2),
                        class.0.clone(),
                    )
                };
                let (negative, positive, number) = if merit(a) > merit(b) { (b, a, 0) } else { (a, b, 1) };
                Ok((Classes([negative.0.clone(), positive.0.clone()]), number))
            }
            [(.., 1)] => Err("it has only one row, and training needs rows of two classes".to_owned()),
            [(_, only, rows)] => Err(format!(
                "all {rows} rows have the label {}, and training needs two classes",
                Token::new(only)
            )),
            _ => Err("it has no rows".to_owned()),
        }
    }
}

fn canonical(cell: &str) -> String {
    let word = cell.strip_suffix('.').unwrap_or(cell);
    parse_number(word, true)
        .filter(|number| number.is_finite())
        .map_or_else(|| word.to_lowercase(), |number| (number + 0.0).to_string())
}

fn truth(label: &str) -> Option<bool> {
    match label {
        "1" | "yes" | "true" => Some(true),
        "0" | "-1" | "no" | "false" => Some(false),
        _ => None,
    }
}
