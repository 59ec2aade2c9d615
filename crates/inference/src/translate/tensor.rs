//! V2's flat tensors.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{write, write_each};
use super::values::Values;

/// NumPy's limit. It also bounds the recursion in [`nest`].
const MOST_DIMENSIONS: usize = 64;

pub(super) struct Tensor {
    pub name: String,
    pub datatype: String,
    pub shape: Vec<usize>,
    pub values: Values,
    /// Whether MLServer is to hand it to the model as strings, and not as bytes.
    pub is_text: bool,
}

/// A tensor as a message has it. The protocol lets its data be nested.
#[derive(Deserialize)]
pub(super) struct WrittenTensor<'a> {
    name: String,
    datatype: String,
    shape: Vec<usize>,
    #[serde(borrow)]
    data: &'a RawValue,
}

impl WrittenTensor<'_> {
    pub fn read(self) -> Result<Tensor, String> {
        let Self { name, shape, .. } = self;
        if shape.len() > MOST_DIMENSIONS {
            return Err(format!(
                "{name:?} has more than {MOST_DIMENSIONS} dimensions"
            ));
        }
        let values = Values::of(self.data)?;
        if values.depth() == 0 || values.has_object() {
            return Err(format!(
                "the data of {name:?} is no list of numbers, strings or booleans"
            ));
        }
        let size = (shape.iter()).try_fold(1_usize, |size, length| size.checked_mul(*length));
        if size != Some(values.count) {
            let count = values.count;
            return Err(format!(
                "{name:?} has the shape {shape:?}, but {count} values"
            ));
        }
        Ok(Tensor {
            name,
            datatype: self.datatype,
            // An empty tensor can claim any number of empty rows.
            shape: if values.count == 0 { vec![0] } else { shape },
            values,
            is_text: false,
        })
    }
}

impl Tensor {
    /// Takes the shape from the nesting, and the narrowest datatype that holds every element.
    pub fn new(name: &str, values: Values) -> Result<Self, String> {
        let shape = values
            .shape()
            .ok_or("its lists differ in length or depth")?;
        let datatype = (values.datatype())
            .ok_or("its values must be all numbers, all strings or all booleans")?;
        Ok(Self {
            name: name.to_owned(),
            datatype: datatype.to_owned(),
            shape,
            values,
            is_text: false,
        })
    }

    /// Whether it has one value for each row.
    pub fn is_column(&self) -> bool {
        matches!(self.shape[..], [_] | [_, 1])
    }

    /// The bytes that it takes as nested lists.
    pub fn nested_size(&self) -> usize {
        let lists = self.shape.iter().scan(1, |count: &mut usize, length| {
            Some(std::mem::replace(count, *count * length))
        });
        self.values.text_length() + 2 * lists.sum::<usize>()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend(b"{\"name\":");
        write(out, &self.name);
        out.extend(b",\"datatype\":");
        write(out, &self.datatype);
        out.extend(b",\"shape\":");
        write(out, &self.shape);
        out.extend(b",\"data\":");
        write_each(out, b"[]", self.values.iter(), |out, it| out.extend(it));
        if self.is_text {
            out.extend(br#","parameters":{"content_type":"str"}"#);
        }
        out.push(b'}');
    }
}

/// Writes the next of `values` as lists of this shape.
pub(super) fn nest<'a>(
    out: &mut Vec<u8>,
    shape: &[usize],
    values: &mut impl Iterator<Item = &'a [u8]>,
) {
    match shape {
        [] => out.extend(values.next().unwrap_or_default()),
        [length, inner @ ..] => {
            write_each(out, b"[]", 0..*length, |out, _| nest(out, inner, values))
        }
    }
}
