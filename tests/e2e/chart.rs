//! The Helm chart, against `salver install`.

use std::collections::BTreeMap;
use std::process::Command;
use std::{env, fs};

use salver_api::manifest;
use serde_json::Value;

use crate::support::{Run, SALVER, program, repo};

/// By kind, namespace and name.
fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let named = |it: Value| {
        (
            format!(
                "{} {} {}",
                it["kind"], it["metadata"]["namespace"], it["metadata"]["name"]
            ),
            it,
        )
    };
    manifest::read("output", yaml.as_bytes())
        .unwrap()
        .into_iter()
        .map(|document| named(document.to_value()))
        .collect()
}

fn installed(flags: &[&str]) -> BTreeMap<String, Value> {
    objects(
        &Command::new(SALVER)
            .args(["install", "--print"])
            .args(flags)
            .run(),
    )
}

#[test]
fn the_chart_makes_what_install_does() {
    let is_generated = |it: &Value| {
        it["rules"].is_array() || it["webhooks"].is_array() || it["spec"]["names"].is_object()
    };
    let lines = Vec::from_iter(
        installed(&[])
            .into_values()
            .filter(is_generated)
            .map(|object| object.to_string()),
    );
    let file = repo("deploy/chart/files/generated.jsonl");
    if env::var_os("SALVER_RENEW").is_some() {
        fs::write(&file, lines.join("\n") + "\n").unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap().lines().eq(&lines),
        "generated.jsonl is stale; see the README beside it"
    );

    let Some(helm) = program("helm") else { return };
    for (flags, values) in [
        (&["-nkserve"][..], "gateway.enabled=true"),
        (
            &["-nml", "--no-gateway", "--image=r/s:1"],
            "gateway.enabled=false,image.repository=r/s,image.tag=1",
        ),
        (
            &["-n123", "--namespaces=b,a", "--operator-arg=--workers=2"],
            "namespaces={b,a},operator.args={--workers=2}",
        ),
        (
            &["-nml", "--expose", "--host=a.test"],
            "gateway.expose.enabled=true,gateway.expose.hosts={a.test}",
        ),
        (
            &["-nml", "--expose", "--tls-secret=a", "--tls-secret=b"],
            "gateway.expose.enabled=true,gateway.expose.tlsSecrets={a,b}",
        ),
    ] {
        let mut template = Command::new(&helm);
        template
            .args([
                "template",
                "salver",
                "--no-hooks",
                flags[0],
                "--set",
                values,
            ])
            .arg(repo("deploy/chart"));
        let (mut chart, mut install) = (objects(&template.run()), installed(flags));
        install.retain(|_, object| object["kind"] != "Namespace");
        for crd in chart
            .values_mut()
            .filter(|object| object["kind"] == "CustomResourceDefinition")
        {
            let annotations = crd["metadata"]
                .as_object_mut()
                .unwrap()
                .remove("annotations")
                .unwrap();
            assert_eq!(annotations["helm.sh/resource-policy"], "keep");
        }
        assert_eq!(Vec::from_iter(chart.keys()), Vec::from_iter(install.keys()));
        chart
            .values()
            .zip(install.values())
            .for_each(|(chart, install)| assert_eq!(chart, install));
    }
}

#[test]
fn the_operator_can_listen_on_its_nodes_own_ports() {
    let Some(helm) = program("helm") else { return };
    let values = "--set=operator.hostNetwork=true,operator.ports.webhook=10260";
    let mut template = Command::new(helm);
    template
        .args(["template", "salver", "-nkserve", values])
        .arg(repo("deploy/chart"));
    let spec =
        objects(&template.run())[r#""Deployment" "kserve" "salver-operator""#]["spec"].clone();
    assert_eq!(spec["strategy"]["rollingUpdate"]["maxSurge"], 0);
    let pod = &spec["template"]["spec"];
    assert_eq!(pod["hostNetwork"], true);
    let container = &pod["containers"][0];
    assert_eq!(container["ports"][0]["containerPort"], 10260);
    assert!(
        container["args"]
            .to_string()
            .contains("--webhook-listen=[::]:10260")
    );
}

#[test]
fn no_role_can_list_or_watch_secrets() {
    let roles = installed(&[]);
    let rules = roles
        .values()
        .flat_map(|role| role["rules"].as_array())
        .flatten();
    let has = |rule: &Value, field: &str, names: &[&str]| {
        names
            .iter()
            .any(|name| rule[field].as_array().unwrap().contains(&(*name).into()))
    };
    let of_secrets =
        Vec::from_iter(rules.filter(|rule| {
            rule["resources"].is_array() && has(rule, "resources", &["secrets", "*"])
        }));
    assert!(
        !of_secrets.is_empty()
            && !of_secrets
                .iter()
                .any(|rule| has(rule, "verbs", &["list", "watch", "*"]))
    );
}
