//! Each service's rates over the last minutes. They are sampled only while someone looks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use salver_inspect::traffic::{Rates, Reading};
use salver_plan::Key;

use crate::source::Source;

const PERIOD: Duration = Duration::from_secs(2);
pub(crate) const LENGTH: Duration = Duration::from_secs(600);

pub(crate) struct History {
    source: Arc<dyn Source>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// By the services whose pages have been open lately.
    services: BTreeMap<Key, Series>,
    /// Why the last sample has no rates.
    failure: Option<String>,
}

struct Series {
    asked: Instant,
    samples: VecDeque<Sample>,
}

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub at: Instant,
    pub rates: Option<Rates>,
    /// How many are ready, and how many are wanted.
    pub replicas: [i64; 2],
}

impl History {
    pub fn new(source: Arc<dyn Source>) -> History {
        History {
            source,
            state: Arc::default(),
        }
    }

    /// Its samples so far, and why they lack rates if they do.
    pub fn of(&self, service: &Key) -> (Vec<Sample>, Option<String>) {
        let (mut state, asked) = (self.state.lock(), Instant::now());
        if state.services.is_empty() {
            tokio::spawn(sample(Arc::clone(&self.source), Arc::clone(&self.state)));
        }
        let failure = state.failure.clone();
        let series = state.services.entry(service.clone()).or_insert(Series {
            asked,
            samples: VecDeque::new(),
        });
        series.asked = asked;
        (series.samples.iter().copied().collect(), failure)
    }
}

async fn sample(source: Arc<dyn Source>, state: Arc<Mutex<State>>) {
    let mut earlier: Option<Reading> = None;
    loop {
        let reading = source.traffic().await;
        let both = reading.as_ref().ok().zip(earlier.as_ref());
        let rates = both.map(|(now, earlier)| now.rates_since(earlier));
        state.lock().failure = reading.as_ref().err().map(ToString::to_string);
        earlier = reading.ok();
        let keys = Vec::from_iter(state.lock().services.keys().cloned());
        for key in keys {
            let listing = source.service(&key).await.unwrap_or_default();
            let replicas = listing.services.first().map(|it| &it.replicas);
            let sample = Sample {
                at: Instant::now(),
                rates: (rates.as_ref()).map(|all| all.get(&key).copied().unwrap_or_default()),
                replicas: replicas.map_or([0; 2], |it| [it.ready, it.wanted]),
            };
            if let Some(series) = state.lock().services.get_mut(&key) {
                series.samples.retain(|it| it.at.elapsed() < LENGTH);
                series.samples.push_back(sample);
            }
        }
        tokio::time::sleep(PERIOD).await;
        let services = &mut state.lock().services;
        services.retain(|_, series| series.asked.elapsed() < LENGTH);
        if services.is_empty() {
            return;
        }
    }
}
