//! The values in a table's cells, as people write them.

use salver_analysis::excerpt;
use serde_json::{Number, Value};

const MISSING: [&str; 8] = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-"];
/// Other characters that group digits.
const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];

/// How the cells of one column are read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Text,
    Boolean,
    /// With the character before its fractions.
    Number(char),
}

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|it| it.eq_ignore_ascii_case(cell))
}

fn boolean(cell: &str) -> Option<bool> {
    cell.to_ascii_lowercase().parse().ok()
}

/// `None` unless it is a number whose fraction follows `point`, with its digits in groups of three or
/// in none. A leading zero makes it a code, such as a postal one.
fn number(cell: &str, point: char) -> Option<Number> {
    let (sign, rest) = match cell.strip_prefix(['-', '\u{2212}']) {
        Some(rest) => ("-", rest),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (whole, fraction) = rest
        .split_once(point)
        .map_or((rest, None), |(it, rest)| (it, Some(rest)));
    let is_separator = |it| SPACES.contains(&it) || (it != point && matches!(it, '.' | ','));
    let mut groups = whole.split(is_separator);
    let first = groups.next()?;
    let is_grouped = first.len() < whole.len();
    let is_regular =
        (1..=3).contains(&first.len()) && first != "0" && groups.all(|it| it.len() == 3);
    if (is_grouped && !is_regular) || (whole.is_empty() && fraction.is_none_or(str::is_empty)) {
        return None;
    }
    let digits = if whole.is_empty() {
        "0".to_owned()
    } else {
        whole.replace(is_separator, "")
    };
    match fraction {
        Some("") => format!("{sign}{digits}.0").parse().ok(),
        Some(fraction) => format!("{sign}{digits}.{fraction}").parse().ok(),
        None => format!("{sign}{digits}").parse().ok(),
    }
}

pub(super) fn is_number(cell: &str) -> bool {
    number(cell, '.').or_else(|| number(cell, ',')).is_some()
}

/// The character before the fractions of a file with these cells. `usual` stands if nothing shows it,
/// and no cell could be read both ways.
pub(super) fn decimal_point<'a>(
    cells: impl Iterator<Item = &'a str>,
    usual: Option<char>,
) -> Result<char, String> {
    let (mut votes, mut doubtful) = (0i64, None);
    for cell in cells {
        match (number(cell, '.'), number(cell, ',')) {
            (Some(_), None) => votes += 1,
            (None, Some(_)) => votes -= 1,
            (one, other) if one != other && (usual.is_none() || cell.contains(',')) => {
                doubtful = Some(cell)
            }
            _ => {}
        }
    }
    match (votes, doubtful) {
        (..0, _) => Ok(','),
        (0, Some(cell)) => Err(format!(
            "{cell:?} may be a fraction or a thousand times that; write numbers as in 1234.5"
        )),
        _ => Ok('.'),
    }
}

impl Kind {
    /// A column that is mostly numbers is numbers, so that a stray word in it is an error.
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>, point: char) -> Self {
        let cells = Vec::from_iter(cells.filter(|it| !is_missing(it)));
        let is_code = |it: &&str| {
            // As a number, a longer one would lose its last digits.
            (it.len() > 19 || (it.len() > 1 && it.starts_with('0')))
                && it.bytes().all(|it| it.is_ascii_digit())
        };
        let is_amount =
            |it: &&&str| is_number(it.trim_matches(['$', '€', '£', '%', '(', ')', ' ', '\u{a0}']));
        match () {
            () if cells.iter().any(is_code) => Self::Text,
            () if cells.iter().filter(is_amount).count() * 2 >= cells.len() => Self::Number(point),
            () if cells.iter().all(|it| boolean(it).is_some()) => Self::Boolean,
            () => Self::Text,
        }
    }

    pub fn read(self, cell: &str) -> Result<Value, String> {
        let (value, wanted) = match self {
            Self::Text if !cell.is_empty() => return Ok(cell.into()),
            _ if is_missing(cell) => return Ok(Value::Null),
            Self::Number(point) => (
                number(cell, point).map(Value::from),
                format!("a plain number such as 1234{point}5"),
            ),
            _ => (boolean(cell).map(Value::from), "true or false".to_owned()),
        };
        value.ok_or_else(|| {
            format!(
                "{:?} is not {wanted}, as the rest of its column is",
                excerpt(cell, 60)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_the_same_however_it_is_grouped() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (thousands, units, cents) = (
                random.i32(1..999) * [1, -1][random.usize(..2)],
                random.u32(..1000),
                random.u32(..100),
            );
            let wanted: Number = format!("{thousands}{units:03}.{cents:02}").parse().unwrap();
            for (group, point) in [
                ("", '.'),
                (",", '.'),
                ("'", '.'),
                (".", ','),
                ("\u{a0}", ','),
                ("", ','),
            ] {
                let cell = format!("{thousands}{group}{units:03}{point}{cents:02}");
                assert_eq!(
                    decimal_point([&*cell].into_iter(), None),
                    Ok(point),
                    "{cell}"
                );
                assert_eq!(number(&cell, point), Some(wanted.clone()));
            }
        }
    }

    #[test]
    fn what_may_be_read_two_ways_is_not_guessed() {
        let point = |cells: &[&str], usual| decimal_point(cells.iter().copied(), usual).ok();
        assert_eq!(
            [point(&["1,234"], Some('.')), point(&["1.234"], None)],
            [None; 2]
        );
        assert_eq!(
            [point(&["1.234"], Some('.')), point(&["1.234", "0,5"], None)],
            [Some('.'), Some(',')]
        );
        assert!(
            ["", ".", "-", "1,2,3", "2027-01-02", "007", "1e999"]
                .iter()
                .all(|it| !is_number(it))
        );
    }
}
