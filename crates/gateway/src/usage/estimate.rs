//! Tokens that the engine has not counted.

/// About what the usual tokenizers make of English, and of code.
const BYTES_PER_TOKEN: usize = 4;
/// No word is this long.
const SHORTEST_ATTACHMENT: usize = 256;

pub(crate) fn text_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// An image or a sound in base64 is left out: its size says nothing of its tokens.
pub(crate) fn prompt_tokens(prompt: &[u8]) -> u64 {
    let is_text = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte);
    let (mut rest, mut attached) = (prompt, 0);
    // No attachment begins before a window's last space, so most of a text is never looked at.
    while let Some(window) = rest.get(..SHORTEST_ATTACHMENT) {
        let length = match window.iter().rposition(is_text) {
            Some(last) => last + 1,
            None => {
                let run = rest.iter().position(is_text).unwrap_or(rest.len());
                let before = &prompt[..prompt.len() - rest.len()];
                attached += if begins_attachment(before) { run } else { 0 };
                run
            }
        };
        rest = &rest[length..];
    }
    text_tokens(prompt.len() - attached)
}

/// Whether what follows is the value of a field such as `data`, `file_data` or `url`. No text can pass
/// for one, since a quote in it has a backslash.
fn begins_attachment(before: &[u8]) -> bool {
    let near = &before[before.len().saturating_sub(SHORTEST_ATTACHMENT)..];
    let name = || {
        let value = memchr::memrchr(b'"', near)?;
        let name = near[..value].trim_ascii_end().strip_suffix(b":")?;
        name.trim_ascii_end().strip_suffix(b"\"")
    };
    name().is_some_and(|name| name.ends_with(b"data") || name.ends_with(b"url"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_long_run_is_left_out_wherever_it_stands() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let runs =
                Vec::from_iter((0..random.usize(1..9)).map(|_| "a".repeat(random.usize(..400))));
            let fields = Vec::from_iter(runs.iter().map(|run| serde_json::json!({"data": run})));
            let (prompt, long) = (
                serde_json::json!(fields).to_string(),
                runs.iter().filter(|it| it.len() >= SHORTEST_ATTACHMENT),
            );
            let text = prompt.len() - long.map(String::len).sum::<usize>();
            assert_eq!(prompt_tokens(prompt.as_bytes()), text_tokens(text));
        }
    }

    #[test]
    fn text_counts_in_any_script_and_an_attachment_does_not() {
        assert_eq!(prompt_tokens("one two ".repeat(100).as_bytes()), 200);
        assert_eq!(prompt_tokens("\u{6a21}".repeat(400).as_bytes()), 300);
        let image = format!(
            r#""url": "data:image/png;base64,{}==""#,
            "iVBOR+w/".repeat(10_000)
        );
        assert_eq!(prompt_tokens(image.as_bytes()), 9);
        let as_text = serde_json::json!({"content": image}).to_string();
        assert!(prompt_tokens(as_text.as_bytes()) > 20_000);
    }
}
