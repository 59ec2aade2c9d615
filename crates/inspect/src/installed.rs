//! Where Salver is installed, and with which settings.

use salver_api::Kind;
use salver_cluster::flags::PlanFlags;
use salver_cluster::names::OPERATOR;
use salver_cluster::objects::{WebhookConfiguration, Workload};
use salver_plan::{Installation, Key};
use serde::Deserialize;

use crate::error::Result;
use crate::kserve;
use crate::reader::Reader;

/// The namespace of Salver's operator, or else that of KServe's, or else the default.
pub async fn home(reader: &Reader) -> Result<String> {
    if let Some(home) = namespace(reader).await? {
        return Ok(home);
    }
    let configurations = kserve::webhook_configurations(reader).await?;
    let kserves = configurations.iter().find_map(|manifest| {
        let configuration = WebhookConfiguration::of(manifest);
        configuration.namespace().map(str::to_owned)
    });
    Ok(kserves.unwrap_or(Installation::default().namespace))
}

/// The namespace of Salver's operator, if Salver is installed.
pub async fn namespace(reader: &Reader) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Binding {
        #[serde(default)]
        subjects: Vec<Subject>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Subject {
        namespace: String,
    }
    let key = Key::new(Kind::ClusterRoleBinding, "", OPERATOR);
    let binding: Option<Binding> = reader.get(&key).await?;
    let subject = binding.map(|binding| binding.subjects.into_iter().next().unwrap_or_default());
    Ok(subject.map(|subject| subject.namespace))
}

pub async fn operator(reader: &Reader, home: &str) -> Result<Option<Workload>> {
    reader
        .get(&Key::new(Kind::Deployment, home, OPERATOR))
        .await
}

/// What the operator in `home` plans with, if one runs there.
pub async fn settings(reader: &Reader, home: &str) -> Result<Option<Installation>> {
    Ok(operator(reader, home).await?.map(|operator| {
        let containers = operator.spec.template.spec.containers;
        let container = containers.into_iter().next().unwrap_or_default();
        let mut arguments = PlanFlags::from_environment(&container);
        arguments.extend(container.args);
        PlanFlags::among(&arguments).installation(home, &container.image)
    }))
}
