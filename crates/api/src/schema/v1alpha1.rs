//! The schema of the LLM kinds in their older version.

use super::Schema;
use crate::StringMap;
use crate::llm::convert::{ADAPTERS, CRITICALITIES, NEWER, POOL};
use crate::objects::objects;

objects! {
    struct OldPool {
        selector: StringMap,
        target_port_number: i32,
        extension_ref: Option<OldPicker>,
    }

    struct OldPicker {
        name: String,
        group: Option<String>,
        kind: Option<String>,
        #[schemars(range(min = 1, max = 65535))]
        port_number: Option<i32>,
        #[schemars(extend("enum" = ["FailOpen", "FailClose"]))]
        failure_mode: String,
    }
}

/// The schema of v1alpha1, given that of v1alpha2.
pub(super) fn from_v1alpha2(mut schema: Schema) -> Schema {
    for pointer in NEWER {
        schema.set(pointer, None);
    }
    for model in ["/spec/model", ADAPTERS] {
        schema.set(
            &format!("{model}/criticality"),
            Some(Schema::one_of(&CRITICALITIES)),
        );
    }
    schema.set(POOL, Some(Schema::of::<OldPool>()));
    schema
}
