//! The derives that every part of a kind has.

/// Declares structs whose fields are camel case on the wire, and are left out when `None`.
macro_rules! objects {
    ($($item:item)*) => {$(
        #[serde_with::skip_serializing_none]
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

pub(crate) use objects;
