//! Releases: the RolloutPolicy that a user writes, and what Salver records of a release.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::StringMap;
use crate::convert::convertible;
use crate::objects::{named, objects};

/// On a service: [`AUTO`], or the name of a RolloutPolicy of its namespace.
pub const ROLLOUT: &str = "salver.dev/rollout";
/// The policy whose fields all have their defaults.
pub const AUTO: &str = "auto";
/// On a service: the revision of a release that is to end so, whatever its evidence.
pub const PROMOTE: &str = "salver.dev/promote";
pub const ABORT: &str = "salver.dev/abort";
/// In a service's `status.annotations`: its [`ReleaseStatus`].
pub const STATUS: &str = "salver.dev/release";

/// On a response: the ReplicaSet whose pod gave it.
pub const VERSION_HEADER: &str = "x-salver-version";
/// The same, among the annotations of a logger's record.
pub const VERSION_KEY: &str = "salver.dev/version";
/// On a copy of a request: the UID of the pod that it is sent to. No caller knows that, so none can
/// keep its own request out of the log.
pub const COPY_HEADER: &str = "x-salver-copy";

/// The defaults of agreement, which `salver compare` shares.
pub const MIN_AGREEMENT: f64 = 0.99;
pub const TOLERANCE: f64 = 0.001;
pub const MIN_COSINE: f64 = 0.99;
/// Two runs of one model disagree so often that a loss of 1% would take 50,000 copies to show.
const MIN_AGREEMENT_OF_TEXT: f64 = 0.9;

objects! {
    /// How an edit of a service is tried, for the services that name it in `salver.dev/rollout`.
    pub struct RolloutPolicy {
        #[serde(default)]
        pub metadata: ObjectMeta,
        #[serde(default)]
        pub spec: Policy,
    }

    pub struct Policy {
        /// With this, the new version first gets copies of live requests.
        pub copies: Option<Copies>,
        /// The percents of real traffic that it gets in turn. The default is `[10, 25, 50]`.
        pub steps: Option<Vec<i32>>,
        /// The least time that a step takes. The default is 60.
        #[schemars(range(min = 0, max = 1000000))]
        pub step_seconds: Option<i32>,
        /// For how long after a pod's first request its latency does not count. The default is 30.
        #[schemars(range(min = 0, max = 1000000))]
        pub warm_up_seconds: Option<i32>,
        /// By how much its share of errors may exceed the stable version's. The default is 0.01.
        pub max_error_increase: Option<f64>,
        /// How many times as long as the stable version it may take. The default is 2.
        pub max_slowdown: Option<f64>,
        /// The share of its outputs that may move to other values. The default is 0.2, and 1 allows
        /// any.
        pub max_output_shift: Option<f64>,
    }

    pub struct Copies {
        /// Of the requests, while there is room for more copies. The default is 100.
        #[schemars(range(min = 1, max = 100))]
        pub percent: Option<i32>,
        /// The share of outputs that must agree. The default is 0.99, or 0.9 for generated text.
        pub min_agreement: Option<f64>,
        /// By how much two numbers may differ, as a share of the larger one or of 1. The default is
        /// 0.001.
        pub tolerance: Option<f64>,
        /// The least cosine of two embeddings that agree. The default is 0.99.
        pub min_cosine: Option<f64>,
        /// The fields of an output that do not count.
        pub ignore: Option<Vec<String>>,
        /// An InferenceService of this namespace, which scores each pair in place of those rules.
        pub judge: Option<String>,
    }
}

convertible!(RolloutPolicy);
named!(RolloutPolicy);

/// The share of real traffic while the new version gets copies.
pub const COPYING: u32 = 0;

impl Policy {
    /// The percent of each step, in order.
    pub fn steps(&self) -> Vec<u32> {
        let real = self.steps.as_deref().unwrap_or(&[10, 25, 50]);
        let copying = self.copies.as_ref().map(|_| COPYING);
        (copying.into_iter())
            .chain(real.iter().map(|percent| percent.unsigned_abs()))
            .collect()
    }

    pub fn step_seconds(&self) -> i64 {
        self.step_seconds.unwrap_or(60).into()
    }

    pub fn warm_up_seconds(&self) -> u64 {
        self.warm_up_seconds.unwrap_or(30).unsigned_abs().into()
    }

    pub fn max_error_increase(&self) -> f64 {
        self.max_error_increase.unwrap_or(0.01)
    }

    pub fn max_slowdown(&self) -> f64 {
        self.max_slowdown.unwrap_or(2.0)
    }

    pub fn max_output_shift(&self) -> f64 {
        self.max_output_shift.unwrap_or(0.2)
    }
}

impl Copies {
    pub fn min_agreement(&self, is_generated: bool) -> f64 {
        self.min_agreement.unwrap_or(match is_generated {
            true => MIN_AGREEMENT_OF_TEXT,
            false => MIN_AGREEMENT,
        })
    }
}

/// One step of a release, in which the gateways compare a component's second version with its
/// first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trial {
    /// Evidence is gathered anew whenever this changes.
    pub id: String,
    pub is_copying: bool,
    pub policy: Policy,
}

/// Where a release stands. Later releases of Salver read it, so a field may be added but never
/// renamed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Release {
    /// A digest of the pod templates that are tried.
    pub revision: String,
    /// A digest of the service as its user wrote it, if an edit of that is part of the release.
    pub spec: Option<String>,
    pub phase: Phase,
    /// The percent of the step that is under way, or that the pods are being started for.
    pub step: u32,
    /// The percent that the new version gets now.
    pub percent: u32,
    /// The second at which the phase began.
    pub since: i64,
    /// Why it was promoted or rejected.
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// It waits for the pods that its step needs.
    #[default]
    Starting,
    Testing,
    Promoted,
    Rejected,
}

/// What the gateways have seen of a component that runs several versions.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Assessment {
    pub component: String,
    /// The [`Trial::id`]. A canary that a person runs has none.
    pub trial: Option<String>,
    /// The stable one first.
    pub versions: Vec<VersionFigures>,
    pub checks: Vec<Check>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionFigures {
    /// Its label in metrics.
    pub name: String,
    pub percent: u32,
    pub requests: u64,
    pub errors: u64,
    pub median_seconds: Option<f64>,
    pub p99_seconds: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub name: String,
    pub result: CheckResult,
    /// What was counted, in words.
    pub evidence: String,
}

/// The check that a short stall of one node could fail, and which so fails a step only at its end.
pub const LATENCY: &str = "latency";

/// The worst comes last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CheckResult {
    Passed,
    #[default]
    Undecided,
    Failed,
}

impl CheckResult {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Undecided => "undecided",
            Self::Failed => "failed",
        }
    }
}

impl Assessment {
    pub fn result(&self) -> CheckResult {
        let results = self.checks.iter().map(|check| check.result);
        results.max().unwrap_or_default()
    }
}

/// The value of [`STATUS`].
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReleaseStatus {
    /// The one under way, or the last one.
    pub release: Option<Release>,
    /// What it waits for, or how it ended.
    pub message: Option<String>,
    /// Of the present step, or of the one in which it ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assessments: Vec<Assessment>,
}

impl ReleaseStatus {
    pub fn of(status_annotations: Option<&StringMap>) -> ReleaseStatus {
        let text = status_annotations.and_then(|all| all.get(STATUS));
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }
}
