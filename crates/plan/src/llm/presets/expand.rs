//! Expands the Go templates in a merged spec.
//!
//! Each string is expanded by itself, so a value can never become part of the spec's structure.
//! Inside a string that is a shell script or holds JSON it still could become syntax, and there it
//! is refused.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use salver_api::Kind;
use salver_api::config::Ingress;
use salver_api::convert::ToJson;
use salver_api::json::each;
use salver_api::schema::Schema;
use serde_json::{Value, json};

use super::functions::dialect;
use crate::core::View;
use crate::core::go_template::{Data, first_action};
use crate::llm::{Context, names, shell};

/// In a trial expansion, this surrounds the name of a field whose value a shell would read as
/// syntax.
const SHELL_MARK: char = '\u{E000}';
const JSON_MARK: char = '\u{E001}';

/// `own` is the service's spec as written. A string there is a template only if it uses our data or
/// functions, since chat templates have the same braces.
pub(super) fn expand(mut spec: Value, own: &Value, cx: &Context) -> Result<Value, String> {
    static OURS: LazyLock<Regex> = LazyLock::new(|| {
        let field = r"(?:[^}]*[\s($])?\.(?:ObjectMeta|Spec|GlobalConfig|Name|Namespace|Labels|Annotations)\b";
        Regex::new(&format!(
            r"\{{\{{(?:{field}|-?\s*(?:`|ChildName |shutdownTimeout |kvTransferConfig ))"
        ))
        .expect("it is valid")
    });
    let mut verbatim = HashSet::new();
    each_string(own, &mut |text| {
        if text.contains("{{") && !OURS.is_match(text) {
            verbatim.insert(text.to_owned());
        }
    });
    let metadata = cx.service.metadata.to_json();
    // Other templates print the model's name, so its own comes first.
    if spec["model"]["name"]
        .as_str()
        .is_some_and(|name| name.contains("{{"))
    {
        Expander::new(&metadata, &spec, &verbatim, cx.view).value(&mut spec["model"]["name"])?;
    }
    Expander::new(&metadata, &spec, &verbatim, cx.view).value(&mut spec)?;
    Ok(spec)
}

/// Expands a config's spec for a service that has every part, to find the templates that can never
/// work.
pub(in crate::llm) fn try_templates(mut spec: Value, view: &View) -> Result<(), String> {
    let pod = json!({"containers": [{"name": "main"}]});
    let parallelism =
        json!({"tensor": 1, "pipeline": 1, "data": 1, "dataLocal": 1, "dataRPCPort": 1});
    let workload =
        json!({"replicas": 1, "parallelism": parallelism, "template": pod, "worker": pod});
    let mut sample = json!({"model": {"name": "model", "uri": "hf://model"}, "prefill": workload, "tracing": {}});
    sample["router"] = json!({"route": {}, "gateway": {}, "scheduler": {"template": pod}});
    crate::core::merge::strategic(&mut sample, workload);
    let (metadata, verbatim) = (
        json!({"name": "service", "namespace": "namespace"}),
        HashSet::new(),
    );
    let mut expander = Expander::new(&metadata, &sample, &verbatim, view);
    expander.is_trial = true;
    expander.value(&mut spec)
}

struct Expander<'a> {
    fields: Value,
    data: Data,
    marked: OnceCell<Data>,
    verbatim: &'a HashSet<String>,
    /// The strings seen so far that a shell will read.
    scripts: HashSet<String>,
    /// A sample has no labels or annotations, and their absence is no fault.
    is_trial: bool,
}

impl<'a> Expander<'a> {
    fn new(
        metadata: &Value,
        spec: &Value,
        verbatim: &'a HashSet<String>,
        view: &View,
    ) -> Expander<'a> {
        let fields = fields(metadata, spec, view);
        let data = Data::with_dialect(&fields, dialect);
        Expander {
            fields,
            data,
            marked: OnceCell::new(),
            verbatim,
            scripts: HashSet::new(),
            is_trial: false,
        }
    }

    fn value(&mut self, value: &mut Value) -> Result<(), String> {
        self.scripts.extend(scripts(value));
        match value {
            Value::String(text) => self.text(text)?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.value(item))?,
            Value::Object(entries) => {
                entries
                    .values_mut()
                    .try_for_each(|entry| self.value(entry))?;
                for (mut key, entry) in std::mem::take(entries) {
                    self.text(&mut key)?;
                    entries.insert(key, entry);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn text(&self, text: &mut String) -> Result<(), String> {
        if !text.contains("{{") || self.verbatim.contains(text) {
            return Ok(());
        }
        let source = trimmed(text);
        let blame = |cause: String| format!("in the text with {}: {cause}", first_action(text));
        let expanded = match self.data.render(&source) {
            Err(cause)
                if self.is_trial
                    && !cause.contains("parse")
                    && ["Labels", "Annotations"]
                        .iter()
                        .any(|map| text.contains(map)) =>
            {
                return Ok(());
            }
            result => result.map_err(blame)?,
        };
        let (mark, language) = match (self.scripts.contains(text), text.contains("\":")) {
            (true, _) => (Some(SHELL_MARK), "a shell script"),
            (_, is_json) => (is_json.then_some(JSON_MARK), "JSON"),
        };
        if let Some(mark) = mark {
            let marked = self
                .marked
                .get_or_init(|| Data::with_dialect(&marked(&self.fields, ""), dialect));
            if let Some(field) = marked.render(&source).map_err(blame)?.split(mark).nth(1) {
                return Err(format!(
                    "a template puts {field} into {language}, where its value would be read as \
                     syntax; use only letters, digits and -_./:@ in it, or have the config pass \
                     it in a variable"
                ));
            }
        }
        *text = expanded;
        Ok(())
    }
}

/// What `.` is in a template.
fn fields(metadata: &Value, spec: &Value, view: &View) -> Value {
    let service = json!({"metadata": metadata, "spec": spec});
    let mut fields =
        Schema::of_kind(Kind::LlmService).map_or(json!({}), |schema| schema.go_view(&service));
    let ingress = view.config::<Ingress>();
    let text = |field: &str| metadata[field].as_str().unwrap_or_default();
    let pool = spec
        .pointer("/router/scheduler/pool/ref/name")
        .and_then(Value::as_str)
        .filter(|name| !name.is_empty());
    let pool = pool.map_or_else(
        || names::child_name(text("name"), names::POOL_SUFFIX),
        str::to_owned,
    );
    let (gateway_namespace, gateway) = ingress.kserve_ingress_gateway.split_once('/').unwrap_or((
        &view.installation().namespace,
        &ingress.kserve_ingress_gateway,
    ));
    fields["GlobalConfig"] = json!({
        "SystemNamespace": view.installation().namespace,
        "IngressGatewayNamespace": gateway_namespace,
        "IngressGatewayName": gateway,
        "EnableTLS": ingress.llm_tls,
        "ModelBasedRoutingHeaderName": ingress.model_based_routing_header_name,
        "InferencePoolNamespacedName": format!("{}/{pool}", text("namespace")),
    });
    fields["ObjectMeta"] = fields["Metadata"].take();
    // Go promotes the fields of an embedded struct.
    for promoted in ["Name", "Namespace", "Labels", "Annotations", "UID"] {
        fields[promoted] = fields["ObjectMeta"][promoted].clone();
    }
    fields
}

/// `value`, in which each string that could be syntax is replaced by its path between marks.
fn marked(value: &Value, path: &str) -> Value {
    match value {
        Value::String(text) if text.contains(|c: char| c == '"' || c == '\\' || c.is_control()) => {
            format!("{SHELL_MARK}{path}{SHELL_MARK}{JSON_MARK}{path}{JSON_MARK}").into()
        }
        Value::String(text) if !shell::is_plain(text) => {
            format!("{SHELL_MARK}{path}{SHELL_MARK}").into()
        }
        Value::Array(items) => items.iter().map(|item| marked(item, path)).collect(),
        Value::Object(entries) => entries
            .iter()
            .map(|(key, entry)| (key.clone(), marked(entry, &format!("{path}.{key}"))))
            .collect(),
        other => other.clone(),
    }
}

/// The strings that a shell will read, if `node` is a container or a probe.
fn scripts(node: &Value) -> Vec<String> {
    let list = |field: &str| each(&node[field]);
    let words = |field| list(field).filter_map(Value::as_str);
    let Some(script) = shell::script(words("command").chain(words("args"))) else {
        return Vec::new();
    };
    let extra = list("env")
        .filter(|variable| variable["name"] == "VLLM_ADDITIONAL_ARGS")
        .filter_map(|v| v["value"].as_str());
    let arguments = words("args")
        .chain(extra)
        .filter(|_| shell::evaluates_arguments(script));
    arguments.chain([script]).map(str::to_owned).collect()
}

/// Applies `{{-` and `-}}` to spaces alone. KServe expands JSON text, in which a line break is not
/// white space, and the scripts in its presets depend on that.
fn trimmed(source: &str) -> Cow<'_, str> {
    static MARKER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r" *(\{\{)- | -(\}\}) *").expect("it is valid"));
    MARKER.replace_all(source, "$1$2")
}

fn each_string(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| each_string(item, visit)),
        Value::Object(entries) => entries.values().for_each(|entry| each_string(entry, visit)),
        _ => {}
    }
}
