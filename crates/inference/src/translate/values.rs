//! The elements of nested lists, kept flat and as JSON text, which takes about the memory of the
//! body that they came in.

use std::fmt;

use serde::Serialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::json;

/// JSON has none inside a value that serde wrote.
const END: u8 = b'\n';

#[derive(Default)]
pub(super) struct Values {
    /// Each element, and then [`END`].
    text: Vec<u8>,
    pub count: usize,
    has: Kinds,
    /// The least and the greatest of the whole numbers.
    integers: Option<(i128, i128)>,
    /// The length of the lists at each depth, as far as one has ended.
    lengths: Vec<Option<usize>>,
    /// The depth of the elements.
    rank: Option<usize>,
    is_uneven: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Kinds {
    null: bool,
    boolean: bool,
    float: bool,
    string: bool,
    object: bool,
}

impl Values {
    pub fn of(value: &RawValue) -> Result<Self, String> {
        let mut values = Self::default();
        values.add(value, 0)?;
        Ok(values)
    }

    /// Adds one item of the outermost list. [`Self::end_rows`] closes that list.
    pub fn add_row(&mut self, row: &RawValue) -> Result<(), String> {
        self.add(row, 1)
    }

    pub fn add_text_row(&mut self, text: &str) {
        self.has.string = true;
        self.push(text, 1);
    }

    pub fn end_rows(&mut self, count: usize) {
        self.end_list(count, 0);
    }

    fn add(&mut self, value: &RawValue, depth: usize) -> Result<(), String> {
        let nested = Nested {
            values: self,
            depth,
        };
        nested.deserialize(value).map_err(|error| error.to_string())
    }

    fn push(&mut self, element: &(impl Serialize + ?Sized), depth: usize) {
        json::write(&mut self.text, element);
        self.text.push(END);
        self.count += 1;
        self.is_uneven |= *self.rank.get_or_insert(depth) != depth;
    }

    fn push_integer(&mut self, number: i128, depth: usize) {
        let (least, greatest) = self.integers.unwrap_or((number, number));
        self.integers = Some((least.min(number), greatest.max(number)));
        self.push(&number, depth);
    }

    fn end_list(&mut self, length: usize, depth: usize) {
        if self.lengths.len() <= depth {
            self.lengths.resize(depth + 1, None);
        }
        self.is_uneven |= *self.lengths[depth].get_or_insert(length) != length;
    }

    /// `None` if the lists differ in length or depth.
    pub fn shape(&self) -> Option<Vec<usize>> {
        let is_even = !self.is_uneven && self.rank.is_none_or(|rank| rank == self.depth());
        is_even.then(|| self.lengths.iter().copied().collect())?
    }

    /// How deep the lists go.
    pub fn depth(&self) -> usize {
        self.lengths.len()
    }

    pub fn has_object(&self) -> bool {
        self.has.object
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.text.split(|byte| *byte == END).take(self.count)
    }

    pub fn text_length(&self) -> usize {
        self.text.len()
    }

    /// The narrowest datatype that holds every element. `null` is a missing value, which a float or
    /// a string can be.
    pub fn datatype(&self) -> Option<&'static str> {
        let only_booleans = Kinds {
            boolean: true,
            ..Kinds::default()
        };
        match self.integers {
            None if self.has == only_booleans => Some("BOOL"),
            None if !self.has.string => self.fits("FP64").then_some("FP64"),
            _ => ["INT64", "UINT64", "FP64", "BYTES"]
                .into_iter()
                .find(|datatype| self.fits(datatype)),
        }
    }

    /// Whether `datatype` holds every element as it is. JSON cannot say FP32, but a server that is
    /// told BOOL of "false", or INT8 of 1.5 or 300, would cast the value unseen.
    pub fn fits(&self, datatype: &str) -> bool {
        let has = self.has;
        let within = |range: std::ops::Range<i128>| {
            let is_within = |(least, most)| range.contains(&least) && range.contains(&most);
            has == Kinds::default() && self.integers.is_none_or(is_within)
        };
        let digits = datatype.find(|it: char| it.is_ascii_digit());
        let (family, bits) = datatype.split_at(digits.unwrap_or(datatype.len()));
        match (family, bits.parse::<u8>()) {
            _ if has.boolean || has.object => false,
            ("BYTES", _) => !has.float && self.integers.is_none(),
            ("FP" | "BF", _) => !has.string,
            ("INT", Ok(bits @ 1..=64)) => within(-(1 << (bits - 1))..1 << (bits - 1)),
            ("UINT", Ok(bits @ 1..=64)) => within(0..1 << bits),
            _ => false,
        }
    }
}

struct Nested<'a> {
    values: &'a mut Values,
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Nested<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Nested<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.values.has.null = true;
        self.values.push(&(), self.depth);
        Ok(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.values.has.boolean = true;
        self.values.push(&value, self.depth);
        Ok(())
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.values.push_integer(value.into(), self.depth);
        Ok(())
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.values.push_integer(value.into(), self.depth);
        Ok(())
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.values.has.float = true;
        self.values.push(&value, self.depth);
        Ok(())
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.values.has.string = true;
        self.values.push(value, self.depth);
        Ok(())
    }

    /// No tensor holds an object, so only its place is kept.
    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<(), A::Error> {
        IgnoredAny.visit_map(object)?;
        self.values.has.object = true;
        self.values.push(&(), self.depth);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Nested { values, depth } = self;
        let mut length = 0;
        loop {
            let item = Nested {
                values,
                depth: depth + 1,
            };
            if list.next_element_seed(item)?.is_none() {
                values.end_list(length, depth);
                return Ok(());
            }
            length += 1;
        }
    }
}
