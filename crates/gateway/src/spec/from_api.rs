//! What users write, in the gateway's terms. Both feeds read the same.

use salver_api::api_key::{self, parse_expiry};
use salver_api::config::Salver;
use salver_api::gateway;

use super::{Access, ApiKey, Issuer, Limits, Settings, Tracing};

impl Access {
    pub fn of<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        let groups = annotation(gateway::ALLOWED_GROUPS).unwrap_or_default();
        let groups = groups
            .split([',', '\n'])
            .map(str::trim)
            .filter(|it| !it.is_empty());
        Self {
            groups: groups.map(str::to_owned).collect(),
            requires_auth: gateway::requires_auth(annotation),
        }
    }
}

impl ApiKey {
    /// What admission would have rejected grants nothing.
    pub fn of(key: &api_key::ApiKey) -> Option<Self> {
        let (spec, metadata) = (&key.spec, &key.metadata);
        let name = format!("{}/{}", key.namespace(), key.name());
        let count = |count: i64| count.try_into().unwrap_or(0);
        let second = |text: &str| parse_expiry(text).map_or(0, |it| it.as_second());
        // A file has no UID, and keys of one name in two projects must not share a budget.
        let of_file = || format!("{name} {}", spec.sha256.to_ascii_lowercase());
        Some(Self {
            uid: Self::uid_of(&metadata.uid.clone().unwrap_or_else(of_file)),
            name: name.into(),
            created: metadata
                .creation_timestamp
                .as_ref()
                .map_or(0, |it| it.0.as_second()),
            digest: spec.digest()?,
            services: spec.services.as_deref().map(Vec::from),
            expires: spec.expires.as_deref().map(second),
            priority: spec.priority.unwrap_or_default(),
            limits: Limits {
                requests_per_minute: spec.requests_per_minute.map(count),
                tokens_per_minute: spec.tokens_per_minute.map(count),
                budget: spec.budget.as_ref().map(|it| (count(it.tokens), it.period)),
            },
        })
    }
}

impl From<&Salver> for Settings {
    fn from(config: &Salver) -> Self {
        let issuer = |it: &salver_api::config::Issuer| Issuer {
            url: it.url.clone(),
            audience: it.audience.clone(),
            username_claim: it.username_claim.clone(),
            groups_claim: it.groups_claim.clone(),
            authorities: it.certificate_authority.clone(),
        };
        let collector = config.tracing.endpoint.trim_end_matches('/');
        Self {
            issuers: config.auth.issuers.iter().map(issuer).collect(),
            allowed_origins: config.allowed_origins.clone(),
            has_access_log: config.access_log,
            tracing: (!collector.is_empty()).then(|| Tracing {
                url: format!("{}/v1/traces", collector.trim_end_matches("/v1/traces")),
                percent: config.tracing.percent.unwrap_or_default().unsigned_abs(),
            }),
        }
    }
}
