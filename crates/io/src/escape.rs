//! Makes users' text safe to show on a terminal.

use std::fmt::{self, Display, Write};

/// Displays a value with its control characters spelled out, such as `\n` and `\u{1b}`. A name can then neither
/// command a terminal nor forge a line. Text that is already escaped stays as it is.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<T>(pub T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for character in self.0.to_string().chars() {
            if is_control(character) {
                write!(f, "{}", character.escape_default())?;
            } else {
                f.write_char(character)?;
            }
        }
        Ok(())
    }
}

/// Whether `character` acts on the display of other text. Beside the control codes, these are Unicode's
/// separators of lines and paragraphs, and its overrides of the direction of writing.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out_once_and_letters_are_kept() {
        let escaped = Escaped("größe\x1b[2J\n\u{9b}\u{202e}\\").to_string();
        assert_eq!(escaped, r"größe\u{1b}[2J\n\u{9b}\u{202e}\");
        assert_eq!(Escaped(&escaped).to_string(), escaped);
    }
}
