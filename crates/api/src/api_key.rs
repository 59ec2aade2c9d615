//! ApiKey: a caller's credential for the services of one namespace, with its limits.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::convert::convertible;
use crate::objects::{named, objects};

/// Begins each secret that Salver makes, so that scanners and the gateway can tell one.
pub const SECRET_PREFIX: &str = "slv_";
/// Begins the name of a pass: a key that a command makes for itself, and deletes when it ends.
pub const PASS_PREFIX: &str = "salver-pass-";
/// Carries a pass's secret to the listener that requires one.
pub const PASS_HEADER: &str = "x-salver-pass";

objects! {
    /// Lets whoever has its secret call services of this namespace.
    pub struct ApiKey {
        #[serde(default)]
        pub metadata: ObjectMeta,
        #[serde(default)]
        pub spec: ApiKeySpec,
        pub status: Option<ApiKeyStatus>,
    }

    pub struct ApiKeySpec {
        /// The SHA-256 of the secret, in hex.
        pub sha256: String,
        /// The services and graphs that it may call. If this is absent, it may call all.
        pub services: Option<Vec<String>>,
        /// When it stops working, such as `2027-06-30T00:00:00Z`.
        pub expires: Option<String>,
        #[schemars(range(min = 0))]
        pub requests_per_minute: Option<i64>,
        /// Of input and output together.
        #[schemars(range(min = 0))]
        pub tokens_per_minute: Option<i64>,
        pub budget: Option<Budget>,
        /// When a model is overloaded, the requests of a higher one go first. The default is 0.
        #[schemars(range(min = -1000000, max = 1000000))]
        pub priority: Option<i32>,
    }

    pub struct Budget {
        /// Of input and output together.
        #[schemars(range(min = 0))]
        pub tokens: i64,
        /// A day or a month of the calendar, in UTC.
        #[schemars(with = "String", extend("enum" = ["Day", "Month"]))]
        pub period: Period,
    }

    pub struct ApiKeyStatus {
        /// What it has used. `salver usage` reads this.
        pub ledger: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Period {
    Day,
    #[default]
    Month,
}

impl Period {
    pub fn noun(self) -> &'static str {
        match self {
            Period::Day => "day",
            Period::Month => "month",
        }
    }
}

convertible!(ApiKey);
named!(ApiKey);

impl ApiKeySpec {
    pub fn digest(&self) -> Option<[u8; 32]> {
        let mut digest = [0; 32];
        hex::decode_to_slice(self.sha256.trim(), &mut digest).ok()?;
        Some(digest)
    }
}

/// A time with its offset, or a date, which stands for its beginning in UTC.
pub fn parse_expiry(text: &str) -> Option<Timestamp> {
    let midnight = || {
        let date: Date = text.parse().ok().filter(|_| text.len() == 10)?;
        Offset::UTC.to_timestamp(date.into()).ok()
    };
    text.parse().ok().or_else(midnight)
}
