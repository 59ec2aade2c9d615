//! The manifest for a cluster, and what its user should know before it is applied.

use salver_scaffold::Model;
use serde_json::{Value, json};

use crate::sizing::{self, GPU, GPU_MEMORY, Node};

/// What the user says, in place of a default or a proposal.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    pub runtime: Option<String>,
    pub service_account: Option<String>,
    /// A quantity, such as `16Gi`.
    pub memory: Option<String>,
    pub gpus: Option<u32>,
    /// In bytes, for a GPU whose node does not say.
    pub gpu_memory: Option<u64>,
}

pub struct Draft {
    /// It has no namespace.
    pub manifest: Value,
    /// What was proposed, and why.
    pub notes: Vec<String>,
    /// What is likely to keep it from working.
    pub warnings: Vec<String>,
}

impl Draft {
    /// `uri` is where pods find the model. `nodes` count only for a generative one, and are `None`
    /// if they cannot be known.
    pub fn new(model: &Model, uri: &str, wishes: &Wishes, nodes: Option<&[Node]>) -> Self {
        let mut draft = Self {
            manifest: model.manifest(uri),
            notes: Vec::new(),
            warnings: model.cluster_gaps(wishes.runtime.as_deref()),
        };
        match model.is_generative() {
            true => draft.fit_language_model(model, wishes, nodes),
            false => draft.fit_predictor(wishes),
        }
        draft
    }

    fn fit_predictor(&mut self, wishes: &Wishes) {
        let predictor = &mut self.manifest["spec"]["predictor"];
        if let Some(account) = &wishes.service_account {
            predictor["serviceAccountName"] = json!(account);
        }
        let model = &mut predictor["model"];
        if let Some(runtime) = &wishes.runtime {
            model["runtime"] = json!(runtime);
        }
        if let Some(memory) = &wishes.memory {
            model["resources"] =
                json!({"requests": {"memory": memory}, "limits": {"memory": memory}});
        }
        if let Some(gpus @ 1..) = wishes.gpus {
            model["resources"]["limits"][GPU] = json!(gpus.to_string());
        }
    }

    fn fit_language_model(&mut self, model: &Model, wishes: &Wishes, nodes: Option<&[Node]>) {
        let size = sizing::propose(
            model.weight_bytes,
            model.config.as_ref(),
            wishes.into(),
            nodes,
        );
        self.notes.extend(size.notes);
        self.warnings.extend(size.warning);
        let spec = &mut self.manifest["spec"];
        // With no limit, an estimate that is too low kills nothing.
        let mut main = json!({"name": "main", "resources": {"requests": {"memory": size.memory}}});
        if size.gpus > 0 {
            main["resources"]["limits"][GPU] = json!(size.gpus.to_string());
        }
        if size.gpus > 1 {
            spec["parallelism"] = json!({"tensor": size.gpus});
        }
        spec["template"] = json!({"containers": [main]});
        if let Some(label) = size.only_gpu_memory {
            spec["template"]["nodeSelector"] = json!({GPU_MEMORY: label});
        }
        if let Some(account) = &wishes.service_account {
            spec["template"]["serviceAccountName"] = json!(account);
        }
        if let Some(runtime) = &wishes.runtime {
            spec["runtime"] = json!(runtime);
        }
    }
}

impl From<&Wishes> for sizing::Given {
    fn from(wishes: &Wishes) -> Self {
        Self {
            memory: wishes.memory.clone(),
            gpus: wishes.gpus,
            gpu_memory: wishes.gpu_memory,
        }
    }
}
