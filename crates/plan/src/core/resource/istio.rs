//! The fields that Salver sets on an Istio VirtualService.

use salver_api::StringMap;

specs! {
    pub(crate) struct VirtualServiceSpec {
        pub hosts: Vec<String>,
        pub gateways: Vec<String>,
        pub http: Vec<HttpRule>,
    }

    pub(crate) struct HttpRule {
        pub r#match: Vec<Match>,
        pub rewrite: Option<Rewrite>,
        pub route: [WeightedDestination; 1],
        pub headers: Headers,
    }

    pub(crate) struct Match {
        pub uri: Option<StringMatch>,
        pub authority: StringMatch,
        pub gateways: Vec<String>,
    }

    pub(crate) enum StringMatch {
        Exact(String),
        Prefix(String),
        Regex(String),
    }

    pub(crate) struct Rewrite {
        pub uri: String,
    }

    pub(crate) struct WeightedDestination {
        pub destination: Destination,
        pub weight: i32,
    }

    pub(crate) struct Destination {
        pub host: String,
        pub port: Port,
    }

    pub(crate) struct Port {
        pub number: i32,
    }

    pub(crate) struct Headers {
        pub request: SetHeaders,
    }

    pub(crate) struct SetHeaders {
        pub set: StringMap,
    }
}
