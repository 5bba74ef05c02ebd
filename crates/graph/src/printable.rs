//! Users' text in a form that cannot steer a terminal.

/// `text` with each control character written as an escape, such as `\u{1b}`. All other text stays as it is.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_debug());
        } else {
            shown.push(character);
        }
    }
    shown
}
