//! Facts about this installation of Salver, which come from flags and not from the cluster.

/// A release is built with the place where its image is published.
const REPOSITORY: &str = match option_env!("SALVER_IMAGE_REPOSITORY") {
    Some(published) => published,
    None => "localhost/salver",
};

#[derive(Clone, Debug)]
pub struct Installation {
    /// Where the operator and its configuration live.
    pub namespace: String,
    /// Salver's own image.
    pub image: String,
    pub cluster_domain: String,
    pub presets: Presets,
    /// Where Knative Serving runs, if its webhook is not to say.
    pub knative_namespace: Option<String>,
    /// Set by `salver serve`, which reads a model from any URI or path.
    pub is_local: bool,
    /// Whether Salver's gateway runs in `namespace`.
    pub has_gateway: bool,
}

/// How the presets of LLMInferenceServices are named and guarded.
#[derive(Clone, Debug)]
pub struct Presets {
    /// What comes before `config-llm-` in their names.
    pub prefix: String,
    /// Whether a service stays on the presets that it first had, when the prefix changes.
    pub are_pinned: bool,
    /// Whether deleting one from the operator's namespace is refused.
    pub are_protected: bool,
}

impl Default for Installation {
    fn default() -> Installation {
        Installation {
            namespace: "kserve".to_owned(),
            image: format!("{REPOSITORY}:{}", env!("CARGO_PKG_VERSION")),
            cluster_domain: "cluster.local".to_owned(),
            presets: Presets {
                prefix: "kserve-".to_owned(),
                are_pinned: true,
                are_protected: true,
            },
            knative_namespace: None,
            is_local: false,
            has_gateway: true,
        }
    }
}
