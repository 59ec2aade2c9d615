//! The manual, against the binary.

mod reference;
mod tutorial;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Run, SALVER, repo};

fn pages() -> Vec<(PathBuf, String)> {
    let folders = [
        "",
        "docs",
        "docs/tutorial",
        "docs/guides",
        "docs/concepts",
        "docs/reference",
    ];
    let entries = folders
        .into_iter()
        .flat_map(|folder| fs::read_dir(repo(folder)).unwrap());
    let paths = entries.map(|entry| entry.unwrap().path());
    let is_page = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "md");
    paths
        .filter(is_page)
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// The text between each `start` and the next `end`.
fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start)
        .skip(1)
        .filter_map(move |rest| Some(rest.split_once(end)?.0))
}

#[test]
fn every_manifest_in_the_manual_passes_check() {
    let mut count = 0;
    for (path, page) in pages() {
        let blocks = between(&page, "```yaml\n", "```").chain(between(&page, "<<EOF\n", "EOF\n"));
        // A graph's example names services that the reader has.
        let named = between(&page, "serviceName: ", "\n")
            .map(|name| name.split([',', '}', ' ']).next().unwrap());
        let services = named.map(|name| crate::operator::service(name, "", ""));
        let manifests = Vec::from_iter(
            blocks
                .filter(|block| block.contains("apiVersion:"))
                .map(str::to_owned),
        );
        count += manifests.len();
        if !manifests.is_empty() {
            let all = Vec::from_iter(services.chain(manifests)).join("\n---\n");
            let outcome = Command::new(SALVER)
                .args(["check", "-"])
                .input(all)
                .try_run();
            assert!(outcome.is_ok(), "{}: {outcome:?}", path.display());
        }
    }
    assert!(count >= 8, "{count}");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, page) in pages() {
        for link in between(&page, "](", ")").filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let slug = |heading: &str| {
                heading
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace([',', '`', ':', '\''], "")
            };
            let has_anchor = || {
                between(&fs::read_to_string(&target).unwrap(), "# ", "\n")
                    .any(|it| slug(it) == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor()),
                "{}: {link}",
                path.display()
            );
        }
    }
}

#[test]
fn the_dashboard_and_the_alerts_use_only_metrics_that_the_manual_lists() {
    let manual = String::from_iter(pages().into_iter().map(|(_, page)| page));
    for file in ["alerts.yaml", "dashboard.json"] {
        let text = fs::read_to_string(repo("deploy/chart/files").join(file)).unwrap();
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let metrics = Vec::from_iter(words.filter(|word| {
            word.starts_with("salver_")
                || word.starts_with("gen_ai_server_")
                || word.starts_with("gen_ai_client_")
        }));
        assert!(!metrics.is_empty());
        metrics.iter().for_each(|metric| {
            assert!(
                manual.contains(metric.trim_end_matches("_bucket").trim_end_matches("_sum")),
                "{file}: {metric}"
            )
        });
    }
}

#[test]
fn argo_cd_and_flux_take_the_same_reasons_for_faults() {
    let [argo, flux] = ["argocd", "flux"].map(|tool| {
        let text = fs::read_to_string(repo(&format!("deploy/gitops/{tool}-health.yaml"))).unwrap();
        let list = &text[text.find("\"InvalidSpec").unwrap()..];
        let list = list.split([']', '}']).next().unwrap();
        Vec::from_iter(list.split('"').skip(1).step_by(2).map(str::to_owned))
    });
    assert_eq!(argo, flux);
    let of_others = ["FailedCreate", "ProgressDeadlineExceeded", "RevisionFailed"];
    for reason in argo.iter().map(String::as_str) {
        let is_ours = salver_api::Reason::ALL
            .iter()
            .any(|it| it.as_str() == reason);
        assert!(is_ours || of_others.contains(&reason), "{reason}");
    }
}

#[test]
fn every_path_that_the_code_or_contributing_names_exists() {
    let mut grep = Command::new("git");
    let named = grep
        .args(["grep", "-ohE", r"docs/[a-z/-]+\.md"])
        .current_dir(repo(""))
        .run();
    let guide = fs::read_to_string(repo("CONTRIBUTING.md")).unwrap();
    let in_guide = guide.split('`').filter(|it| it.starts_with("crates/"));
    for path in named.lines().chain(in_guide) {
        assert!(repo(path).exists(), "{path}");
    }
}
