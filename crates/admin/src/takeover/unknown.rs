//! Finds what a newer KServe has stored, and Salver would ignore.

use salver_api::Kind;
use salver_api::schema::Schema;
use salver_cluster::Collection;
use salver_cluster::objects::Crd;
use salver_inspect::{Reader, Survey, title};
use serde_json::Value;

use crate::error::Result;

/// ModelMesh has its own controller, which goes on running.
const OF_MODEL_MESH: &str = "predictors";

/// A line for each field that Salver's schemas do not take.
pub(super) fn fields(survey: &Survey) -> Vec<String> {
    let mut found = Vec::new();
    for object in survey.owners(Kind::OURS) {
        let (Some(schema), Ok(Value::Object(mut fields))) =
            (Schema::of_kind(object.key.kind), object.decode())
        else {
            continue;
        };
        // Salver writes each status anew.
        fields.retain(|name, _| name != "status");
        let errors = schema.conform(&mut fields.into());
        let name = title(&object.key);
        found.extend(
            errors
                .iter()
                .map(|it| format!("{name} has what Salver would lose: {it}")),
        );
    }
    found
}

/// A line for each of KServe's kinds that has objects, and that Salver lacks.
pub(super) async fn kinds(reader: &Reader) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for crd in reader.list_metadata(&Collection::crds()).await? {
        let Some((plural, Kind::GROUP)) = crd.name.split_once('.') else {
            continue;
        };
        if plural == OF_MODEL_MESH || Kind::OURS.iter().any(|kind| kind.plural() == plural) {
            continue;
        }
        let whole: Option<Crd> = reader.get(&Collection::crds().object(&crd.name)).await?;
        let versions = whole.into_iter().flat_map(|it| it.spec.versions);
        for version in versions.filter(|version| version.storage) {
            let all = Collection::new(&format!("{}/{}", Kind::GROUP, version.name), plural, "");
            if reader.has_any(&all).await? == Some(true) {
                found.push(format!(
                    "there are {}, which Salver would not reconcile",
                    crd.name
                ));
            }
        }
    }
    Ok(found)
}
