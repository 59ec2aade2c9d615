//! Finds a table's columns by their names, as people spell them.

use salver_analysis::excerpt;

/// The position of each of `wanted`. `Sepal Length` stands for `sepal_length`, unless another
/// column could too.
pub(crate) fn positions(columns: &[String], wanted: &[String]) -> Result<Vec<usize>, String> {
    let letters = |name: &str| {
        name.to_lowercase()
            .replace(|it| !char::is_alphanumeric(it), "")
    };
    let only = |names: &[String], name: &str| {
        let mut alike = (0..names.len()).filter(|at| letters(&names[*at]) == letters(name));
        alike.next().filter(|_| alike.next().is_none())
    };
    let position = |name: &String| {
        let exact = columns.iter().position(|it| it == name);
        let found = exact.or_else(|| only(wanted, name).and(only(columns, name)));
        found.ok_or_else(|| format!("it has no column {name:?}, only {}", list(columns)))
    };
    wanted.iter().map(position).collect()
}

pub(crate) fn list(columns: &[String]) -> String {
    excerpt(&columns.join(", "), 500)
}

/// As they are in a table with no header.
pub(super) fn are_numbered(columns: &[String]) -> bool {
    columns.iter().all(|it| it.parse::<usize>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_spelling_counts_only_where_it_is_clear() {
        let names = |text: &str| Vec::from_iter(text.split(',').map(str::to_owned));
        let find = |columns, wanted| positions(&names(columns), &names(wanted)).ok();
        assert_eq!(find("id,Top Speed,AGE", "age,top_speed"), Some(vec![2, 1]));
        assert_eq!(find("a<,a>", "a>,a<"), Some(vec![1, 0]));
        assert_eq!(find("A<,A>", "a>"), None);
        assert_eq!(find("a", "a>,a<"), None);
    }
}
