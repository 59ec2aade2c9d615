//! Why a cluster could not be inspected, and what to do about it.

use salver_cluster::ApiError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the cluster: {0}")]
    Unreachable(ApiError),
    #[error("cannot {0}: {1}")]
    Request(String, ApiError),
    #[error("this KServe does not serve {0}")]
    KServeIsTooOld(&'static str),
    #[error("{0}")]
    Input(String),
    #[error("there is no service {0}")]
    NoSuchService(String),
    #[error("this cluster has no serving.kserve.io CRDs")]
    NotInstalled,
}

impl Error {
    pub fn help(&self) -> Option<&'static str> {
        Some(match self {
            Error::Unreachable(_) => "check that `kubectl get namespaces` works",
            Error::Request(_, error) if error.is_unauthorized() || error.is_forbidden() => {
                "this needs the rights of a cluster administrator"
            }
            Error::Request(..) => "it is safe to run the command again",
            Error::KServeIsTooOld(_) => "upgrade KServe to v0.20 first",
            Error::NoSuchService(_) => "`salver status -A` lists them all",
            Error::NotInstalled => "run `salver install`",
            Error::Input(_) => return None,
        })
    }
}

/// Adds to a request's error what the request was for.
pub trait Doing<T> {
    fn doing(self, what: impl ToString) -> Result<T>;
}

impl<T> Doing<T> for Result<T, ApiError> {
    fn doing(self, what: impl ToString) -> Result<T> {
        self.map_err(|error| match error {
            ApiError::Transport(_) | ApiError::TimedOut => Error::Unreachable(error),
            _ => Error::Request(what.to_string(), error),
        })
    }
}
