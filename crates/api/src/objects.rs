//! The derives that every part of a kind has, and the accessors that every service has.

/// Declares structs whose fields are camel case in JSON, and are left out when `None`.
macro_rules! objects {
    ($($item:item)*) => {$(
        #[serde_with::skip_serializing_none]
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

/// Gives a kind the accessors of its `metadata`.
macro_rules! named {
    ($kind:ty) => {
        impl $kind {
            pub fn name(&self) -> &str {
                self.metadata.name.as_deref().unwrap_or_default()
            }

            pub fn namespace(&self) -> &str {
                self.metadata.namespace.as_deref().unwrap_or("default")
            }

            pub fn annotation(&self, key: &str) -> Option<&str> {
                self.metadata
                    .annotations
                    .as_ref()?
                    .get(key)
                    .map(String::as_str)
            }
        }
    };
}

pub(crate) use named;
pub(crate) use objects;
