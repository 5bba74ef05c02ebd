//! The first line of a Matrix Market file, which says how to read the rest.

use super::words::words;
use crate::Complex64;
use crate::error::ReadErrorKind;

#[derive(Clone, Copy)]
pub(super) struct Banner {
    pub object: Object,
    pub layout: Layout,
    pub field: Field,
    pub symmetry: Symmetry,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Object {
    Matrix,
    Vector,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Coordinate,
    Array,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Real,
    Integer,
    Pattern,
    Complex,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

impl Symmetry {
    /// The entry across the diagonal from one of this value.
    pub fn mirror(self, value: Complex64) -> Complex64 {
        match self {
            Self::Skew => -value,
            Self::Hermitian => value.conj(),
            Self::General | Self::Symmetric => value,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::General => "general",
            Self::Symmetric => "symmetric",
            Self::Skew => "skew-symmetric",
            Self::Hermitian => "hermitian",
        }
    }
}

pub(crate) fn is_banner(line: &str) -> bool {
    after_keyword(line).is_some()
}

/// Some writers lose one `%` to `printf`. Taking their banner for a comment would misread the file.
fn after_keyword(line: &str) -> Option<&str> {
    const KEYWORD: &str = "MatrixMarket";
    let text = line.trim_start().strip_prefix('%')?.trim_start_matches('%').trim_start();
    let (keyword, rest) = text.split_at_checked(KEYWORD.len())?;
    keyword.eq_ignore_ascii_case(KEYWORD).then_some(rest)
}

impl Banner {
    pub fn parse(line: &str) -> Result<Self, ReadErrorKind> {
        let text = after_keyword(line).unwrap_or_default().to_lowercase();
        let [object, layout, field, symmetry] = words(&text, "the end of the banner")?;
        let object = match object {
            "matrix" => Object::Matrix,
            "vector" => Object::Vector,
            _ => return Err(ReadErrorKind::unexpected("matrix or vector in the banner", object)),
        };
        let layout = match layout {
            "coordinate" => Layout::Coordinate,
            "array" => Layout::Array,
            _ => return Err(ReadErrorKind::unexpected("coordinate or array in the banner", layout)),
        };
        let field = match field {
            "real" | "double" => Field::Real,
            "integer" | "unsigned-integer" => Field::Integer,
            "pattern" if layout == Layout::Coordinate => Field::Pattern,
            "complex" => Field::Complex,
            _ => {
                return Err(ReadErrorKind::unexpected(
                    "real, complex, integer or (with coordinate) pattern",
                    field,
                ));
            }
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            _ if object == Object::Vector => return Err(ReadErrorKind::unexpected("general", symmetry)),
            "symmetric" => Symmetry::Symmetric,
            "hermitian" => Symmetry::Hermitian,
            "skew-symmetric" => Symmetry::Skew,
            _ => {
                return Err(ReadErrorKind::unexpected(
                    "general, symmetric, skew-symmetric or hermitian",
                    symmetry,
                ));
            }
        };
        Ok(Self { object, layout, field, symmetry })
    }
}
