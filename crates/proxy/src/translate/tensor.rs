//! V2's flat tensors, to and from nested JSON lists.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

/// NumPy's limit. It also bounds the recursion in `nest`.
const MAX_DIMENSIONS: usize = 64;

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Tensor {
    pub name: String,
    pub datatype: String,
    pub shape: Vec<usize>,
    /// Flat when made here. The protocol lets others nest it.
    pub data: Vec<Value>,
    #[serde(skip_deserializing, skip_serializing_if = "Map::is_empty")]
    pub parameters: Map<String, Value>,
}

impl Tensor {
    /// Takes the shape from the nesting, and the narrowest datatype that holds every element.
    pub fn from_nested(name: &str, value: Value) -> Result<Self, String> {
        let shape: Vec<_> =
            std::iter::successors(value.as_array(), |list| list.first()?.as_array())
                .map(Vec::len)
                .collect();
        let mut data = Vec::new();
        flatten_evenly(value, &shape, &mut data).ok_or("its lists differ in length or depth")?;
        let datatype = datatype(data.iter())
            .ok_or("its values must be all numbers, all strings or all booleans")?;
        Ok(Self {
            name: name.to_owned(),
            datatype: datatype.to_owned(),
            shape,
            data,
            parameters: Map::new(),
        })
    }

    pub fn into_nested(self) -> Result<Value, String> {
        let Self {
            name, shape, data, ..
        } = self;
        let mut flat = Vec::with_capacity(data.len());
        flatten(Value::Array(data), &mut flat);
        if shape.len() > MAX_DIMENSIONS {
            return Err(format!(
                "{name:?} has more than {MAX_DIMENSIONS} dimensions"
            ));
        }
        if shape
            .iter()
            .try_fold(1_usize, |count, size| count.checked_mul(*size))
            != Some(flat.len())
        {
            return Err(format!(
                "{name:?} has the shape {shape:?}, but {} values",
                flat.len()
            ));
        }
        // An empty tensor can claim any number of empty rows.
        Ok(if flat.is_empty() {
            Value::Array(flat)
        } else {
            nest(&shape, &mut flat.into_iter())
        })
    }

    /// Whether `datatype` holds every value as it is. JSON cannot say FP32, but a server that is
    /// told BOOL of "false", or INT8 of 1.5 or 300, would cast the value unseen.
    pub fn fits(&self, datatype: &str) -> bool {
        let all = |test: &dyn Fn(&Value) -> bool| self.data.iter().all(test);
        let within = |range: std::ops::Range<i128>| {
            all(&|value| {
                value
                    .as_number()
                    .and_then(Number::as_i128)
                    .is_some_and(|number| range.contains(&number))
            })
        };
        match datatype.split_at(
            datatype
                .find(|c: char| c.is_ascii_digit())
                .unwrap_or(datatype.len()),
        ) {
            ("BYTES", _) => all(&|value| value.is_string() || value.is_null()),
            ("FP" | "BF", _) => all(&|value| value.is_number() || value.is_null()),
            (family, bits) => match (family, bits.parse::<u8>()) {
                ("INT", Ok(bits @ 1..=64)) => within(-(1 << (bits - 1))..1 << (bits - 1)),
                ("UINT", Ok(bits @ 1..=64)) => within(0..1 << bits),
                _ => false,
            },
        }
    }

    /// Whether it has one value for each row.
    pub fn is_column(&self) -> bool {
        matches!(self.shape[..], [_] | [_, 1])
    }
}

fn flatten_evenly(value: Value, shape: &[usize], data: &mut Vec<Value>) -> Option<()> {
    match (value, shape) {
        (Value::Array(items), [size, inner @ ..]) if items.len() == *size => items
            .into_iter()
            .try_for_each(|item| flatten_evenly(item, inner, data)),
        (Value::Array(_), _) | (_, [_, ..]) => None,
        (element, []) => {
            data.push(element);
            Some(())
        }
    }
}

fn flatten(value: Value, data: &mut Vec<Value>) {
    match value {
        Value::Array(items) => items.into_iter().for_each(|item| flatten(item, data)),
        element => data.push(element),
    }
}

fn nest(shape: &[usize], data: &mut impl Iterator<Item = Value>) -> Value {
    match shape {
        [] => data.next().unwrap_or_default(),
        [size, inner @ ..] => (0..*size).map(|_| nest(inner, data)).collect(),
    }
}

/// `null` is a missing value, which a float or a string can be.
pub(super) fn datatype<'a>(data: impl Iterator<Item = &'a Value> + Clone) -> Option<&'static str> {
    let all = |test: fn(&Value) -> bool| data.clone().all(test);
    match () {
        () if all(Value::is_null) => Some("FP64"),
        () if all(Value::is_boolean) => Some("BOOL"),
        () if all(Value::is_i64) => Some("INT64"),
        () if all(Value::is_u64) => Some("UINT64"),
        () if all(|value| value.is_number() || value.is_null()) => Some("FP64"),
        () if all(|value| value.is_string() || value.is_null()) => Some("BYTES"),
        () => None,
    }
}
