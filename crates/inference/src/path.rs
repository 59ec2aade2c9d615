//! The paths of the two protocols.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// `instances` in, `predictions` out.
    V1,
    /// The Open Inference Protocol.
    V2,
}

#[derive(Debug, PartialEq)]
pub enum InferencePath<'a> {
    Live,
    Ready,
    ServerMetadata,
    ModelList,
    Model(ModelPath<'a>),
    /// A path of neither protocol, such as a runtime's own API.
    Other,
}

#[derive(Debug, PartialEq)]
pub struct ModelPath<'a> {
    pub protocol: Protocol,
    pub name: &'a str,
    /// What follows the name.
    pub rest: &'a str,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Infer,
    Explain,
    Ready,
    Metadata,
    Other,
}

impl<'a> InferencePath<'a> {
    pub fn parse(path: &'a str) -> Self {
        match path.strip_suffix('/').unwrap_or(path) {
            "" | "/v2/health/live" => Self::Live,
            "/v2/health/ready" => Self::Ready,
            "/v2" => Self::ServerMetadata,
            "/v1/models" | "/v2/models" => Self::ModelList,
            _ => ModelPath::parse(path).map_or(Self::Other, Self::Model),
        }
    }
}

impl<'a> ModelPath<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let (protocol, tail) = [Protocol::V1, Protocol::V2]
            .into_iter()
            .find_map(|protocol| Some((protocol, path.strip_prefix(protocol.prefix())?)))?;
        let (name, rest) = tail.split_at(tail.find(['/', ':']).unwrap_or(tail.len()));
        let action = match (protocol, rest.strip_suffix('/').unwrap_or(rest)) {
            (Protocol::V1, ":predict") | (Protocol::V2, "/infer") => Action::Infer,
            (Protocol::V1, ":explain") => Action::Explain,
            (Protocol::V1, "") | (Protocol::V2, "/ready") => Action::Ready,
            (Protocol::V1, "/metadata") | (Protocol::V2, "") => Action::Metadata,
            _ => Action::Other,
        };
        Some(Self {
            protocol,
            name,
            rest,
            action,
        })
    }
}

impl ModelPath<'_> {
    /// Whether it asks if the model, or one version of it, is ready.
    pub fn is_readiness_check(&self) -> bool {
        self.action == Action::Ready
            || (self.rest.starts_with("/versions/") && self.rest.ends_with("/ready"))
    }
}

impl Protocol {
    pub fn model_path(self, model: &str, rest: &str) -> String {
        format!("{}{model}{rest}", self.prefix())
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::V1 => "/v1/models/",
            Self::V2 => "/v2/models/",
        }
    }

    /// What follows the model's name in a request for a prediction.
    pub fn infer_suffix(self) -> &'static str {
        match self {
            Self::V1 => ":predict",
            Self::V2 => "/infer",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_name_a_model_and_an_action() {
        for (path, protocol, action) in [
            ("/v1/models/iris:predict", Protocol::V1, Action::Infer),
            ("/v1/models/iris:explain", Protocol::V1, Action::Explain),
            ("/v1/models/iris", Protocol::V1, Action::Ready),
            ("/v1/models/iris/metadata", Protocol::V1, Action::Metadata),
            ("/v1/models/iris/infer", Protocol::V1, Action::Other),
            ("/v2/models/iris/infer", Protocol::V2, Action::Infer),
            ("/v2/models/iris/ready", Protocol::V2, Action::Ready),
            ("/v2/models/iris/", Protocol::V2, Action::Metadata),
            (
                "/v2/models/iris/versions/2/infer",
                Protocol::V2,
                Action::Other,
            ),
        ] {
            let InferencePath::Model(route) = InferencePath::parse(path) else {
                panic!("{path} names no model")
            };
            assert_eq!(
                (route.protocol, route.name, route.action),
                (protocol, "iris", action),
                "{path}"
            );
        }
        assert_eq!(
            InferencePath::parse("/v1/models/"),
            InferencePath::ModelList
        );
        assert_eq!(
            InferencePath::parse("/openai/v1/models/iris"),
            InferencePath::Other
        );
    }
}
