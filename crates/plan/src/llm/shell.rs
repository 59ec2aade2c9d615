//! Which words of a container's command a shell reads as syntax.

use k8s_openapi::api::core::v1::Container;

/// The script in a command line such as `bash -c SCRIPT`.
pub fn script<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let is_shell = |word: &str| {
        ["sh", "bash", "dash", "ash", "ksh", "zsh"]
            .contains(&word.rsplit('/').next().unwrap_or(word))
    };
    let takes_script =
        |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let mut words = words
        .into_iter()
        .skip_while(|word| !is_shell(word))
        .skip_while(|word| !takes_script(word));
    while let Some(word) = words.next() {
        if !word.starts_with(['-', '+']) {
            return Some(word);
        }
        // Each `o` takes the name of an option, as in `-ceo pipefail`.
        let names = if word.starts_with("--") {
            0
        } else {
            word.matches(['o', 'O']).count()
        };
        words.by_ref().take(names).for_each(drop);
    }
    None
}

/// Whether a script reads its arguments as shell syntax once more, as the presets' do.
pub fn evaluates_arguments(script: &str) -> bool {
    script.split_whitespace().any(|word| word == "eval")
}

pub fn is_plain(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_alphanumeric() || "-_./:@+=,%".contains(c))
}

/// `text` as an argument that reaches the container's program as one word, unchanged.
pub fn argument(container: &Container, text: &str) -> String {
    let words = container
        .command
        .iter()
        .chain(&container.args)
        .flatten()
        .map(String::as_str);
    if script(words).is_some_and(evaluates_arguments) && !is_plain(text) {
        format!("'{}'", text.replace('\'', r"'\''"))
    } else {
        text.to_owned()
    }
}
