//! The InferencePool, which tells a gateway which pods there are, and which scheduler picks among
//! them.

use salver_api::Kind;
use salver_api::llm::{PoolSpec, Port};
use serde::Deserialize;

use crate::core::resource::add_ons::AlphaPoolSpec;
use crate::core::{Child, Result};
use crate::llm::{Context, names, workload};

const PICKER_PORT: i32 = 9002;

#[derive(Deserialize)]
struct LivePool {
    spec: PoolSpec,
}

pub fn pool_name(cx: &Context) -> String {
    cx.spec()
        .pool_ref()
        .map_or_else(|| cx.name(names::POOL_SUFFIX), str::to_owned)
}

/// The scheduler's Service, as the pool names it.
pub fn picker_name(cx: &Context) -> Option<String> {
    let spec = match cx.spec().pool_ref() {
        Some(name) => {
            cx.view
                .get(&cx.key(Kind::InferencePool, name))?
                .decode::<LivePool>()
                .ok()?
                .spec
        }
        None => cx.spec().pool_spec()?.clone(),
    };
    Some(spec.endpoint_picker_ref?.name).filter(|name| !name.is_empty())
}

pub fn service_name(cx: &Context) -> String {
    picker_name(cx).unwrap_or_else(|| cx.name("-epp-service"))
}

/// The pool, and a copy in the older API group where the cluster has that, for the gateways that
/// know no other.
pub(super) fn build(cx: &Context) -> Result<Vec<Child>> {
    cx.view.require(Kind::InferencePool, "a scheduler")?;
    let mut spec = cx.spec().pool_spec().cloned().unwrap_or_default();
    if spec.selector.match_labels.is_empty() {
        spec.selector.match_labels = workload::selector(cx);
    }
    if let Some(picker) = spec
        .endpoint_picker_ref
        .as_mut()
        .filter(|picker| picker.kind.as_deref() == Some("Service"))
    {
        picker.port.get_or_insert(Port {
            number: PICKER_PORT,
        });
    }
    let metadata = cx.plain(&pool_name(cx), Some(names::SCHEDULER));
    let has_older_group = cx.view.serves(Kind::AlphaInferencePool);
    let twin =
        has_older_group.then(|| Child::new(metadata.clone(), AlphaPoolSpec::from(spec.clone())));
    Ok([Child::new(metadata, spec)]
        .into_iter()
        .chain(twin)
        .collect())
}
