//! The single values of an output, each under a name such as `output.scores[1]`.

use serde_json::Value;

use crate::agreement::{Tolerance, embedding, is_incidental, norm};
use crate::excerpt;
use crate::output::Output;

/// Of a list or an object, and of all that a distribution is kept for.
pub const MOST_PARTS: usize = 8;

/// The part that is a generated text's length.
pub(crate) const WORDS: &str = "words";

pub fn visit(output: &Output, tolerance: &Tolerance, take: &mut dyn FnMut(&str, &Value)) {
    match output {
        Output::Value(value) => visit_value("output", value, tolerance, take),
        Output::Generated(text) => {
            let end = match (text.tools.first(), text.is_cut) {
                (Some((name, _)), _) => &format!("calls {name}"),
                (None, true) => "cut short",
                (None, false) if text.words() == 0 => "empty",
                (None, false) => "complete",
            };
            take("ending", &end.into());
            take(WORDS, &(text.words() as f64).into());
        }
    }
}

fn visit_value(
    name: &str,
    value: &Value,
    tolerance: &Tolerance,
    take: &mut dyn FnMut(&str, &Value),
) {
    match value {
        Value::Array(_) if let Some(vector) = embedding(value) => {
            take(&format!("norm of {name}"), &norm(&vector).into());
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate().take(MOST_PARTS) {
                visit_value(&format!("{name}[{index}]"), item, tolerance, take);
            }
        }
        Value::Object(fields) => {
            let counted = fields.iter().filter(|(it, _)| !tolerance.ignores(it));
            for (field, item) in counted.take(MOST_PARTS) {
                let name = format!("{name}.{}", excerpt(field, 40));
                visit_value(&name, item, tolerance, take);
            }
        }
        Value::String(text) if is_incidental(text) => {}
        _ => take(name, value),
    }
}
