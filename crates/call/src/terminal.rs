//! Keeps a model's text from controlling the terminal.

/// The text with its lines and tabs. Any other control character shows as a mark, but for a carriage
/// return, which is dropped.
pub fn harmless(text: &str) -> String {
    let shown = |it: char| match it {
        '\r' => None,
        '\n' | '\t' => Some(it),
        _ if it.is_control() => Some(char::REPLACEMENT_CHARACTER),
        _ => Some(it),
    };
    text.chars().filter_map(shown).collect()
}
