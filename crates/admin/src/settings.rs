//! The options of an operator that bear on a plan, so that a command plans as it does.

use salver_api::Kind;
use salver_operator::api;
use salver_plan::{Installation, Key};

use crate::takeover::kserve;
use crate::{Result, Session, each, text};

/// Those of the operator that runs in `home`, if one does.
pub(crate) async fn live(session: &Session, home: &str) -> Result<Option<Installation>> {
    let operator = session
        .read(&api::path(&Key::new(
            Kind::Deployment,
            home,
            salver_operator::NAME,
        )))
        .await?;
    Ok(operator.map(|operator| {
        let container = &operator["spec"]["template"]["spec"]["containers"][0];
        let mut flags = kserve::flags(container);
        flags.extend(each(&container["args"]).map(|argument| text(argument).to_owned()));
        with_flags(home, text(&container["image"]), &flags)
    }))
}

pub(crate) fn with_flags(home: &str, image: &str, flags: &[String]) -> Installation {
    let mut it = Installation {
        namespace: home.to_owned(),
        image: image.to_owned(),
        has_gateway: false,
        ..Default::default()
    };
    for (place, flag) in flags.iter().enumerate() {
        match flag
            .split_once('=')
            .unwrap_or((flag, flags.get(place + 1).map_or("", String::as_str)))
        {
            ("--gateway", _) => it.has_gateway = true,
            ("--cluster-domain", domain) => domain.clone_into(&mut it.cluster_domain),
            ("--knative-namespace", name) => it.knative_namespace = Some(name.to_owned()),
            ("--preset-prefix", prefix) => prefix.clone_into(&mut it.presets.prefix),
            ("--pin-presets", value) => it.presets.are_pinned = is_true(value),
            _ => {}
        }
    }
    it
}

pub(crate) fn is_true(value: &str) -> bool {
    ["1", "t", "true", "y", "yes", "on"].contains(&value.to_lowercase().as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_flag_counts_in_either_form() {
        let flags = [
            "--pin-presets=false",
            "--preset-prefix=a-",
            "--preset-prefix",
            "b-",
            "--pin-presets",
            "Yes",
        ];
        let presets = with_flags("", "", &flags.map(str::to_owned)).presets;
        assert_eq!((presets.prefix.as_str(), presets.are_pinned), ("b-", true));
    }
}
