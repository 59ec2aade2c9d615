//! Tokens that the engine has not counted.

/// About what the usual tokenizers make of English, and of code.
const BYTES_PER_TOKEN: usize = 4;
/// No word is this long.
const SHORTEST_ATTACHMENT: usize = 256;

pub(super) fn text_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// An image or a sound in base64 is left out: its size says nothing of its tokens.
pub(crate) fn prompt_tokens(prompt: &[u8]) -> u64 {
    let runs = prompt.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
    let attachments = runs
        .map(<[u8]>::len)
        .filter(|it| *it >= SHORTEST_ATTACHMENT);
    text_tokens(prompt.len() - attachments.sum::<usize>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_counts_in_any_script_and_an_attachment_does_not() {
        assert_eq!(prompt_tokens("one two ".repeat(100).as_bytes()), 200);
        assert_eq!(prompt_tokens("\u{6a21}".repeat(400).as_bytes()), 300);
        let image = format!("image/png;base64,{}==", "iVBOR+w/".repeat(10_000));
        assert_eq!(prompt_tokens(image.as_bytes()), 5);
    }
}
