//! The port for probes, metrics and the operator.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::StreamBody;
use hyper::body::Frame;
use salver_api::Kind;
use salver_api::gateway::{LOAD_PATH, Load, PAUSE_PATH, Report};
use salver_proxy::wire::{Body, Style};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::table::Id;
use crate::{Gateway, metrics};

const PERIOD: Duration = Duration::from_secs(1);

pub(crate) fn answer(gateway: &Arc<Gateway>, request: &Request<Body>) -> Response<Body> {
    let refuse = |status, message: &str| Style::Inference.refuse(status, message);
    match (request.method(), request.uri().path()) {
        (&Method::GET, "/metrics") => metrics::export(gateway),
        (&Method::GET, "/readyz") if !gateway.is_ready.load(Relaxed) => {
            refuse(StatusCode::SERVICE_UNAVAILABLE, "starting or stopping")
        }
        (&Method::GET, "/readyz" | "/healthz") => Response::new(Body::whole("ok\n")),
        (&Method::GET, LOAD_PATH) => Response::new(Reporter::stream(gateway)),
        (&Method::POST, path) if let Some(component) = path.strip_prefix(PAUSE_PATH) => {
            if hold(gateway, component) {
                Response::default()
            } else {
                refuse(StatusCode::CONFLICT, "it is in use")
            }
        }
        _ => refuse(
            StatusCode::NOT_FOUND,
            "this port has /metrics, /healthz and /readyz",
        ),
    }
}

/// The operator has found it idle in every report, so only a request since the last one matters.
fn hold(gateway: &Gateway, component: &str) -> bool {
    let [namespace, name, component] = Vec::from_iter(component.split('/'))[..] else {
        return false;
    };
    let table = gateway.table.read();
    let id = |kind: &Kind| Id {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
        kind: *kind,
    };
    let mut all = Kind::ROUTED
        .iter()
        .filter_map(|kind| table.services.get(&id(kind)))
        .flat_map(|service| service.components());
    all.find(|(found, _)| found.name == component && found.is_scaled)
        .is_some_and(|(_, pool)| pool.hold(PERIOD))
}

struct Reporter {
    gateway: Arc<Gateway>,
    demand: watch::Receiver<()>,
    due: Instant,
    /// The meters at the last report.
    told: HashMap<String, (u64, Duration)>,
}

impl Reporter {
    fn stream(gateway: &Arc<Gateway>) -> Body {
        let (demand, due) = (gateway.demand.subscribe(), Instant::now());
        let mut reporter = Self {
            gateway: Arc::clone(gateway),
            demand,
            due,
            told: HashMap::new(),
        };
        // What went before is not this listener's load.
        reporter.report();
        Body::new(StreamBody::new(futures::stream::unfold(
            reporter,
            async |mut reporter| {
                if timeout_at(reporter.due, reporter.demand.changed())
                    .await
                    .is_err()
                {
                    reporter.due = Instant::now() + PERIOD;
                }
                let line = Bytes::from(format!("{}\n", json!(reporter.report())));
                Some((Ok(Frame::data(line)), reporter))
            },
        )))
    }

    fn report(&mut self) -> Report {
        let (mut report, before) = (Report::new(), std::mem::take(&mut self.told));
        for service in self.gateway.table.read().services.values() {
            for (component, pool) in service
                .components()
                .filter(|(component, _)| component.is_scaled)
            {
                let meter = pool.meter();
                if meter.begun == 0 {
                    continue;
                }
                let key = format!(
                    "{}/{}/{}",
                    service.id.namespace, service.id.name, component.name
                );
                // A service that was made anew counts from nothing.
                let (begun, busy) = before
                    .get(&key)
                    .copied()
                    .filter(|(begun, _)| *begun <= meter.begun)
                    .unwrap_or_default();
                if meter.active > 0 || (meter.begun, meter.busy) != (begun, busy) {
                    let load = Load {
                        begun: meter.begun - begun,
                        busy: meter.busy.saturating_sub(busy).as_secs_f64(),
                    };
                    report.insert(key.clone(), load);
                }
                self.told.insert(key, (meter.begun, meter.busy));
            }
        }
        report
    }
}
