//! What objects can be looked up by, besides their names.

use salver_api::{Kind, keys};
use serde_json::Value;

use crate::Key;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tag {
    /// Its labels say that it was made for this object.
    For(Key),
    /// An LLMInferenceService that may use a config of this name.
    Config(String),
    /// An LLMInferenceService in this namespace and routing group.
    Group(String, String),
    /// An LLMInferenceService in this namespace that serves a model of this name.
    Model(String, String),
}

impl Tag {
    pub(crate) fn all(kind: Kind, object: &Value) -> Vec<Tag> {
        let mut tags = Vec::from_iter(made_for(kind, object).map(Tag::For));
        if kind == Kind::LlmService {
            let namespace = || object["metadata"]["namespace"].as_str().unwrap_or_default().to_owned();
            let (spec, status) = (&object["spec"], &object["status"]);
            tags.extend(names(&spec["baseRefs"]).chain(names(&status["appliedConfigs"])).map(Tag::Config));
            let models = names(&spec["model"]["lora"]["adapters"]).chain(text(&spec["model"]["name"]));
            tags.extend(models.map(|model| Tag::Model(namespace(), model)));
            tags.extend(text(&spec["router"]["route"]["group"]).map(|group| Tag::Group(namespace(), group)));
        }
        tags
    }
}

fn made_for(kind: Kind, object: &Value) -> Option<Key> {
    let namespace = match kind {
        Kind::ClusterRoleBinding => &object["subjects"][0]["namespace"],
        _ => &object["metadata"]["namespace"],
    };
    let labels = &object["metadata"]["labels"];
    let named = |kind, name: &Value| Some(Key::new(kind, namespace.as_str()?, name.as_str()?));
    // An LLM's children may bear another service's name, which is how its pods join that one's pool.
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let owner = owners.find(|owner| owner["kind"] == Kind::LlmService.name()).map(|owner| &owner["name"]);
    let llm = owner.unwrap_or(&labels[keys::NAME_LABEL]);
    let is_llm = labels[keys::PART_OF_LLM.0] == keys::PART_OF_LLM.1;
    named(Kind::InferenceService, &labels[keys::SERVICE_LABEL])
        .or_else(|| named(Kind::LlmService, llm).filter(|_| is_llm))
        .or_else(|| named(Kind::Gateway, &labels[keys::GATEWAY_LABEL]))
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn names(list: &Value) -> impl Iterator<Item = String> {
    list.as_array().into_iter().flatten().filter_map(|item| text(&item["name"]))
}
