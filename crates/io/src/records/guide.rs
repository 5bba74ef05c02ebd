//! What the reader of a data set is told beforehand.

use super::Syntax;

/// What a caller knows of a file. Whatever it leaves open is judged from the first lines.
#[allow(unused_variables)]
pub trait Guide {
    /// Whether a row with these `cells` is the header.
    fn is_header(&self, cells: &[&str]) -> Option<bool> {
        None
    }

    /// Whether a row with these `cells`, right below the `header`, is a header too.
    fn is_further_header(&self, header: &[&str], cells: &[&str]) -> Option<bool> {
        None
    }

    /// Whether this whole `line` is one cell. The file then has one column.
    fn is_lone_cell(&self, line: &str) -> bool {
        false
    }

    /// The syntax to take if the lines fit several.
    fn syntax(&self) -> Option<Syntax> {
        None
    }

    /// Whether a row with no value in it is handed on. A blank line is such a row if the rows have one cell, or in
    /// libsvm if they have no labels.
    fn keeps_empty_rows(&self) -> bool {
        false
    }

    /// Whether a cell such as `"27\" wide"` is unescaped even if its row has the right width without that.
    fn unescapes_always(&self) -> bool {
        true
    }
}

/// A guide that knows at most which row is the header.
pub(super) struct HeaderGuide<'a>(pub &'a dyn Fn(&[&str]) -> Option<bool>);

impl Guide for HeaderGuide<'_> {
    fn is_header(&self, cells: &[&str]) -> Option<bool> {
        (self.0)(cells)
    }
}
