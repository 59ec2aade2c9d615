//! The one conversion between JSON and each large type.
//!
//! serde's code is generic, so it is compiled anew for each deserializer, and in each crate that
//! calls it. A `PodSpec` alone is over a hundred types. These traits have no type parameter, so
//! that code exists once, in this crate. Use them, and not `json!` or `from_value`, for the types
//! below.

use k8s_openapi::api::core::v1::{
    Container, PersistentVolumeClaimSpec, PersistentVolumeSpec, Pod, PodSpec, Probe, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub trait FromJson: Sized {
    fn from_json(json: &Value) -> serde_json::Result<Self>;
}

pub trait ToJson {
    fn to_json(&self) -> Value;
}

/// Implements both traits by serde.
macro_rules! convertible {
    ($($name:ty),* $(,)?) => {$(
        impl $crate::convert::FromJson for $name {
            #[inline(never)]
            fn from_json(json: &serde_json::Value) -> serde_json::Result<Self> {
                serde::Deserialize::deserialize(json)
            }
        }

        impl $crate::convert::ToJson for $name {
            #[inline(never)]
            fn to_json(&self) -> serde_json::Value {
                serde_json::json!(self)
            }
        }
    )*};
}
pub(crate) use convertible;

convertible!(
    Container,
    ObjectMeta,
    PersistentVolumeClaimSpec,
    PersistentVolumeSpec,
    Pod,
    PodSpec,
    Probe,
    Volume
);

impl<T: FromJson> FromJson for Option<T> {
    fn from_json(json: &Value) -> serde_json::Result<Self> {
        (!json.is_null()).then(|| T::from_json(json)).transpose()
    }
}

/// For `deserialize_with`, on a field of one of these types. `flatten` would otherwise bring
/// deserializers of its own.
pub fn from_json<'de, D: Deserializer<'de>, T: FromJson>(deserializer: D) -> Result<T, D::Error> {
    T::from_json(&Value::deserialize(deserializer)?).map_err(D::Error::custom)
}

/// The metadata of an object, which is empty if it is malformed.
pub fn metadata_of(object: &Value) -> ObjectMeta {
    ObjectMeta::from_json(&object["metadata"]).unwrap_or_default()
}
