//! Why a pull failed, and what to do about it.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::staging::STAGING;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed pull. The message is one line that holds the whole cause and no secret; the next step
/// is the diagnostic's help.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("the storage URI is not valid: {0}")]
    #[diagnostic(help(
        "use an s3://, gs://, hf://, modelscope://, oci://, hdfs:// or http(s):// URI, or a local \
         path"
    ))]
    InvalidUri(&'static str),

    #[error("{what} is not supported")]
    Unsupported {
        what: &'static str,
        #[help]
        help: &'static str,
    },

    #[error("{name} is not valid: {reason}")]
    #[diagnostic(help("correct the variable, or the Secret or annotation that it comes from"))]
    Setting { name: String, reason: String },

    #[error("no usable credentials: {reason}")]
    Credentials {
        reason: String,
        #[help]
        help: &'static str,
    },

    #[error("access denied: {reason}")]
    Denied {
        reason: String,
        #[help]
        help: &'static str,
    },

    #[error("the model {0} is gated")]
    #[diagnostic(help(
        "accept its terms on its Hub page, and set HF_TOKEN to a token of that account"
    ))]
    Gated(String),

    #[error("the {kind} {name:?} does not exist")]
    #[diagnostic(help("check its spelling, and that the endpoint is the right one"))]
    NoBucket { kind: &'static str, name: String },

    #[error("{0} does not exist")]
    #[diagnostic(help("check the URI"))]
    NotFound(String),

    #[error("there are no files at this location")]
    #[diagnostic(help("the path must be a whole file or folder name, and is case-sensitive"))]
    Empty,

    #[error("the image has no files under /models")]
    #[diagnostic(help(
        "a model's image must hold it in that folder, as a modelcar does; an artifact must name \
         its files, as ModelPack and ORAS do"
    ))]
    NoModelInImage,

    #[error("cannot decrypt {name:?}: {reason}")]
    #[diagnostic(help(
        "check that CONFIDENTIAL_RESOURCE_ID names the key that the file was encrypted with"
    ))]
    Decrypt { name: String, reason: &'static str },

    #[error("none of the {0} files passes the allow and ignore patterns")]
    #[diagnostic(help("check STORAGE_ALLOW_PATTERNS and STORAGE_IGNORE_PATTERNS"))]
    AllFiltered(usize),

    #[error("{0}")]
    #[diagnostic(help(
        "check the endpoint, the network and any proxy, then pull again; finished parts are kept"
    ))]
    Network(String),

    #[error("{0}")]
    #[diagnostic(help(
        "name the server's certificate authority in SSL_CERT_FILE or, for S3, in AWS_CA_BUNDLE"
    ))]
    Certificate(String),

    #[error("{0}")]
    #[diagnostic(help("check that the URI and the endpoint point at the model's store"))]
    Protocol(String),

    #[error("{0:?} changed during the download")]
    #[diagnostic(help("wait until its upload has finished, then pull again"))]
    Changed(String),

    #[error("{0:?} changed during the upload")]
    #[diagnostic(help("try again once nothing writes to it"))]
    Edited(PathBuf),

    #[error("{0:?} does not match its published checksum")]
    #[diagnostic(help(
        "pull again; if it recurs, the source holds a damaged copy, or gives false checksums, \
         which SALVER_PULL_VERIFY=false ignores"
    ))]
    Checksum(String),

    #[error("refusing to write {name:?}: {reason}")]
    #[diagnostic(help(
        "every file must stay inside the destination; rename or remove this one at the source"
    ))]
    UnsafePath { name: String, reason: &'static str },

    #[error("the archive cannot be unpacked: {0}")]
    #[diagnostic(help("check that the file is a whole tar or zip archive, as its name says"))]
    Archive(String),

    #[error("the archive unpacks to more than the limit of {0} bytes")]
    #[diagnostic(help(
        "if you trust it, set SALVER_PULL_UNPACK_LIMIT to a larger number of bytes"
    ))]
    UnpackLimit(u64),

    #[error("the disk is full at {}", .0.display())]
    #[diagnostic(help(
        "free some space or use a larger volume; a zip archive needs room for itself and its \
         contents"
    ))]
    DiskFull(PathBuf),

    #[error("cannot use {}: {cause}", path.display())]
    #[diagnostic(help("check the path and its permissions"))]
    Io { path: PathBuf, cause: io::Error },
}

impl Error {
    /// Whether the source could not be reached or is out of service. Any other error is the
    /// source's own verdict, or a mistake in the URI or the settings.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Network(_))
    }

    pub(crate) fn setting(name: &str, reason: impl ToString) -> Self {
        Self::Setting {
            name: name.to_owned(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn at(path: &Path, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                // The user knows the destination, not the names of unfinished files in it.
                Self::DiskFull(path.iter().take_while(|part| *part != STAGING).collect())
            }
            _ => Self::Io {
                path: path.to_owned(),
                cause,
            },
        }
    }
}

/// Ties an I/O error to its path.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::at(path, cause))
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_has_its_own_message() {
        let full = Path::new("/dev/full");
        let error = std::fs::write(full, "weights").at(full).unwrap_err();
        assert_eq!(error.to_string(), "the disk is full at /dev/full");
    }
}
