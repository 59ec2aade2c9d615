//! What live workloads and their pods say about a service.

pub(crate) mod deployment;
pub(crate) mod pods;

use salver_api::Reason;
use salver_api::config::{Initializer, OciMode};

use crate::core::View;
use crate::core::conditions::Verdict;

/// What a workload and its pods show.
pub(crate) struct Observed {
    /// Whether a request will be served.
    pub ready: Verdict,
    /// Whether the newest spec is what serves it.
    pub latest: Verdict,
    /// Its pods, the newest first.
    pub pods: Vec<pods::PodHealth>,
}

pub(crate) fn image_volume_caveat(view: &View) -> Option<Verdict> {
    let minor = view
        .minor_version()
        .filter(|_| view.config::<Initializer>().oci_mode() == Some(OciMode::Native))?;
    let (reason, caveat) = match minor {
        ..31 => (
            Reason::ImageVolumeUnsupported,
            "has no image volumes; use the OCI mode modelcar",
        ),
        31..33 => (
            Reason::ImageVolumeSubPathUnsupported,
            "cannot mount a folder of an image volume; that needs 1.33",
        ),
        33..35 => (
            Reason::ImageVolumeAlpha,
            "has image volumes only with the feature gate ImageVolume",
        ),
        _ => return None,
    };
    Some(Verdict::no(
        reason,
        format!("Kubernetes 1.{minor} {caveat}"),
    ))
}
