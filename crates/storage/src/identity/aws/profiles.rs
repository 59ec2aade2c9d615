//! The profiles in `~/.aws/config` and `~/.aws/credentials`.

use std::{collections::BTreeMap, fs};

use salver_api::env as vars;

use crate::Env;

/// Each section's keys, as if they were variables.
pub(crate) struct Profiles {
    /// By their heading in the configuration: `profile NAME` or `sso-session NAME`.
    sections: BTreeMap<String, Env>,
    /// The name of the profile in use, if a variable gives it.
    pub(super) named: Option<String>,
}

impl Profiles {
    /// As for the AWS SDKs, a file that cannot be read is an empty one.
    pub fn read(env: &Env) -> Self {
        let named = env
            .first(&[vars::AWS_PROFILE, vars::AWS_DEFAULT_PROFILE])
            .map(str::to_owned);
        let mut profiles = Self {
            sections: BTreeMap::new(),
            named,
        };
        let text = |variable, usual| {
            let path = env.path(variable).or_else(|| env.in_home(usual));
            path.and_then(|path| fs::read_to_string(path).ok())
                .unwrap_or_default()
        };
        profiles.add(&text(vars::AWS_CONFIG_FILE, ".aws/config"), false);
        profiles.add(
            &text(vars::AWS_SHARED_CREDENTIALS_FILE, ".aws/credentials"),
            true,
        );
        profiles
    }

    /// Among the credentials, a heading is a profile's bare name.
    fn add(&mut self, text: &str, is_credentials: bool) {
        let (mut section, mut outer_indent) = (None, None);
        for raw in text.trim_start_matches('\u{feff}').lines() {
            let (line, indent) = (raw.trim(), raw.len() - raw.trim_start().len());
            // What is indented under a key, such as `s3 =`, belongs to that key.
            if line.is_empty()
                || line.starts_with(['#', ';'])
                || outer_indent.is_some_and(|outer| indent > outer)
            {
                continue;
            }
            if let Some((heading, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
            {
                let heading = Vec::from_iter(
                    heading
                        .replace('"', "")
                        .split_whitespace()
                        .map(str::to_owned),
                )
                .join(" ");
                let is_bare = is_credentials || heading == "default";
                section = Some(
                    self.sections
                        .entry(if is_bare {
                            format!("profile {heading}")
                        } else {
                            heading
                        })
                        .or_default(),
                );
                outer_indent = None;
            } else if let (Some(keys), Some((key, value))) = (&mut section, line.split_once('=')) {
                keys.extend([(key.trim().to_ascii_lowercase(), value)]);
                outer_indent = Some(indent);
            }
        }
    }

    pub(super) fn name(&self) -> &str {
        self.named.as_deref().unwrap_or("default")
    }

    /// A setting of the profile in use.
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.section("profile", self.name())?.get(key)
    }

    pub(super) fn section(&self, kind: &str, name: &str) -> Option<&Env> {
        self.sections.get(&format!("{kind} {name}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_value_is_read_whatever_surrounds_it(
            noise in r"(\[|\]|=|#|;|profile| |\n|é|a){0,12}",
            value in "[A-Za-z0-9/+=#;]{1,20}",
            end in r"\n|\r\n",
        ) {
            let lines = [&noise, "[ profile  a ] # mine", &format!("Region = {value}"), "s3 =", "  region = inner", "; region = old"];
            let mut profiles = Profiles { sections: BTreeMap::new(), named: Some("a".into()) };
            profiles.add(&lines.join(&end), false);
            prop_assert_eq!(profiles.setting("region"), Some(&*value));
        }
    }
}
