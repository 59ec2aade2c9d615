//! Takes records from the queue to the sink, several at a time, and counts what becomes of them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use salver_api::sidecar::{self, LogSink};
use salver_http::Budget;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::encoding::decode;
use super::events::Events;
use super::record::Record;
use super::retry::{self, SinkError};
use super::store::Store;
use crate::metrics::{Loss, Metrics};
use crate::options::LoggerOptions;

/// A dead sink would otherwise cost a line for each request.
const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(10);
const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

enum Sink {
    Events(Arc<Events>),
    Store(Arc<Store>),
}

pub(super) struct Delivery {
    sink: Sink,
    options: Arc<LoggerOptions>,
    budget: Arc<Budget>,
    metrics: Arc<Metrics>,
    last_retry_warning: Mutex<Option<Instant>>,
    last_loss_warning: Mutex<Option<Instant>>,
}

impl Delivery {
    pub fn new(
        options: &Arc<LoggerOptions>,
        budget: &Arc<Budget>,
        metrics: &Arc<Metrics>,
    ) -> Result<Arc<Self>, String> {
        let sink =
            match sidecar::log_url(&options.url).map_err(|cause| format!("--log-url {cause}"))? {
                LogSink::Events(url) => Sink::Events(Arc::new(Events::new(&url, options)?)),
                LogSink::Files { store, folder } => {
                    Sink::Store(Arc::new(Store::new(store, &folder, options)?))
                }
            };
        Ok(Arc::new(Self {
            sink,
            options: options.clone(),
            budget: budget.clone(),
            metrics: metrics.clone(),
            last_retry_warning: Mutex::default(),
            last_loss_warning: Mutex::default(),
        }))
    }

    pub async fn run(
        self: Arc<Self>,
        mut records: mpsc::UnboundedReceiver<Record>,
        stop: CancellationToken,
    ) {
        let usual = if let Sink::Events(_) = self.sink {
            128
        } else {
            16
        };
        let workers = Arc::new(Semaphore::new(self.options.workers.unwrap_or(usual)));
        while let (Ok(worker), Some(first)) =
            (workers.clone().acquire_owned().await, records.recv().await)
        {
            let (delivery, first) = (self.clone(), decode(first, &self.budget).await);
            match &self.sink {
                Sink::Events(events) => {
                    let events = events.clone();
                    tokio::spawn(async move {
                        delivery.count(1, delivery.persist(|| events.send(&first)).await);
                        drop(worker);
                    });
                }
                Sink::Store(store) => {
                    let (store, batch) =
                        (store.clone(), self.fill(first, &mut records, &stop).await);
                    tokio::spawn(async move {
                        let count = batch.len();
                        let outcome = match store.encode(batch).await {
                            Ok(file) => delivery.persist(|| store.write(&file)).await,
                            Err(error) => Err(error),
                        };
                        delivery.count(count, outcome);
                        drop(worker);
                    });
                }
            }
        }
    }

    async fn persist<F: Future<Output = Result<(), SinkError>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<(), String> {
        let report = |error: &str| {
            self.metrics.log_retries.inc();
            if is_due(&self.last_retry_warning) {
                warn!(
                    error,
                    "the sink is not taking log records; retrying while the queue has room"
                );
            }
        };
        retry::persist(attempt, self.metrics.log_dropped(Loss::QueueFull), report).await
    }

    /// Waits for a file's worth of records. After `stop` it waits for none, since the process may
    /// be killed.
    async fn fill(
        &self,
        first: Record,
        records: &mut mpsc::UnboundedReceiver<Record>,
        stop: &CancellationToken,
    ) -> Vec<Record> {
        let deadline = Instant::now() + self.options.batch_interval.unwrap_or(A_YEAR).min(A_YEAR);
        let (mut bytes, mut batch) = (first.reservation.bytes(), vec![first]);
        // A batch that took the whole queue would wait for records that cannot get in.
        while batch.len() < self.options.batch_size && bytes < self.options.queue_bytes / 4 {
            let next = match records.try_recv() {
                Ok(record) => Some(record),
                Err(_) => stop
                    .run_until_cancelled(timeout_at(deadline, records.recv()))
                    .await
                    .and_then(|next| next.ok()?),
            };
            let Some(record) = next else { break };
            let record = decode(record, &self.budget).await;
            bytes += record.reservation.bytes();
            batch.push(record);
        }
        batch
    }

    fn count(&self, records: usize, outcome: Result<(), String>) {
        let Err(error) = outcome else {
            self.metrics.log_sent.inc_by(records as u64);
            return;
        };
        let so_far = self
            .metrics
            .log_dropped(Loss::SinkFailed)
            .inc_by(records as u64)
            + records as u64;
        if is_due(&self.last_loss_warning) {
            warn!(
                error,
                so_far, "dropping log records that the sink did not take"
            );
        }
    }
}

fn is_due(last_warning: &Mutex<Option<Instant>>) -> bool {
    let mut last = last_warning.lock();
    let is_due = last.is_none_or(|last| last.elapsed() > BETWEEN_COMPLAINTS);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}
