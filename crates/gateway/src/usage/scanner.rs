//! Finds the usage and the generated text in JSON that arrives in pieces.
//!
//! A response may have many megabytes of embeddings before its `usage`, so nothing else is kept.
//! Searching for the word would not do: a caller can make a model write it into a tool's arguments.

use memchr::memchr2;

use super::reported::Usage;

/// Longer than any name that [`Key::of`] knows.
const LONGEST_NAME: usize = 20;
const LARGEST_USAGE: usize = 4 << 10;

/// What one response, or one event of a stream, has in it.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Findings {
    pub usage: Option<Usage>,
    /// The bytes of generated text, reasoning and tools' arguments.
    pub text: usize,
    pub has_choice: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Key {
    Usage,
    Choices,
    Delta,
    /// An event of the Messages API or the Responses API has its usage in here.
    Envelope,
    Text,
    #[default]
    Other,
}

impl Key {
    fn of(name: &[u8]) -> Self {
        match name {
            b"usage" => Self::Usage,
            b"choices" => Self::Choices,
            b"delta" => Self::Delta,
            b"message" | b"response" => Self::Envelope,
            b"content" | b"text" | b"refusal" | b"arguments" | b"partial_json" | b"thinking"
            | b"reasoning" | b"reasoning_content" => Self::Text,
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
pub(super) struct Scanner {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The beginning of the latest string, and its whole length.
    name: [u8; LONGEST_NAME],
    length: usize,
    /// The key of the value that comes next, and the outermost key above it.
    key: Key,
    outermost: Key,
    /// The depth and the text so far of a `usage` that has not ended.
    usage: Option<(usize, Vec<u8>)>,
    findings: Findings,
}

impl Scanner {
    /// What stands outside the outermost object, such as `data:`, is passed over.
    pub fn feed(&mut self, mut data: &[u8]) {
        while let Some(&byte) = data.first() {
            let length = if self.is_in_string {
                self.read_string(data)
            } else {
                self.read_structure(byte);
                1
            };
            let (read, rest) = data.split_at(length);
            if self.usage.is_some() {
                self.keep_usage(read);
            }
            data = rest;
        }
    }

    /// Makes it ready for another document.
    pub fn finish(&mut self) -> Findings {
        std::mem::take(self).findings
    }

    fn read_structure(&mut self, byte: u8) {
        match byte {
            b'{' => {
                let is_own = self.depth == 1 || self.depth == 2 && self.outermost == Key::Envelope;
                if self.key == Key::Usage && is_own {
                    self.usage = Some((self.depth, Vec::with_capacity(256)));
                }
                self.findings.has_choice |= self.depth == 2 && self.outermost == Key::Choices;
                (self.depth, self.key) = (self.depth + 1, Key::Other);
            }
            _ if self.depth == 0 => {}
            b'[' => (self.depth, self.key) = (self.depth + 1, Key::Other),
            b'}' | b']' => self.depth -= 1,
            b',' => self.key = Key::Other,
            b'"' => (self.is_in_string, self.length) = (true, 0),
            b':' => {
                self.key = self.name.get(..self.length).map_or(Key::Other, Key::of);
                if self.depth == 1 {
                    self.outermost = self.key;
                }
            }
            _ => {}
        }
    }

    /// Returns how much it has read, which is at least a byte.
    fn read_string(&mut self, data: &[u8]) -> usize {
        let was_escaped = std::mem::take(&mut self.is_escaped);
        let length = match data[0] {
            _ if was_escaped => 1,
            b'\\' => {
                self.is_escaped = true;
                1
            }
            b'"' => {
                self.is_in_string = false;
                return 1;
            }
            _ => memchr2(b'"', b'\\', data).unwrap_or(data.len()),
        };
        if let Some(room) = self.name.get_mut(self.length..self.length + length) {
            room.copy_from_slice(&data[..length]);
        }
        self.length += length;
        if matches!(self.key, Key::Text | Key::Delta)
            && matches!(self.outermost, Key::Choices | Key::Delta)
        {
            self.findings.text += length;
        }
        length
    }

    fn keep_usage(&mut self, read: &[u8]) {
        self.usage
            .take_if(|(_, text)| text.len() + read.len() > LARGEST_USAGE);
        if let Some((_, text)) = &mut self.usage {
            text.extend_from_slice(read);
        }
        if let Some((_, text)) = self.usage.take_if(|(depth, _)| *depth == self.depth) {
            self.findings.usage = Usage::parse(&text);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn scan(json: &[u8], piece: usize) -> Findings {
        let mut scanner = Scanner::default();
        json.chunks(piece).for_each(|piece| scanner.feed(piece));
        scanner.finish()
    }

    /// JSON that is full of what the scanner looks for.
    fn decoy() -> impl Strategy<Value = Value> {
        let name = "usage|choices|message|delta|text|[\"\\\\{}\\[\\]:,a\u{e9}]{0,30}";
        let leaf = prop_oneof![
            name.prop_map(Value::from),
            Just(json!({"usage": {"prompt_tokens": 1}})),
        ];
        leaf.prop_recursive(4, 32, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((name, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_the_responses_own_usage_counts_wherever_it_is_cut(
            before in decoy(), after in decoy(), input: u32, output: u32, piece in 1..40usize,
        ) {
            let usage = json!({"input_tokens": input, "output_tokens": output});
            let response = json!({"content": before, "usage": usage, "x": after});
            let wanted = Usage { input: input.into(), cached: 0, output: output.into() };
            for text in [response.to_string(), format!("{response:#}")] {
                prop_assert_eq!(scan(text.as_bytes(), piece).usage, Some(wanted));
            }
        }

        #[test]
        fn broken_json_gives_the_same_in_pieces_as_whole(
            text in r#"([{}\[\]:,"\\ ]|"usage":|"delta":|"choices":|"text":"a"){0,60}"#,
            piece in 1..9usize,
        ) {
            prop_assert_eq!(scan(text.as_bytes(), piece), scan(text.as_bytes(), usize::MAX));
        }
    }
}
