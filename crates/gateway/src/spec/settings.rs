//! What an administrator sets for the whole gateway. It can change while the gateway runs.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub issuers: Vec<Issuer>,
    /// The web pages that may read responses. `*` allows all. With none, each server decides.
    pub allowed_origins: Vec<String>,
    pub has_access_log: bool,
    pub tracing: Option<Tracing>,
}

/// An OpenID Connect provider whose tokens are accepted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Issuer {
    pub url: String,
    pub audience: String,
    pub username_claim: String,
    pub groups_claim: String,
    /// In PEM. With none, the system's are trusted.
    pub authorities: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracing {
    /// Takes OTLP over HTTP.
    pub url: String,
    /// Of the requests that bring no decision of their own.
    pub percent: u32,
}
