//! Go templates, with caps on their work and output. Anyone who may write a service can write one.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use gotmpl::{MissingKey, Template, TemplateError};
use regex::Regex;
use serde_json::Value;

const MAX_SOURCE: usize = 256 << 10;
/// The parser recurses on each `else if`, and its own limit on depth does not count those.
const MAX_ELSES: usize = 64;
const MAX_ITERATIONS: usize = 1000;
/// For all the templates that one `Data` renders: the text that they make, and the source that they
/// run. That of a template with a range counts once for each iteration that it is allowed.
const MAX_OUTPUT: usize = 4 << 20;
const MAX_WORK: usize = 1 << 20;
/// The work that one template with a range is allowed.
const MAX_LOOPING_WORK: usize = 128 << 10;
/// A call of a printer runs a template of its own.
const PRINT_WORK: usize = 256;
/// The built-in functions that can return more text than they are given, and what one call may be
/// given.
const PRINTERS: [&str; 6] = ["print", "printf", "println", "html", "js", "urlquery"];
const MAX_PRINTED: usize = 64 << 10;
const MAX_VERBS: usize = 64;

/// What a template sees as `.`, under Go's field names.
pub(crate) struct Data {
    root: gotmpl::Value,
    dialect: fn(Template) -> Template,
    output: Budget,
    work: Budget,
}

/// The bytes of `source` that are not plain text. Braces in a literal or a comment end no action.
fn length_of_actions(source: &str) -> usize {
    let (mut rest, mut text) = (source.as_bytes(), 0);
    let (mut is_action, mut closer): (bool, Option<&[u8]>) = (false, None);
    while let Some(first) = rest.first() {
        let mut step = 1;
        match closer {
            Some(end) if rest.starts_with(end) => (closer, step) = (None, end.len()),
            Some(b"\"" | b"'") if *first == b'\\' => step = 2,
            Some(_) => {}
            None if rest.starts_with(if is_action { b"}}" } else { b"{{" }) => {
                (is_action, step) = (!is_action, 2)
            }
            None if !is_action => text += 1,
            None if rest.starts_with(b"/*") => (closer, step) = (Some(b"*/".as_slice()), 2),
            None => closer = b"\"'`".contains(first).then(|| &rest[..1]),
        }
        rest = rest.get(step..).unwrap_or_default();
    }
    source.len() - text
}

impl Data {
    pub fn new(fields: &Value) -> Data {
        Data::with_dialect(fields, |template| template.missing_key(MissingKey::Invalid))
    }

    /// `dialect` sets the functions and options that templates run with.
    pub fn with_dialect(fields: &Value, dialect: fn(Template) -> Template) -> Data {
        Data {
            root: convert(fields),
            dialect,
            output: Budget::new(MAX_OUTPUT),
            work: Budget::new(MAX_WORK),
        }
    }

    /// A field or key that is not there is an error, where Go would print `<no value>`.
    pub fn render(&self, source: &str) -> Result<String, String> {
        let mut output = Capped(String::new(), &self.output);
        match self.parse(source)?.execute_fmt(&mut output, &self.root) {
            Err(_) if self.output.is_spent() => Err(format!(
                "the templates' output passes the limit of {} MiB",
                MAX_OUTPUT >> 20
            )),
            Err(TemplateError::RangeIterLimit) => Err(format!(
                "a template with a range may run {MAX_ITERATIONS} iterations, and {} KiB of \
                 actions in all",
                MAX_LOOPING_WORK >> 10
            )),
            Err(error) => Err(error.to_string()),
            Ok(()) if output.0.contains("<no value>") => {
                Err("it refers to a field, label or annotation that is not set".to_owned())
            }
            Ok(()) => Ok(output.0),
        }
    }

    fn parse(&self, source: &str) -> Result<Template, String> {
        static KEYWORD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{\{[-\s]*(else|range)").expect("it is valid"));
        let count = |keyword: &str| {
            KEYWORD
                .find_iter(source)
                .filter(|found| found.as_str().ends_with(keyword))
                .count()
        };
        if source.len() > MAX_SOURCE {
            return Err(format!(
                "the template is longer than the limit of {} KiB",
                MAX_SOURCE >> 10
            ));
        }
        if count("else") > MAX_ELSES {
            return Err(format!(
                "the template passes the limit of {MAX_ELSES} else branches"
            ));
        }
        let actions = length_of_actions(source);
        let iterations = (MAX_LOOPING_WORK / actions.max(1)).clamp(1, MAX_ITERATIONS);
        let too_much = || {
            format!(
                "the templates pass the limit of {} MiB of actions run",
                MAX_WORK >> 20
            )
        };
        if !self
            .work
            .spend(PRINT_WORK + actions * if count("range") > 0 { iterations } else { 1 })
        {
            return Err(too_much());
        }
        let mut template = (self.dialect)(Template::new("").max_range_iters(iterations as u64));
        for name in PRINTERS.into_iter().filter(|name| source.contains(name)) {
            let (output, work) = (self.output.clone(), self.work.clone());
            template = template.func(name, move |arguments| match work.spend(PRINT_WORK) {
                true => print(name, arguments, &output),
                false => Err(TemplateError::Exec(too_much())),
            });
        }
        let template = template.parse(source).map_err(|error| error.to_string())?;
        // Templates that call each other can double their work with each line.
        if template.templates().is_empty() {
            Ok(template)
        } else {
            Err("define and block are not supported".to_owned())
        }
    }

    /// Expands each string in `value` by itself, so that what is put in can never become structure.
    pub fn expand(&self, value: &mut Value) -> Result<(), String> {
        match value {
            Value::String(text) if text.contains("{{") => {
                *text = self
                    .render(text)
                    .map_err(|cause| format!("{}: {cause}", first_action(text)))?;
                Ok(())
            }
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.expand(item)),
            Value::Object(entries) => entries
                .values_mut()
                .try_for_each(|entry| self.expand(entry)),
            _ => Ok(()),
        }
    }
}

/// Enough to find the template by, without the text around it, which may be confidential.
pub(crate) fn first_action(text: &str) -> String {
    let action = text
        .split_once("{{")
        .and_then(|(_, rest)| rest.split_once("}}"))
        .map_or("", |(action, _)| action);
    format!("{{{{{}}}}}", action.chars().take(80).collect::<String>())
}

fn convert(value: &Value) -> gotmpl::Value {
    match value {
        Value::Null => gotmpl::Value::Nil,
        Value::Bool(flag) => gotmpl::Value::Bool(*flag),
        Value::Number(number) => gotmpl::Value::Int(number.as_i64().unwrap_or_default()),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(entries) => entries
            .iter()
            .map(|(k, v)| (k.clone(), convert(v)))
            .collect::<BTreeMap<_, _>>()
            .into(),
    }
}

/// Calls the built-in function `name`, which only a template can reach, and charges for its result.
fn print(
    name: &str,
    arguments: &[gotmpl::Value],
    budget: &Budget,
) -> gotmpl::Result<gotmpl::Value> {
    let (allowance, format) = (
        Budget::new(MAX_PRINTED),
        arguments.first().filter(|_| name == "printf"),
    );
    if !arguments
        .iter()
        .all(|argument| allowance.spend(argument.to_string().len()))
        || format.is_some_and(|format| format.to_string().matches('%').count() > MAX_VERBS)
    {
        let limit = format!("{} KiB and {MAX_VERBS} verbs", MAX_PRINTED >> 10);
        return Err(TemplateError::Exec(format!(
            "the arguments of {name} pass the limit of {limit}"
        )));
    }
    let call = (0..arguments.len()).fold(name.to_owned(), |call, index| {
        format!("{call} (index . {index})")
    });
    let mut output = Capped(String::new(), budget);
    Template::new("")
        .parse(&format!("{{{{{call}}}}}"))?
        .execute_fmt(&mut output, &arguments.to_vec().into())?;
    Ok(output.0.into())
}

/// The bytes that are left.
#[derive(Clone)]
struct Budget(Arc<AtomicUsize>);

impl Budget {
    fn new(bytes: usize) -> Budget {
        Budget(Arc::new(AtomicUsize::new(bytes + 1)))
    }

    /// Returns whether there were that many.
    fn spend(&self, bytes: usize) -> bool {
        self.0
            .store(self.0.load(Relaxed).saturating_sub(bytes), Relaxed);
        !self.is_spent()
    }

    fn is_spent(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}

struct Capped<'a>(String, &'a Budget);

impl fmt::Write for Capped<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.1
            .spend(text.len())
            .then(|| self.0.push_str(text))
            .ok_or(fmt::Error)
    }
}
