//! Chooses one of the arrays in a file, in a single pass over them.

use crate::draft::Draft;
use crate::error::{Fault, ReadErrorKind, Token};
use crate::limits::ARRAYS;

/// The most names that a message lists.
const MOST_LISTED: usize = 20;

/// Takes the array with the wanted name. Without a name it takes the only matrix, beside which single numbers do
/// not count.
pub(crate) struct Choice<'a> {
    wanted: Option<&'a str>,
    /// The first arrays of numbers, each with its shape.
    listed: Vec<String>,
    /// All variables, of any type.
    variables: usize,
    /// Arrays of several numbers.
    matrices: usize,
    single_numbers: usize,
    /// A fault waits for the end, since the array may then turn out not to be the only one.
    taken: Option<(Token, Result<Draft, Fault>)>,
}

impl<'a> Choice<'a> {
    pub fn new(wanted: Option<&'a str>) -> Self {
        Self { wanted, listed: Vec::new(), variables: 0, matrices: 0, single_numbers: 0, taken: None }
    }

    /// Meets an array of numbers, and calls `read` if it may be the one.
    pub fn offer(
        &mut self,
        name: &str,
        shape: &[u128],
        read: impl FnOnce() -> Result<Draft, Fault>,
    ) -> Result<(), Fault> {
        if shape.contains(&0) {
            return self.pass_over(name, "an empty array");
        }
        self.count_variable()?;
        let is_matrix = shape.iter().any(|&len| len > 1);
        let is_taken = match self.wanted {
            Some(wanted) => wanted == name,
            None => self.matrices == 0 && (is_matrix || self.single_numbers == 0),
        };
        self.matrices += usize::from(is_matrix);
        self.single_numbers += usize::from(!is_matrix);
        if self.listed.len() < MOST_LISTED {
            let lens: Vec<_> = shape.iter().map(u128::to_string).collect();
            let size = if is_matrix { lens.join("×") } else { "one number".to_owned() };
            self.listed.push(format!("{} ({size})", Token::new(name)));
        }
        if is_taken {
            self.taken = None;
            match read() {
                Err(fault) if fault.ends_reading() => return Err(fault),
                result => self.taken = Some((Token::new(name), result)),
            }
        }
        Ok(())
    }

    /// Meets a variable that is no array of numbers, but `what`.
    pub fn pass_over(&mut self, name: &str, what: &str) -> Result<(), Fault> {
        self.count_variable()?;
        if self.wanted == Some(name) {
            let kind = ReadErrorKind::NotAMatrix(Token::new(name), what.to_owned());
            self.taken = Some((Token::new(name), Err(kind.into())));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Draft, Fault> {
        let arrays = self.matrices + self.single_numbers;
        let mut list = self.listed.join(", ");
        if arrays > self.listed.len() {
            list += &format!(" and {} more", arrays - self.listed.len());
        }
        let Some((name, result)) = self.taken else {
            return Err(match self.wanted {
                Some(wanted) if arrays > 0 => ReadErrorKind::NoSuchArray(Token::new(wanted), list).into(),
                _ => ReadErrorKind::NoArray.into(),
            });
        };
        if self.wanted.is_some() || self.variables == 1 {
            return result;
        }
        if self.matrices != 1 && arrays > 1 {
            return Err(ReadErrorKind::SeveralArrays(list).into());
        }
        let mut draft = result?;
        draft.notes.push(format!("{name} is taken, as the only matrix in the file"));
        Ok(draft)
    }

    fn count_variable(&mut self) -> Result<(), ReadErrorKind> {
        self.variables += 1;
        ReadErrorKind::within(self.variables, ARRAYS, "variables")
    }
}
