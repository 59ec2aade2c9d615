//! The account of one request that the access log and its trace are made from.
//!
//! Neither gets a body, a query or a header, so neither holds a prompt or a secret. Both are
//! dropped, and counted, when their reader is too slow.

mod access_log;
mod trace;

use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use http::{HeaderMap, Method, Request, Response};
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::counter::Counter;
use salver_http::Body;

use self::access_log::AccessLog;
use self::trace::{Exporter, Trace};
use crate::caller::Caller;
use crate::ledger::Counts;
use crate::spec::{ServiceId, Settings};

const LONGEST_PATH: usize = 512;
const CLIENT_LEFT: u16 = 499;

#[derive(Default)]
pub(crate) struct Recorder {
    has_log: AtomicBool,
    log: OnceLock<AccessLog>,
    exporter: RwLock<Option<Exporter>>,
    pub dropped_lines: Counter,
    pub dropped_traces: Counter,
}

impl Recorder {
    pub fn set_log_writer(&self, write: impl FnMut(&str) + Send + 'static) {
        let dropped = self.dropped_lines.clone();
        self.log.get_or_init(|| AccessLog::start(write, dropped));
    }

    pub fn configure(&self, settings: &Settings) {
        self.has_log.store(settings.has_access_log, Relaxed);
        let mut exporter = self.exporter.write();
        if exporter.as_ref().map(|it| &it.settings) != settings.tracing.as_ref() {
            let start = |settings| Exporter::start(settings, self.dropped_traces.clone());
            *exporter = settings.tracing.clone().and_then(start);
        }
    }

    /// A request that `is_passed_on` has been logged, and sampled or not, where it came in.
    pub fn begin(
        &self,
        request: &Request<Body>,
        address: IpAddr,
        is_passed_on: bool,
    ) -> Option<Record> {
        let log = self
            .log
            .get()
            .filter(|_| self.has_log.load(Relaxed) && !is_passed_on);
        let exporter = self.exporter.read();
        let trace = (exporter.as_ref()).and_then(|it| it.sample(request.headers(), !is_passed_on));
        if log.is_none() && trace.is_none() {
            return None;
        }
        let path = request.uri().path();
        Some(Record(Arc::new(Mutex::new(Facts {
            log: log.cloned(),
            trace,
            time: Timestamp::now(),
            began: Instant::now(),
            method: request.method().clone(),
            path: path[..path.floor_char_boundary(LONGEST_PATH)].to_owned(),
            address,
            status: CLIENT_LEFT,
            grpc_status: None,
            caller: None,
            destination: None,
            model: None,
            tokens: None,
            pick: None,
            waited: None,
            called: None,
            first_token: None,
        }))))
    }
}

/// It is written once the last clone has been dropped, however the request has ended.
#[derive(Clone)]
pub(crate) struct Record(Arc<Mutex<Facts>>);

struct Facts {
    log: Option<AccessLog>,
    trace: Option<Trace>,
    time: Timestamp,
    began: Instant,
    method: Method,
    path: String,
    address: IpAddr,
    status: u16,
    /// Only that of a call which failed before its first message.
    grpc_status: Option<u16>,
    caller: Option<String>,
    /// With the component.
    destination: Option<(ServiceId, String)>,
    /// The operation, and the model.
    model: Option<(&'static str, String)>,
    tokens: Option<Counts>,
    /// Why its pod was chosen.
    pick: Option<String>,
    /// Since when it has wanted a pod, and whether there was none.
    waited: Option<(Instant, bool)>,
    called: Option<Instant>,
    first_token: Option<Instant>,
}

impl Record {
    pub fn set_caller(&self, caller: &Caller) {
        self.0.lock().caller = caller.name();
    }

    pub fn set_destination(&self, service: &ServiceId, component: &str) {
        self.0.lock().destination = Some((service.clone(), component.to_owned()));
    }

    pub fn set_model(&self, operation: &'static str, model: &str) {
        self.0.lock().model = Some((operation, model.to_owned()));
    }

    pub fn set_pick(&self, reason: String) {
        self.0.lock().pick = Some(reason);
    }

    pub fn begin_wait(&self, is_asleep: bool) {
        (self.0.lock().waited).get_or_insert_with(|| (Instant::now(), is_asleep));
    }

    /// `headers` are those that the next hop gets.
    pub fn begin_call(&self, headers: &mut HeaderMap) {
        let mut facts = self.0.lock();
        facts.called = Some(Instant::now());
        facts.trace.iter().for_each(|trace| trace.pass_on(headers));
    }

    pub fn set_response(&self, response: &Response<Body>) {
        let mut facts = self.0.lock();
        facts.status = response.status().as_u16();
        let grpc_status = response.headers().get("grpc-status");
        facts.grpc_status = grpc_status.and_then(|it| it.to_str().ok()?.parse().ok());
    }

    pub fn set_tokens(&self, tokens: Counts, first: Option<Instant>) {
        let mut facts = self.0.lock();
        (facts.tokens, facts.first_token) = (Some(tokens), first);
    }
}

impl Drop for Facts {
    fn drop(&mut self) {
        let ended = Instant::now();
        self.log.iter().for_each(|log| log.write(self, ended));
        self.trace.iter().for_each(|trace| trace.send(self, ended));
    }
}
