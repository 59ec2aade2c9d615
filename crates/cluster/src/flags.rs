//! The operator's flags that bear on a plan. The operator takes them from its command line, and a
//! command takes them from the operator's Deployment, so that both plan alike.

use clap::ArgAction::Set;
use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::{Args, Command, FromArgMatches};
use salver_api::{Kind, env};
use salver_plan::{Installation, Presets};

use crate::objects::Container;

#[derive(Args)]
pub struct PlanFlags {
    /// The cluster's DNS domain [default: from /etc/resolv.conf, or cluster.local]
    #[arg(long, value_name = "DOMAIN")]
    pub cluster_domain: Option<String>,
    /// Where Knative Serving runs [default: where its webhook does]
    #[arg(long, value_name = "NAME", env = env::KNATIVE_NAMESPACE)]
    knative_namespace: Option<String>,
    /// Use the gateway in the same namespace
    #[arg(long)]
    pub gateway: bool,
    /// Do not add the built-in runtimes, the presets, or with no value either
    #[arg(
        long,
        value_name = "PART,...",
        num_args = 0..=1,
        require_equals = true,
        value_delimiter = ',',
        default_missing_value = "runtimes,presets"
    )]
    no_catalog: Vec<CatalogPart>,
    /// What the names of LLM presets start with
    #[arg(
        long,
        value_name = "TEXT",
        env = env::PRESET_PREFIX,
        default_value_t = Installation::default().presets.prefix
    )]
    preset_prefix: String,
    /// Keep each service on the presets that it first had, when the prefix changes
    #[arg(
        long,
        value_name = "BOOL",
        env = env::PIN_PRESETS,
        default_value = "true",
        action = Set,
        value_parser = BoolishValueParser::new()
    )]
    pin_presets: bool,
    /// Refuse to delete a preset from the operator's namespace
    #[arg(
        long,
        value_name = "BOOL",
        env = env::PROTECT_PRESETS,
        default_value = "true",
        action = Set,
        value_parser = BoolishValueParser::new()
    )]
    protect_presets: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum CatalogPart {
    Runtimes,
    Presets,
}

impl PlanFlags {
    /// Picks these flags out of an operator's arguments. This process's environment has no effect.
    pub fn among(arguments: &[String]) -> PlanFlags {
        let mut command = definition().mut_args(|flag| flag.env(None));
        let mut known = Vec::new();
        for (index, flag) in arguments.iter().enumerate() {
            // A value follows either an equals sign or a space.
            let forms = [index + 1, index + 2].map(|end| arguments.get(index..end));
            let mut forms = forms.into_iter().flatten();
            let is_valid = |form: &&[String]| command.try_get_matches_from_mut(*form).is_ok();
            if flag != "--" {
                known.extend(forms.find(is_valid).unwrap_or_default());
            }
        }
        PlanFlags::from_arg_matches(&command.get_matches_from(known))
            .expect("each flag has been parsed, and the others have defaults")
    }

    /// The flags that mean what a container's environment variables do, which are KServe's too.
    pub fn from_environment(container: &Container) -> Vec<String> {
        let command = definition();
        let flags = command.get_arguments().filter_map(|flag| {
            let (name, variable) = (flag.get_long()?, flag.get_env()?);
            let entry = container
                .env
                .iter()
                .find(|entry| *entry.name == *variable)?;
            let value = entry.value.as_ref()?;
            if flag.get_possible_values().is_empty() {
                return Some(format!("--{name}={value}"));
            }
            // KServe starts with any value here, so the operator must too.
            let truth = BoolishValueParser::new().parse_ref(&command, None, value.as_ref());
            Some(format!("--{name}={}", truth.unwrap_or(false)))
        });
        flags.collect()
    }

    /// The kinds whose built-in objects the operator adds.
    pub fn catalog(&self) -> Vec<Kind> {
        let parts = [
            (CatalogPart::Runtimes, Kind::ClusterServingRuntime),
            (CatalogPart::Presets, Kind::LlmConfig),
        ];
        let wanted = parts
            .into_iter()
            .filter(|(part, _)| !self.no_catalog.contains(part));
        wanted.map(|(_, kind)| kind).collect()
    }

    pub fn installation(self, namespace: &str, image: &str) -> Installation {
        let default = Installation::default();
        Installation {
            namespace: namespace.to_owned(),
            image: image.to_owned(),
            cluster_domain: self.cluster_domain.unwrap_or(default.cluster_domain),
            presets: Presets {
                prefix: self.preset_prefix,
                are_pinned: self.pin_presets,
                are_protected: self.protect_presets,
            },
            knative_namespace: self.knative_namespace,
            is_local: false,
            has_gateway: self.gateway,
        }
    }
}

fn definition() -> Command {
    let command = Command::new("operator")
        .no_binary_name(true)
        .args_override_self(true);
    PlanFlags::augment_args(command)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_flag_counts_in_either_form_and_unknown_ones_are_skipped() {
        let line = "operator --pin-presets=false --workers 3 --preset-prefix=a- --of-the-future \
                    --preset-prefix b- --gateway --pin-presets Yes";
        let arguments = Vec::from_iter(line.split(' ').map(str::to_owned));
        let installation = PlanFlags::among(&arguments).installation("", "");
        assert_eq!(installation.presets.prefix, "b-");
        assert!(installation.presets.are_pinned && installation.has_gateway);
    }

    #[test]
    fn kserves_variables_become_flags() {
        let container = json!({"env": [
            {"name": "POD_NAMESPACE", "value": "kserve"},
            {"name": "SYSTEM_NAMESPACE", "value": "knative"},
            {"name": "LLM_INFERENCE_SERVICE_VERSIONED_CONFIG", "value": "perhaps"},
            {"name": "PREVENT_WELL_KNOWN_CONFIG_DELETION", "value": "True"},
        ]});
        let flags = PlanFlags::from_environment(&serde_json::from_value(container).unwrap());
        assert_eq!(
            flags.join(" "),
            "--knative-namespace=knative --pin-presets=false --protect-presets=true"
        );
    }
}
