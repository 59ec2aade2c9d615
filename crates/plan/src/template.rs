//! Go templates, with caps on their work and output.

use std::collections::BTreeMap;
use std::fmt;

use gotmpl::{MissingKey, Template};
use serde_json::Value;

const MAX_SOURCE: usize = 256 << 10;
const MAX_OUTPUT: usize = 1 << 20;
const MAX_ITERATIONS: u64 = 10_000;

/// What a template sees as `.`, under Go's field names.
pub(crate) struct Data {
    root: gotmpl::Value,
    dialect: fn(Template) -> Template,
}

impl Data {
    pub fn new(fields: &Value) -> Data {
        Data::with_dialect(fields, |template| template.missing_key(MissingKey::Invalid))
    }

    /// `dialect` sets the functions and options that templates run with.
    pub fn with_dialect(fields: &Value, dialect: fn(Template) -> Template) -> Data {
        Data { root: convert(fields), dialect }
    }

    /// A field or key that is not there is an error, where Go would print `<no value>`.
    pub fn render(&self, source: &str) -> Result<String, String> {
        if source.len() > MAX_SOURCE {
            return Err(format!("the template is longer than the limit of {} KiB", MAX_SOURCE >> 10));
        }
        let template = (self.dialect)(Template::new("").max_range_iters(MAX_ITERATIONS));
        let mut output = Capped(String::new());
        let result = template.parse(source).and_then(|template| template.execute_fmt(&mut output, &self.root));
        match result {
            Err(_) if output.0.len() > MAX_OUTPUT => Err("the template's output passes the limit of 1 MiB".to_owned()),
            Err(error) => Err(error.to_string()),
            Ok(()) if output.0.contains("<no value>") => {
                Err("it refers to a field, label or annotation that is not set".to_owned())
            }
            Ok(()) => Ok(output.0),
        }
    }

    /// Expands each string in `value` by itself, so that what is put in can never become structure.
    pub fn expand(&self, value: &mut Value) -> Result<(), String> {
        match value {
            Value::String(text) if text.contains("{{") => {
                *text = self.render(text).map_err(|cause| format!("{}: {cause}", first_action(text)))?;
                Ok(())
            }
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.expand(item)),
            Value::Object(entries) => entries.values_mut().try_for_each(|entry| self.expand(entry)),
            _ => Ok(()),
        }
    }
}

/// Enough to find the template by, without the text around it, which may be confidential.
pub(crate) fn first_action(text: &str) -> String {
    let action = text.split_once("{{").and_then(|(_, rest)| rest.split_once("}}")).map_or("", |(action, _)| action);
    format!("{{{{{}}}}}", action.chars().take(80).collect::<String>())
}

fn convert(value: &Value) -> gotmpl::Value {
    match value {
        Value::Null => gotmpl::Value::Nil,
        Value::Bool(flag) => gotmpl::Value::Bool(*flag),
        Value::Number(number) => gotmpl::Value::Int(number.as_i64().unwrap_or_default()),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(entries) => {
            entries.iter().map(|(k, v)| (k.clone(), convert(v))).collect::<BTreeMap<_, _>>().into()
        }
    }
}

struct Capped(String);

impl fmt::Write for Capped {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_OUTPUT { Err(fmt::Error) } else { Ok(()) }
    }
}
