//! What a component's models have read and written, for metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

/// OpenTelemetry's bounds, in seconds. The first list goes on, for a model that must wake.
const FIRST_TOKEN: [f64; 19] = [
    0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0,
    30.0, 60.0, 300.0,
];
const EACH_TOKEN: [f64; 13] = [
    0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5,
];

/// By operation, and then by model.
type AllSeries = BTreeMap<&'static str, BTreeMap<String, Arc<Series>>>;

#[derive(Default)]
pub(crate) struct TokenMeter(Mutex<AllSeries>);

/// The requests of one operation for one model.
#[derive(Debug)]
pub(crate) struct Series {
    pub input: Histogram,
    pub cached: Histogram,
    pub output: Histogram,
    pub time_to_first_token: Histogram,
    pub time_per_token: Histogram,
    pub estimated: Counter,
    /// The sums of `input` and `output`, which a histogram does not tell.
    pub totals: [Counter; 2],
    /// The microseconds that recent requests took for each token of output. Zero at first.
    pub pace: AtomicU64,
}

impl Default for Series {
    fn default() -> Self {
        let tokens = || Histogram::new(exponential_buckets(1.0, 4.0, 11));
        Self {
            input: tokens(),
            cached: tokens(),
            output: tokens(),
            time_to_first_token: Histogram::new(FIRST_TOKEN),
            time_per_token: Histogram::new(EACH_TOKEN),
            estimated: Counter::default(),
            totals: Default::default(),
            pace: AtomicU64::new(0),
        }
    }
}

impl TokenMeter {
    /// `model` must be one of the service's, and never a caller's own text.
    pub fn series(&self, operation: &'static str, model: &str) -> Arc<Series> {
        let mut all = self.0.lock();
        let models = all.entry(operation).or_default();
        match models.get(model) {
            Some(series) => Arc::clone(series),
            None => Arc::clone(models.entry(model.to_owned()).or_default()),
        }
    }

    pub fn keep_models(&self, is_current: impl Fn(&str) -> bool) {
        for models in self.0.lock().values_mut() {
            models.retain(|model, _| is_current(model));
        }
    }

    pub fn all(&self) -> AllSeries {
        self.0.lock().clone()
    }
}
