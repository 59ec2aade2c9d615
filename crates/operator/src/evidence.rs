//! Adds up what the gateways have seen of each component that runs several versions, and gives plans
//! the result. It runs in the leader. The gateways keep their own counts, so a new leader loses only
//! those of gateways that have gone.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use salver_analysis::{Evidence, assess};
use salver_api::release::{Assessment, CheckResult};
use salver_cluster::cache::WorkQueue;
use salver_gateway::report::{Compared, EVIDENCE_PATH};
use salver_plan::Key;
use tokio::time::{Instant, MissedTickBehavior, interval};

use crate::context::Operator;
use crate::poll::ask_gateways;

const PERIOD: Duration = Duration::from_secs(2);
/// New figures that decide nothing reach a status at most this often.
const REFRESH: Duration = Duration::from_secs(10);

/// A component, with the versions and the trial that its evidence is of.
#[derive(PartialEq, Eq, Hash)]
struct Subject {
    service: Key,
    component: String,
    versions: Vec<(String, u32)>,
    trial: Option<String>,
}

/// Each gateway's latest, by [`Compared::id`].
type Reports = HashMap<u64, Compared>;

pub(crate) async fn run(operator: Arc<Operator>, token: Arc<str>) {
    let mut subjects = HashMap::<Subject, Reports>::new();
    let mut shown = HashMap::<Key, (Instant, Vec<Assessment>)>::new();
    let mut ticks = interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let heard = ask_gateways::<Vec<Compared>>(&operator, EVIDENCE_PATH, &token).await;
        subjects = renewed(subjects, heard);
        let mut all = HashMap::<Key, Vec<Assessment>>::new();
        for (subject, reports) in &subjects {
            let assessments = all.entry(subject.service.clone()).or_default();
            assessments.push(sum_up(subject, reports));
            assessments.sort_by(|a, b| (&a.component, &a.trial).cmp(&(&b.component, &b.trial)));
        }
        operator.cache.set_assessments(all.clone());
        shown.retain(|service, _| all.contains_key(service));
        for (service, assessments) in all {
            let is_due = shown.get(&service).is_none_or(|(when, old)| {
                results(old) != results(&assessments)
                    || (*old != assessments && when.elapsed() >= REFRESH)
            });
            if is_due {
                operator.queue.add(&service);
                shown.insert(service, (Instant::now(), assessments));
            }
        }
    }
}

/// A subject stays for as long as any gateway has it, or may have it.
fn renewed(
    mut old: HashMap<Subject, Reports>,
    heard: Vec<Option<Vec<Compared>>>,
) -> HashMap<Subject, Reports> {
    let is_complete = !heard.is_empty() && heard.iter().all(Option::is_some);
    let mut subjects = HashMap::<Subject, Reports>::new();
    for compared in heard.into_iter().flatten().flatten() {
        let id = &compared.service;
        let subject = Subject {
            service: Key::new(id.kind.of_api(), &id.namespace, &id.name),
            component: compared.component.clone(),
            versions: compared.versions.clone(),
            trial: compared.trial.as_ref().map(|it| it.id.clone()),
        };
        let reports = subjects.entry(subject);
        let reports = reports.or_insert_with_key(|subject| old.remove(subject).unwrap_or_default());
        reports.insert(compared.id, compared);
    }
    subjects.extend(old.into_iter().filter(|_| !is_complete));
    subjects
}

fn sum_up(subject: &Subject, reports: &Reports) -> Assessment {
    let mut sum = Evidence::default();
    reports.values().for_each(|it| sum.merge(&it.evidence));
    let trial = reports.values().find_map(|it| it.trial.as_ref());
    Assessment {
        component: subject.component.clone(),
        ..assess(&subject.versions, trial, &sum)
    }
}

fn results(assessments: &[Assessment]) -> Vec<(Option<&String>, CheckResult)> {
    let all = assessments.iter();
    all.map(|it| (it.trial.as_ref(), it.result())).collect()
}
