//! The names by which an install's parts find each other.

use std::collections::BTreeSet;

/// The operator's Deployment, ServiceAccount, roles and Lease.
pub const OPERATOR: &str = salver_api::keys::OPERATOR;
/// The field manager of the operator's writes.
pub const MANAGER: &str = "salver";
/// Every object of an install has this label.
pub const PART_OF_INSTALL: (&str, &str) = ("app.kubernetes.io/part-of", "salver");
/// The annotations by which Helm marks an object as a release's.
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
pub const HELM_RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// The namespaces that an install with a limit sees: those that it serves, and its `home`, which
/// holds its presets and configuration.
pub fn with_home<'a>(served: &'a [String], home: &'a str) -> BTreeSet<&'a str> {
    served.iter().map(String::as_str).chain([home]).collect()
}
