//! Streams the load of the components that are scaled by it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::StreamBody;
use hyper::body::Frame;
use salver_http::Body;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::report::{Load, Report};
use crate::state::Shared;

pub(super) const PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Reporter {
    shared: Arc<Shared>,
    demand: watch::Receiver<()>,
    due: Instant,
    last_report: Instant,
    /// The requests begun and the time spent, as of the last report.
    reported: HashMap<String, (u64, Duration)>,
}

impl Reporter {
    pub fn stream(shared: &Arc<Shared>) -> Body {
        let mut reporter = Self {
            shared: Arc::clone(shared),
            demand: shared.demand.subscribe(),
            due: Instant::now(),
            last_report: Instant::now(),
            reported: HashMap::new(),
        };
        // What went before is not this listener's load.
        reporter.report();
        let lines = futures::stream::unfold(reporter, async |mut reporter| {
            if timeout_at(reporter.due, reporter.demand.changed())
                .await
                .is_err()
            {
                reporter.due = Instant::now() + PERIOD;
            }
            let line = Bytes::from(format!("{}\n", json!(reporter.report())));
            Some((Ok(Frame::data(line)), reporter))
        });
        Body::new(StreamBody::new(lines))
    }

    fn report(&mut self) -> Report {
        let (mut report, before) = (Report::new(), std::mem::take(&mut self.reported));
        let seconds = std::mem::replace(&mut self.last_report, Instant::now())
            .elapsed()
            .as_secs_f64();
        let table = self.shared.table.read();
        for destination in table
            .destinations()
            .filter(|it| it.component().policy.is_scaled)
        {
            let now = destination.pool().reading();
            if now.begun == 0 {
                continue;
            }
            let key = format!(
                "{}/{}",
                destination.service.spec.id,
                destination.component().name
            );
            // A service that was made anew counts from nothing.
            let earlier = before.get(&key).filter(|(begun, _)| *begun <= now.begun);
            let (begun, busy) = earlier.copied().unwrap_or_default();
            if now.active > 0 || (now.begun, now.busy) != (begun, busy) {
                let load = Load {
                    begun: now.begun - begun,
                    busy: now.busy.saturating_sub(busy).as_secs_f64(),
                    pressure: destination.pool().pressure().map(|pods| pods * seconds),
                };
                report.insert(key.clone(), load);
            }
            self.reported.insert(key, (now.begun, now.busy));
        }
        report
    }
}
