//! The JSON of a cached object. Objects of one kind are much alike, so most are kept as a
//! difference from another.

use std::borrow::Cow;
use std::sync::Arc;

use lz4_flex::block;

#[derive(Clone, Default)]
pub(crate) struct Text {
    /// The text itself, or the dictionary of `packed`.
    base: Arc<str>,
    packed: Option<Box<[u8]>>,
}

impl Text {
    pub fn new(text: String) -> Text {
        Text {
            base: text.into(),
            packed: None,
        }
    }

    pub fn get(&self) -> Cow<'_, str> {
        let Some(packed) = &self.packed else {
            return Cow::Borrowed(&self.base);
        };
        let bytes = block::decompress_size_prepended_with_dict(packed, self.base.as_bytes())
            .unwrap_or_default();
        Cow::Owned(String::from_utf8(bytes).unwrap_or_default())
    }

    /// `None` unless that at least halves it.
    pub fn packed_against(&self, model: &Text) -> Option<Text> {
        let text = self.get();
        let packed = block::compress_prepend_size_with_dict(text.as_bytes(), model.base.as_bytes());
        // A copy, as shrinking in place would leave a hole behind every object.
        (packed.len() * 2 <= text.len()).then(|| Text {
            base: model.base.clone(),
            packed: Some(packed[..].into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_packed_text_reads_as_it_was(common in ".{300,400}", times in 1..200_usize, one in ".{0,20}", other in ".{0,20}") {
            let [model, text] = [one, other].map(|own| format!("{own}{}{own}", common.repeat(times)));
            let packed = Text::new(text.clone()).packed_against(&Text::new(model)).unwrap();
            prop_assert_eq!(packed.get(), text.as_str());
            let again = packed.packed_against(&packed).unwrap();
            prop_assert_eq!(again.get(), text.as_str());
        }
    }

    #[test]
    fn an_unlike_text_is_left_whole() {
        for model in ["", "{}", r#"{"status":{"ready":true}}"#] {
            assert!(
                Text::new(r#"{"spec":{"replicas":1}}"#.into())
                    .packed_against(&Text::new(model.into()))
                    .is_none()
            );
        }
    }
}
