//! Where a model is. A URI may hold a password or a signature, so nothing here prints one.

use std::fmt;

/// A model's location, split at its scheme.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StorageUri<'a> {
    /// With what follows `SCHEME://`.
    Known(Scheme, &'a str),
    /// A scheme that only a ClusterStorageContainer can handle.
    Custom { scheme: &'a str },
    /// It has no scheme.
    Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    S3,
    Gcs,
    HuggingFace,
    Https,
    Http,
    Hdfs,
    WebHdfs,
    ModelScope,
    Pvc,
    File,
    /// An image, which reaches its server as the configuration says.
    Oci,
    OciNative,
    OciFetch,
    OciModelcar,
}

/// A place on a PersistentVolumeClaim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClaimPath<'a> {
    pub claim: &'a str,
    /// What follows the first slash, if there is one.
    pub path: Option<&'a str>,
}

impl<'a> StorageUri<'a> {
    pub fn parse(uri: &'a str) -> StorageUri<'a> {
        let Some((scheme, rest)) = uri.split_once("://") else {
            return StorageUri::Path;
        };
        match Scheme::named(scheme) {
            Some(known) => StorageUri::Known(known, rest),
            None => StorageUri::Custom { scheme },
        }
    }

    pub fn scheme(self) -> Option<Scheme> {
        match self {
            StorageUri::Known(scheme, _) => Some(scheme),
            _ => None,
        }
    }

    pub fn is_any_of(self, schemes: &[Scheme]) -> bool {
        self.scheme()
            .is_some_and(|scheme| schemes.contains(&scheme))
    }

    /// Set if the model is on a claim, which is mounted and never downloaded.
    pub fn claim(self) -> Option<ClaimPath<'a>> {
        let StorageUri::Known(Scheme::Pvc, rest) = self else {
            return None;
        };
        Some(match rest.split_once('/') {
            Some((claim, path)) => ClaimPath {
                claim,
                path: Some(path),
            },
            None => ClaimPath {
                claim: rest,
                path: None,
            },
        })
    }
}

impl Scheme {
    /// The stores from which the storage initializer downloads.
    pub const DOWNLOADED: [Scheme; 8] = [
        Scheme::S3,
        Scheme::Gcs,
        Scheme::HuggingFace,
        Scheme::Https,
        Scheme::Http,
        Scheme::Hdfs,
        Scheme::WebHdfs,
        Scheme::ModelScope,
    ];
    /// The other schemes that an InferenceService may use.
    pub const ATTACHED: [Scheme; 5] = [
        Scheme::Pvc,
        Scheme::File,
        Scheme::Oci,
        Scheme::OciNative,
        Scheme::OciFetch,
    ];

    pub fn named(name: &str) -> Option<Scheme> {
        let all = Scheme::DOWNLOADED.into_iter().chain(Scheme::ATTACHED);
        all.chain([Scheme::OciModelcar])
            .find(|scheme| scheme.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Scheme::S3 => "s3",
            Scheme::Gcs => "gs",
            Scheme::HuggingFace => "hf",
            Scheme::Https => "https",
            Scheme::Http => "http",
            Scheme::Hdfs => "hdfs",
            Scheme::WebHdfs => "webhdfs",
            Scheme::ModelScope => "modelscope",
            Scheme::Pvc => "pvc",
            Scheme::File => "file",
            Scheme::Oci => "oci",
            Scheme::OciNative => "oci+native",
            Scheme::OciFetch => "oci+fetch",
            Scheme::OciModelcar => "oci+modelcar",
        }
    }
}

/// The start of a URI, such as `s3://`.
impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://", self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_split_at_its_first_slash() {
        let claim = |uri| StorageUri::parse(uri).claim().map(|it| (it.claim, it.path));
        assert_eq!(claim("pvc://models"), Some(("models", None)));
        assert_eq!(claim("pvc://models/a/b"), Some(("models", Some("a/b"))));
        assert_eq!(claim("s3://models/pvc://a"), None);
    }

    #[test]
    fn a_uri_has_a_known_scheme_a_custom_one_or_none() {
        assert!(StorageUri::parse("oci+native://a") == StorageUri::Known(Scheme::OciNative, "a"));
        assert!(StorageUri::parse("mine://a") == StorageUri::Custom { scheme: "mine" });
        assert!(StorageUri::parse("/mnt/models") == StorageUri::Path);
    }
}
