//! Parses JSON objects that follow one another with no `---` between them, which YAML forbids.

use std::cell::Cell;
use std::{fmt, io};

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::node::{Content, Node};
use super::scalar;

/// `None` if `text` is not JSON.
pub(super) fn parse(text: &str) -> Option<Vec<Node>> {
    let line = Cell::new(1);
    let reader = LineCounter {
        rest: text.as_bytes(),
        line: &line,
        is_after_newline: false,
    };
    let mut parser = serde_json::Deserializer::from_reader(reader);
    let mut documents = Vec::new();
    while parser.end().is_err() {
        documents.push(NodeSeed(&line).deserialize(&mut parser).ok()?);
    }
    Some(documents)
}

/// Hands the parser one byte at a time, and notes the line of the latest.
struct LineCounter<'a> {
    rest: &'a [u8],
    line: &'a Cell<u64>,
    is_after_newline: bool,
}

impl io::Read for LineCounter<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ([byte, rest @ ..], [slot, ..]) = (self.rest, buffer) else {
            return Ok(0);
        };
        self.line
            .set(self.line.get() + u64::from(self.is_after_newline));
        self.is_after_newline = *byte == b'\n';
        self.rest = rest;
        *slot = *byte;
        Ok(1)
    }
}

#[derive(Clone, Copy)]
struct NodeSeed<'a>(&'a Cell<u64>);

impl NodeSeed<'_> {
    fn scalar<E>(self, value: impl Into<Value>) -> Result<Node, E> {
        Ok(Node {
            line: self.0.get(),
            content: Content::scalar(value.into()),
        })
    }
}

impl<'de> DeserializeSeed<'de> for NodeSeed<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for NodeSeed<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        self.scalar(())
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Node, E> {
        self.scalar(flag)
    }

    fn visit_i64<E>(self, number: i64) -> Result<Node, E> {
        self.scalar(number)
    }

    fn visit_u64<E>(self, number: u64) -> Result<Node, E> {
        self.scalar(number)
    }

    fn visit_f64<E>(self, number: f64) -> Result<Node, E> {
        self.scalar(scalar::float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        self.scalar(text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let line = self.0.get();
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Node {
            line,
            content: Content::List(items.into()),
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let line = self.0.get();
        let mut entries = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            let line = self.0.get();
            let content = map.next_value_seed(self)?.content;
            entries.push((key.into(), Node { line, content }));
        }
        Ok(Node {
            line,
            content: Content::map(entries),
        })
    }
}
