//! A line of JSON for each request.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use serde_json::{Value, json};

use super::Facts;

const LONGEST_BACKLOG: usize = 16_384;

#[derive(Clone)]
pub(super) struct AccessLog {
    lines: SyncSender<String>,
    dropped: Counter,
}

impl AccessLog {
    pub fn start(mut write: impl FnMut(&str) + Send + 'static, dropped: Counter) -> Self {
        let (lines, backlog) = sync_channel::<String>(LONGEST_BACKLOG);
        std::thread::spawn(move || backlog.iter().for_each(|line| write(&line)));
        Self { lines, dropped }
    }

    pub fn write(&self, facts: &Facts, ended: Instant) {
        let seconds = |from: Instant, to: Instant| (to - from).as_micros() as f64 / 1e6;
        let (destination, tokens) = (facts.destination.as_ref(), facts.tokens);
        let mut line = json!({
            "time": format!("{:.3}", facts.time),
            "address": facts.address,
            "caller": facts.caller,
            "method": facts.method.as_str(),
            "path": facts.path,
            "status": facts.status,
            "grpc_status": facts.grpc_status,
            "namespace": destination.map(|(id, _)| &id.namespace),
            "service": destination.map(|(id, _)| &id.name),
            "component": destination.map(|(_, component)| component),
            "model": facts.model.as_ref().map(|(_, model)| model),
            "input_tokens": tokens.map(|it| it.input),
            "cached_input_tokens": tokens.map(|it| it.cached),
            "output_tokens": tokens.map(|it| it.output),
            "seconds": seconds(facts.began, ended),
            "wait_seconds": facts.waited.map(|(from, _)| seconds(from, facts.called.unwrap_or(ended))),
            "first_token_seconds": facts.first_token.map(|first| seconds(facts.began, first)),
            "trace_id": facts.trace.as_ref().map(|trace| trace.id()),
        });
        if let Value::Object(fields) = &mut line {
            fields.retain(|_, value| !value.is_null());
        }
        if self.lines.try_send(line.to_string()).is_err() {
            self.dropped.inc();
        }
    }
}
