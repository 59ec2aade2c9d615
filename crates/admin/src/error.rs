//! Why a command stopped, and what to do about it.

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] salver_inspect::Error),
    #[error(
        "KServe is installed on this cluster, and two controllers would fight over its services"
    )]
    KServeIsPresent,
    #[error("Salver is already installed in namespace {0}")]
    Elsewhere(String),
    #[error(
        "Salver was installed by the Helm release {release}; upgrade it with `helm upgrade \
         {release} -n {namespace} CHART`"
    )]
    Helm { release: String, namespace: String },
    #[error("this cluster has Salver {live}, which is newer than {wanted}")]
    Downgrade { live: String, wanted: String },
    #[error(
        "the namespace {0} is being deleted, and Salver's webhooks and finalizers keep that from \
         ending"
    )]
    Terminating(String),
    #[error(
        "{0} is asleep, and no pod of it could be created; without Salver it would wake with no \
         model"
    )]
    CannotWake(String),
    #[error(
        "without the gateway, anyone could call these services, which require authentication: {0}"
    )]
    WouldUnprotect(String),
    #[error("KServe is not installed on this cluster")]
    KServeIsAbsent,
    #[error("KServe's {0} no longer exists, so there is nothing to hand back to")]
    KServeIsRetired(String),
    #[error("this cluster was not taken over from KServe")]
    NotTakenOver,
    #[error("a takeover or a handback has not finished")]
    Unfinished,
    #[error("stopped before changing anything, because of what is listed above")]
    Objection,
    #[error("the cluster cannot pull the image {image}: {cause}")]
    ImagePull { image: String, cause: String },
    #[error("{0} keeps failing: {1}")]
    Crash(String, String),
    #[error("timed out: {0}")]
    Timeout(String),
    #[error("{0}")]
    Input(String),
}

impl Error {
    pub fn help(&self) -> Option<&'static str> {
        Some(match self {
            Error::Cluster(error) => return error.help(),
            Error::Timeout(_) => "it is safe to run the command again",
            Error::KServeIsPresent => {
                "see what would change with `salver diff`, then run `salver takeover`"
            }
            Error::KServeIsAbsent => "run `salver install`",
            Error::Elsewhere(_) => {
                "leave out -n to upgrade it there, or run `salver uninstall` first"
            }
            Error::Helm { .. } => {
                "to do without Helm, run `helm uninstall` first; it keeps the services"
            }
            Error::Downgrade { .. } => {
                "install with that version's `salver`, or pass --allow-downgrade"
            }
            Error::Terminating(_) => {
                "run `salver uninstall`, which keeps the services, and install once the namespace \
                 has gone"
            }
            Error::CannotWake(_) => {
                "see why with `salver status`, then mend or delete that service"
            }
            Error::WouldUnprotect(_) => {
                "delete them, or annotate them with salver.dev/auth=none; `uninstall` and `handback` also take --force"
            }
            Error::KServeIsRetired(_) => {
                "create it again with no replicas, from KServe's manifests, and run this again"
            }
            Error::Unfinished => "run `salver takeover` or `salver handback` to its end",
            Error::Objection => "mend those, or pass --force to go on regardless",
            Error::ImagePull { .. } => {
                "a build from source has no published image: make one with deploy/image.sh, then \
                 load it into the cluster (kind load image-archive) or push it and pass --image"
            }
            Error::NotTakenOver | Error::Crash(..) | Error::Input(_) => return None,
        })
    }
}
