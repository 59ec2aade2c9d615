//! The tokens of one request. However the request ends, dropping its tally records them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use http::StatusCode;

use super::estimate::text_tokens;
use super::meter::Series;
use super::reported::Usage;
use super::scanner::Findings;
use crate::keys::Charge;
use crate::ledger::Counts;
use crate::record::Record;

/// How often a [`Follower`] hears that a stream goes on.
const PULSE: Duration = Duration::from_secs(2);

/// Hears of a request's tokens as they come, and is dropped with its tally.
pub(crate) trait Follower: Send + Sync {
    fn on_token(&mut self, is_first: bool);
    fn on_end(&mut self, used: Counts);
}

pub(crate) struct Tally {
    /// Since when an engine has had the request, unless it has turned it down.
    accepted: Option<Instant>,
    has_response: bool,
    pub most_output: Option<u64>,
    /// What a prefill pod had cached. A decode pod counts all that it has fetched from there.
    pub most_cached: Option<u64>,
    /// Stands in for the prompt of a path that the gateway does not know, if that generates text.
    pub body_length: u64,
    pub charge: Option<Charge>,
    pub record: Option<Record>,
    pub follower: Option<Box<dyn Follower>>,
    followed: Option<Instant>,
    series: Arc<Series>,
    began: Instant,
    /// `None` for a request that may take no tokens at all.
    estimated_input: Option<u64>,
    reported: Option<Usage>,
    /// What has been generated since the engine last reported.
    unreported: u64,
    /// When the first and the latest of a stream's tokens came.
    generation: Option<(Instant, Instant)>,
}

impl Tally {
    pub fn new(series: Arc<Series>, estimated_input: Option<u64>) -> Self {
        Self {
            accepted: None,
            has_response: false,
            most_output: None,
            most_cached: None,
            body_length: 0,
            charge: None,
            record: None,
            follower: None,
            followed: None,
            series,
            began: Instant::now(),
            estimated_input,
            reported: None,
            unreported: 0,
            generation: None,
        }
    }

    pub fn set_sent(&mut self, is_sent: bool) {
        self.accepted = is_sent.then(Instant::now);
    }

    pub(super) fn set_status(&mut self, status: StatusCode) {
        self.has_response = true;
        self.accepted.take_if(|_| !status.is_success());
    }

    /// What the engine has likely made for a caller that has left before its response. Whole
    /// requests teach the pace for that.
    fn unseen_output(&self, accepted: Instant) -> u64 {
        let (micros, pace) = (
            accepted.elapsed().as_micros() as u64,
            self.series.pace.load(Relaxed),
        );
        if let Some(own) = self.reported.and_then(|it| micros.checked_div(it.output)) {
            let mean = if pace == 0 { own } else { (pace * 7 + own) / 8 };
            self.series.pace.store(mean, Relaxed);
        }
        let made = micros.checked_div(pace).filter(|_| !self.has_response);
        made.unwrap_or(0).min(self.most_output.unwrap_or(u64::MAX))
    }

    /// An engine sends an event for each token, unless it is behind.
    pub(super) fn add_event(&mut self, event: &Findings) {
        if event.text > 0 {
            let now = Instant::now();
            self.generation.get_or_insert((now, now)).1 = now;
            self.unreported += 1;
            if let Some(follower) = &mut self.follower
                && self.followed.is_none_or(|at| now - at > PULSE)
            {
                follower.on_token(self.followed.replace(now).is_none());
            }
        }
        self.add_usage(event.usage);
    }

    pub(super) fn add_whole(&mut self, response: &Findings) {
        self.unreported += text_tokens(response.text);
        self.add_usage(response.usage);
    }

    fn add_usage(&mut self, usage: Option<Usage>) {
        if let Some(usage) = usage {
            self.reported = Some(self.reported.unwrap_or_default().merge(usage));
            self.unreported = 0;
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let of_body = (self.generation).map(|_| text_tokens(self.body_length as usize));
        let estimate = self.estimated_input.or(of_body).map(|input| Usage {
            input,
            ..Usage::default()
        });
        let Some((usage, accepted)) = self.reported.or(estimate).zip(self.accepted) else {
            return;
        };
        let output = usage.output + self.unreported + self.unseen_output(accepted);
        let cached = usage.cached.min(self.most_cached.unwrap_or(u64::MAX));
        let series = &self.series;
        series.input.observe(usage.input as f64);
        series.cached.observe(cached as f64);
        series.output.observe(output as f64);
        series.totals[0].inc_by(usage.input);
        series.totals[1].inc_by(output);
        let counts = Counts {
            requests: 0,
            input: usage.input,
            cached,
            output,
        };
        if let Some(charge) = &mut self.charge {
            charge.used = counts;
        }
        if let Some(follower) = &mut self.follower {
            follower.on_end(counts);
        }
        if let Some(record) = &self.record {
            record.set_tokens(counts, self.generation.map(|(first, _)| first));
        }
        if self.reported.is_none() || self.unreported > 0 {
            series.estimated.inc();
        }
        if let Some((first, latest)) = self.generation {
            let wait = first - self.began;
            series.time_to_first_token.observe(wait.as_secs_f64());
            if output > 1 {
                let each = (latest - first).as_secs_f64() / (output - 1) as f64;
                series.time_per_token.observe(each);
            }
        }
    }
}
