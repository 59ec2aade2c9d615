//! Each service's rates, from the counters of all gateways.

use std::collections::BTreeMap;
use std::time::Instant;

use salver_api::traffic::{self, Counters};
use salver_api::{Kind, gateway, keys};
use salver_cluster::objects::Pod;
use salver_cluster::{ApiError, Collection};
use salver_plan::{Installation, Key};
use serde::Serialize;

use crate::error::{Doing, Error, Result};
use crate::installed;
use crate::reader::{Reader, for_all};

/// What each gateway has counted, at one moment.
pub struct Reading {
    pub at: Instant,
    /// By something that tells the gateway's process from any other.
    pub gateways: BTreeMap<String, Vec<Counters>>,
}

/// Each is for one second, but for the durations and for `active`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rates {
    pub requests: f64,
    pub errors: f64,
    pub active: u64,
    pub median_seconds: Option<f64>,
    pub p99_seconds: Option<f64>,
    pub input_tokens: f64,
    pub output_tokens: f64,
}

/// Reads the gateways through the API server.
pub struct Gateways {
    reader: Reader,
    home: String,
}

impl Gateways {
    /// A tenant may not see where Salver is, and is then told which right it lacks in the usual place.
    pub async fn find(reader: &Reader) -> Gateways {
        let home = installed::namespace(reader).await.ok().flatten();
        Gateways {
            reader: reader.clone(),
            home: home.unwrap_or(Installation::default().namespace),
        }
    }

    /// An empty `namespace` stands for all.
    pub async fn read(&self, namespace: &str) -> Result<Reading> {
        self.try_read(namespace).await.map_err(|error| match error {
            Error::Request(_, cause) if cause.is_forbidden() => Error::Input(format!(
                "traffic is read from the gateway's pods, which needs the rights to list pods and \
                 to get pods/proxy in the namespace {}",
                self.home
            )),
            error => error,
        })
    }

    async fn try_read(&self, namespace: &str) -> Result<Reading> {
        let selector = format!("{}={}", keys::NAME_LABEL, gateway::NAME);
        let pods = Collection::of(Kind::Pod, &self.home).labels(&selector);
        let mut pods: Vec<Pod> = self.reader.list(&pods).await?;
        pods.retain(|pod| pod.status.conditions.is_true("Ready"));
        if pods.is_empty() {
            let cause = "traffic is counted by the gateway, which has no ready pod";
            return Err(Error::Input(cause.to_owned()));
        }
        let path = format!("{}?namespace={namespace}", traffic::PATH);
        let pages = Vec::from_iter(pods.into_iter().map(|pod| self.of_pod(pod, &path)));
        Ok(Reading {
            gateways: for_all(pages).await?.into_iter().collect(),
            at: Instant::now(),
        })
    }

    async fn of_pod(&self, pod: Pod, path: &str) -> Result<(String, Vec<Counters>)> {
        let key = pod.metadata.key(Kind::Pod);
        let page = (self.reader.client).pod_page(&key, gateway::ADMIN_PORT, path);
        let read = |page: &[u8]| serde_json::from_slice(page).map_err(ApiError::from);
        let counters = page.await.and_then(|page| read(&page));
        let restarts: i64 = pod.status.containers().map(|it| it.restart_count).sum();
        Ok((
            format!("{} {restarts}", pod.metadata.uid),
            counters.doing(format_args!("read the traffic of {key}"))?,
        ))
    }
}

impl Reading {
    /// A gateway that `earlier` lacks is left out, since its counts may be of any age.
    pub fn rates_since(&self, earlier: &Reading) -> BTreeMap<Key, Rates> {
        let key = |it: &Counters| Some(Key::new(it.kind()?, &it.namespace, &it.name));
        let mut sums = BTreeMap::<Key, Counters>::new();
        for (gateway, all) in &self.gateways {
            let Some(before) = earlier.gateways.get(gateway) else {
                continue;
            };
            let before = BTreeMap::from_iter(before.iter().map(|it| (key(it), it)));
            for (key, now) in all.iter().filter_map(|it| Some((key(it)?, it))) {
                let before = before.get(&Some(key.clone())).copied();
                add_increase(sums.entry(key).or_default(), now, before);
            }
        }
        let seconds = (self.at - earlier.at).as_secs_f64().max(f64::EPSILON);
        let rates = |sum: Counters| Rates {
            requests: sum.durations.values().sum::<u64>() as f64 / seconds,
            errors: sum.errors as f64 / seconds,
            active: sum.active,
            median_seconds: quantile(&sum.durations, 0.5),
            p99_seconds: quantile(&sum.durations, 0.99),
            input_tokens: sum.input_tokens as f64 / seconds,
            output_tokens: sum.output_tokens as f64 / seconds,
        };
        sums.into_iter()
            .map(|(key, sum)| (key, rates(sum)))
            .collect()
    }
}

/// A count falls when its service is made anew. That interval then has too few.
fn add_increase(sum: &mut Counters, now: &Counters, before: Option<&Counters>) {
    let increase = |of: &dyn Fn(&Counters) -> u64| of(now).saturating_sub(before.map_or(0, of));
    sum.active += now.active;
    sum.errors += increase(&|it| it.errors);
    sum.input_tokens += increase(&|it| it.input_tokens);
    sum.output_tokens += increase(&|it| it.output_tokens);
    for bucket in now.durations.keys() {
        let count = increase(&|it| it.durations.get(bucket).copied().unwrap_or(0));
        *sum.durations.entry(*bucket).or_default() += count;
    }
}

fn quantile(counts: &BTreeMap<u8, u64>, share: f64) -> Option<f64> {
    let mut rank = share * counts.values().sum::<u64>() as f64;
    let is_reached = |(_, count): &(&u8, &u64)| {
        rank -= **count as f64;
        **count > 0 && rank <= 0.0
    };
    Some(traffic::middle(*counts.iter().find(is_reached)?.0))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn rates_add_up_the_gateways_that_both_readings_have() {
        let counters = |quick: u64, errors| {
            let mut counters = Counters {
                kind: "InferenceService".to_owned(),
                errors,
                ..Counters::default()
            };
            counters.durations = [(traffic::bucket(Duration::from_millis(100)), quick)].into();
            vec![counters]
        };
        let reading = |at, all: Vec<(&str, _)>| Reading {
            at,
            gateways: all
                .into_iter()
                .map(|(it, all)| (it.to_owned(), all))
                .collect(),
        };
        let began = Instant::now();
        let earlier = reading(began, vec![("a", counters(100, 9)), ("b", Vec::new())]);
        let all = vec![
            ("a", counters(110, 0)),
            ("b", counters(10, 2)),
            ("c", counters(999, 0)),
        ];
        let rates = reading(began + Duration::from_secs(2), all).rates_since(&earlier);
        let rates = rates.into_values().next().unwrap();
        assert_eq!((rates.requests, rates.errors), (10.0, 1.0));
        assert!((0.095..0.105).contains(&rates.median_seconds.unwrap()));
        assert_eq!(quantile(&[(1, 0)].into(), 0.5), None);
    }
}
