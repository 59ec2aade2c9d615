//! Walks JSON as text, so that a large body never becomes a tree of values.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The most fields of one object, and so the most columns of a table.
pub(super) const MOST_FIELDS: usize = 250_000;

/// Fields keep their order, because a model that takes a table may go by position.
pub(super) type Fields<'a> = IndexMap<String, &'a RawValue>;

pub(super) fn is_list(value: &RawValue) -> bool {
    value.get().starts_with('[')
}

pub(super) fn is_object(value: &RawValue) -> bool {
    value.get().starts_with('{')
}

/// Whether the value is `depth` lists, one at the start of the other, and then an object.
pub(super) fn starts_with_object(value: &RawValue, depth: usize) -> bool {
    let mut marks = value.get().bytes().filter(|it| !it.is_ascii_whitespace());
    marks.by_ref().take(depth).all(|mark| mark == b'[') && marks.next() == Some(b'{')
}

/// Calls `each` with every item of a list and its index, until one fails. Returns their number.
pub(super) fn for_each_item<'a>(
    list: &'a RawValue,
    each: impl FnMut(usize, &'a RawValue) -> Result<(), String>,
) -> Result<usize, String> {
    struct Items<'e, F>(F, &'e mut Option<String>);

    impl<'a, F: FnMut(usize, &'a RawValue) -> Result<(), String>> Visitor<'a> for Items<'_, F> {
        type Value = usize;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> Result<usize, A::Error> {
            let mut count = 0;
            while let Some(item) = list.next_element()? {
                if let Err(cause) = self.0(count, item) {
                    *self.1 = Some(cause);
                    return Err(de::Error::custom(""));
                }
                count += 1;
            }
            Ok(count)
        }
    }

    // Kept apart, since serde would add a position within this one list.
    let mut cause = None;
    let count = list.deserialize_seq(Items(each, &mut cause));
    count.map_err(|error| cause.unwrap_or_else(|| error.to_string()))
}

pub(super) fn fields(object: &RawValue) -> Result<Fields<'_>, String> {
    struct Entries;

    impl<'a> Visitor<'a> for Entries {
        type Value = Fields<'a>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Fields<'a>, A::Error> {
            let mut fields = Fields::new();
            while let Some((name, value)) = object.next_entry()? {
                fields.insert(name, value);
                if fields.len() > MOST_FIELDS {
                    let cause = format!("an object has more than {MOST_FIELDS} fields");
                    return Err(de::Error::custom(cause));
                }
            }
            Ok(fields)
        }
    }

    object.deserialize_map(Entries).map_err(|it| it.to_string())
}

pub(super) fn write(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    // Neither a vector nor any type that is written here can fail.
    let _ = serde_json::to_writer(out, value);
}

/// Writes `items` between two brackets, with commas between them.
pub(super) fn write_each<T>(
    out: &mut Vec<u8>,
    [open, close]: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(*open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(*close);
}
