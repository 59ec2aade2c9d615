//! A request's spans, sent to a collector in OTLP's JSON encoding: the request as a whole, its wait
//! for a pod, and the call of the model.

use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderName, Method};
use prometheus_client::metrics::counter::Counter;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tracing::warn;

use super::Facts;
use crate::remote::Remote;
use crate::spec::Tracing;

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const LONGEST_BACKLOG: usize = 4096;
const LARGEST_BATCH: usize = 512;
const PAUSE: Duration = Duration::from_millis(100);
/// A shorter wait is no more than the choice of a pod.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
/// OTLP's numbers for kinds of span.
const INTERNAL: u8 = 1;
const SERVER: u8 = 2;
const CLIENT: u8 = 3;

/// Its task ends once it and its traces have been dropped.
pub(super) struct Exporter {
    pub settings: Tracing,
    spans: mpsc::Sender<String>,
    dropped: Counter,
}

impl Exporter {
    pub fn start(settings: Tracing, dropped: Counter) -> Option<Self> {
        let collector = Remote::new(&settings.url, None);
        let collector = collector
            .inspect_err(|cause| warn!(cause, "cannot send traces"))
            .ok()?;
        let (spans, backlog) = mpsc::channel(LONGEST_BACKLOG);
        tokio::spawn(export(collector, backlog, dropped.clone()));
        Some(Self {
            settings,
            spans,
            dropped,
        })
    }

    /// A caller that has a trace decides whether it is recorded.
    pub fn sample(&self, headers: &HeaderMap, may_begin: bool) -> Option<Trace> {
        let parent = headers
            .get(TRACEPARENT)
            .and_then(|it| parse(it.to_str().ok()?));
        let (id, parent) = match parent {
            Some((id, parent, is_sampled)) => is_sampled.then_some((id, Some(parent)))?,
            None if may_begin && fastrand::u32(..100) < self.settings.percent => {
                (fastrand::u128(1..), None)
            }
            None => return None,
        };
        Some(Trace {
            id,
            parent,
            call: fastrand::u64(1..),
            spans: self.spans.clone(),
            dropped: self.dropped.clone(),
        })
    }
}

async fn export(collector: Remote, mut backlog: mpsc::Receiver<String>, dropped: Counter) {
    let (mut batch, mut is_failing) = (Vec::new(), false);
    let resource = json!({"attributes": attributes(json!({"service.name": "salver-gateway"}))});
    while backlog.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
        let scope = format!(
            r#"{{"scope":{{"name":"salver"}},"spans":[{}]}}"#,
            batch.join(",")
        );
        let body =
            format!(r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{scope}]}}]}}"#);
        let outcome = collector.call(Method::POST, body).await;
        if let Err(cause) = &outcome {
            dropped.inc_by(batch.len() as u64);
            if !is_failing {
                warn!(cause, "cannot send traces");
            }
        }
        is_failing = outcome.is_err();
        if batch.len() < LARGEST_BATCH {
            tokio::time::sleep(PAUSE).await;
        }
        batch.clear();
    }
}

/// The trace, the parent span, and whether it is sampled, from a header of W3C's Trace Context.
fn parse(header: &str) -> Option<(u128, u64, bool)> {
    let mut fields = header.trim().split('-');
    let mut next = |digits: usize| {
        let is_hex = |it: &&str| it.len() == digits && it.bytes().all(|it| it.is_ascii_hexdigit());
        u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
    };
    let (version, id, parent, flags) = (next(2)?, next(32)?, next(16)? as u64, next(2)?);
    (version != 0xff && id != 0 && parent != 0).then_some((id, parent, flags & 1 == 1))
}

pub(super) struct Trace {
    id: u128,
    parent: Option<u64>,
    /// The span of the call, under which the model's own spans go.
    call: u64,
    spans: mpsc::Sender<String>,
    dropped: Counter,
}

impl Trace {
    pub fn id(&self) -> String {
        format!("{:032x}", self.id)
    }

    pub fn pass_on(&self, headers: &mut HeaderMap) {
        if let Ok(value) = format!("00-{}-{:016x}-01", self.id(), self.call).parse() {
            headers.insert(TRACEPARENT, value);
        }
    }

    pub fn send(&self, facts: &Facts, ended: Instant) {
        let nanos = |at: Instant| {
            (facts.time.as_nanosecond() + (at - facts.began).as_nanos() as i128).to_string()
        };
        let span =
            |(id, parent): (u64, Option<u64>), name: &str, kind: u8, [from, to]: [Instant; 2]| {
                json!({
                    "traceId": self.id(),
                    "spanId": format!("{id:016x}"),
                    "parentSpanId": parent.map(|id| format!("{id:016x}")).unwrap_or_default(),
                    "name": name,
                    "kind": kind,
                    "startTimeUnixNano": nanos(from),
                    "endTimeUnixNano": nanos(to),
                })
            };
        let (own, destination) = (fastrand::u64(1..), facts.destination.as_ref());
        let name = match destination {
            Some((service, _)) => format!("{} {service}", facts.method),
            None => facts.method.to_string(),
        };
        let mut whole = span((own, self.parent), &name, SERVER, [facts.began, ended]);
        whole["attributes"] = attributes(json!({
            "http.request.method": facts.method.as_str(),
            "http.response.status_code": facts.status,
            "rpc.grpc.status_code": facts.grpc_status,
            "url.path": facts.path,
            "client.address": facts.address,
            "enduser.id": facts.caller,
            "salver.namespace": destination.map(|(id, _)| &id.namespace),
            "salver.service": destination.map(|(id, _)| &id.name),
            "salver.component": destination.map(|(_, component)| component),
        }));
        if facts.status >= 500 {
            whole["status"] = json!({"code": 2});
        }
        let mut spans = vec![whole.to_string()];
        let served = facts.called.unwrap_or(ended);
        if let Some((from, is_asleep)) = facts.waited.filter(|it| served - it.0 >= SHORTEST_WAIT) {
            let (ids, name) = (
                (fastrand::u64(1..), Some(own)),
                if is_asleep { "wake" } else { "wait" },
            );
            spans.push(span(ids, name, INTERNAL, [from, served]).to_string());
        }
        if let Some(from) = facts.called {
            let model = facts.model.as_ref();
            let name = model.map_or("model".to_owned(), |(operation, model)| {
                format!("{operation} {model}")
            });
            let mut call = span((self.call, Some(own)), &name, CLIENT, [from, ended]);
            call["attributes"] = attributes(json!({
                "gen_ai.operation.name": model.map(|it| it.0),
                "gen_ai.request.model": model.map(|it| &it.1),
                "salver.pick": facts.pick,
                "gen_ai.usage.input_tokens": facts.tokens.map(|it| it.input),
                "gen_ai.usage.cache_read.input_tokens": facts.tokens.map(|it| it.cached),
                "gen_ai.usage.output_tokens": facts.tokens.map(|it| it.output),
            }));
            let first_token = |at| json!({"name": "first token", "timeUnixNano": nanos(at)});
            call["events"] = facts.first_token.into_iter().map(first_token).collect();
            spans.push(call.to_string());
        }
        if self.spans.try_send(spans.join(",")).is_err() {
            self.dropped.inc();
        }
    }
}

/// OTLP's form of an object of strings and integers.
fn attributes(object: Value) -> Value {
    let typed = |(key, value): (&String, &Value)| {
        let value = match value {
            Value::Number(number) => json!({"intValue": number.to_string()}),
            other => json!({"stringValue": other.as_str()?}),
        };
        Some(json!({"key": key, "value": value}))
    };
    object
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(typed)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_traceparent_is_read() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (id, parent, flags) = (random.u128(1..), random.u64(1..), random.u8(..));
            let mut header = format!("00-{id:032x}-{parent:016x}-{flags:02x}");
            assert_eq!(parse(&header), Some((id, parent, flags % 2 == 1)));
            let at = random.usize(..header.len());
            header.replace_range(at..=at, ["", "+", "g", "\u{e9}"][random.usize(..4)]);
            assert_eq!(parse(&header), None, "{header}");
        }
    }
}
