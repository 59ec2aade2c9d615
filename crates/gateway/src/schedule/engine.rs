//! What the gateway knows of one pod's engine: what it has sent there, and what the engine last
//! said of itself.
//!
//! Scraped numbers are stale when they arrive, so the gateway goes by its own counts. The metrics
//! correct those for what it cannot see, such as the requests of other callers.

use std::time::{Duration, Instant};

use super::adapters::Adapters;
use super::cache::PrefixCache;
use super::choose::Candidate;
use super::job::Job;
use super::latency::{Slowdown, Work};
use super::metrics::Sample;

const SCRAPE_IDLE_AFTER: Duration = Duration::from_secs(1);
/// The first pause after a scrape that has found no metrics. Each is twice the one before.
const SCRAPE_AGAIN_AFTER: Duration = Duration::from_millis(25);
const MOST_DOUBLINGS: u32 = 9;
const STALE_AFTER: Duration = Duration::from_secs(3);
/// An engine has stalled if it makes nothing for this long, plus a multiple of what a first token
/// should have taken.
const STALL: Duration = Duration::from_secs(10);
/// Or if it has requests, and neither they nor its metrics have moved for this long.
const FREEZE: Duration = Duration::from_secs(60);
const LONGEST_FORECAST: f64 = 3600.0;

#[derive(Default)]
pub(crate) struct Engine {
    pub(super) active: u32,
    pub(super) cache: PrefixCache,
    pub(super) adapters: Adapters,
    pub(super) slowdown: Slowdown,
    /// Oldest first.
    prefills: Vec<Prefill>,
    /// When it last made a token, as far as is known.
    progressed: Option<Instant>,
    totals: Totals,
    scraped: Option<Scraped>,
    last_scrape: Option<Instant>,
    failed_scrapes: u32,
    is_being_scraped: bool,
}

/// A request that has had no token yet.
pub(super) struct Prefill {
    number: u64,
    pub work: Work,
    pub began: Instant,
    due: Instant,
    pub was_queued: bool,
    /// A stream whose response has not begun. Once it has, its first token waits for its caller to read.
    is_awaited: bool,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    begun: u64,
    ended: u64,
    /// Uncached, and in the engine's own count.
    tokens: f64,
}

pub(crate) struct ScrapeStart(Totals);

struct Scraped {
    sample: Sample,
    at: Instant,
    /// As of the scrape's beginning.
    totals: Totals,
    /// How many more requests the engine has counted than the gateway.
    excess: i64,
    /// As much of that as the scrape before has shown too. Once, it may be a lag in the metrics.
    steady_excess: i64,
    /// The gateway's requests there, at the fewest of both scrapes. By now the engine has seen them.
    steady_active: u32,
    was_full: bool,
}

impl Engine {
    pub(super) fn begin(
        &mut self,
        number: u64,
        job: &Job,
        candidate: &Candidate,
        tokens: f64,
        now: Instant,
    ) {
        if self.active == 0 {
            self.note_progress(now);
        }
        self.active += 1;
        self.totals.begun += 1;
        self.totals.tokens += tokens;
        self.adapters.begin(job.model);
        let forecast = (candidate.wait + candidate.prefill).min(LONGEST_FORECAST);
        self.prefills.retain(|it| it.is_awaited || it.due > now);
        self.prefills.push(Prefill {
            number,
            work: candidate.work,
            began: now,
            due: now + Duration::from_secs_f64(forecast),
            was_queued: candidate.wait > candidate.prefill / 4.0,
            is_awaited: job.is_stream,
        });
    }

    pub fn note_progress(&mut self, now: Instant) {
        self.progressed = Some(now);
    }

    pub fn note_response(&mut self, number: u64) {
        let own = self.prefills.iter_mut().filter(|it| it.number == number);
        own.for_each(|it| it.is_awaited = false);
    }

    pub(super) fn end_prefill(&mut self, number: u64, now: Instant) -> Option<Prefill> {
        self.note_progress(now);
        let index = self.prefills.iter().position(|it| it.number == number)?;
        Some(self.prefills.remove(index))
    }

    pub fn end(&mut self, number: u64, job: &Job) {
        self.active = self.active.saturating_sub(1);
        self.totals.ended += 1;
        self.adapters.end(job.model);
        self.prefills.retain(|it| it.number != number);
    }

    /// For an engine that has started anew.
    pub fn forget_prompts(&mut self) {
        self.cache = PrefixCache::default();
    }

    /// The requests that it runs or queues.
    pub(super) fn load(&self, now: Instant) -> u32 {
        let excess = self.fresh(now).map_or(0, |it| it.steady_excess);
        (i64::from(self.active) + excess).max(0) as u32
    }

    /// The uncached tokens that it has yet to read.
    pub(super) fn backlog(&self, now: Instant) -> u64 {
        let left = |it: &Prefill| {
            let share = (it.due - now).as_secs_f64() / (it.due - it.began).as_secs_f64();
            // A stream that is overdue is still being read.
            it.work.uncached as f64 * share.max(if it.is_awaited { 0.25 } else { 0.0 })
        };
        self.prefills.iter().map(left).sum::<f64>() as u64
    }

    /// For how long it has made no token, although one was due.
    pub(super) fn silence(&self, now: Instant) -> Duration {
        let since = |it: &Prefill| self.progressed.map_or(it.due, |at| at.max(it.due));
        self.oldest_stream()
            .map_or(Duration::ZERO, |it| now - since(it))
    }

    pub(super) fn is_frozen(&self, now: Instant) -> bool {
        let has_work =
            |it: &Scraped| it.sample.running + it.sample.waiting > 0 || self.failed_scrapes > 0;
        self.active > 0
            && self.scraped.as_ref().is_some_and(has_work)
            && (self.progressed.zip(self.last_scrape))
                .is_some_and(|(at, seen)| seen - at > FREEZE && now - seen < STALL)
    }

    pub(super) fn is_overdue(&self, now: Instant) -> bool {
        let patience = |it: &Prefill| STALL + (it.due - it.began) * 4;
        (self.oldest_stream()).is_some_and(|it| self.silence(now) > patience(it))
    }

    fn oldest_stream(&self) -> Option<&Prefill> {
        self.prefills.iter().find(|it| it.is_awaited)
    }

    /// The tokens that its KV cache holds.
    pub(super) fn capacity(&self) -> Option<f64> {
        self.scraped.as_ref()?.sample.capacity
    }

    /// The part of that which running requests would take, with `more` tokens.
    pub(super) fn cache_use(&self, more: f64, now: Instant) -> f64 {
        self.fresh(now).map_or(0.0, |scraped| {
            let unseen = self.totals.tokens - scraped.totals.tokens + more;
            scraped.sample.cache_use + unseen / self.capacity().unwrap_or(f64::MAX)
        })
    }

    pub(super) fn has_metrics(&self) -> bool {
        self.scraped.is_some()
    }

    /// Whether so many scrapes have found none.
    pub(super) fn lacks_metrics(&self, scrapes: u32) -> bool {
        self.scraped.is_none() && self.failed_scrapes >= scrapes
    }

    /// At two scrapes in a row. At one, a request may just have arrived between two steps.
    pub(super) fn stays_full(&self) -> bool {
        (self.scraped.as_ref()).is_some_and(|it| it.was_full && it.sample.is_full)
    }

    fn fresh(&self, now: Instant) -> Option<&Scraped> {
        (self.scraped.as_ref()).filter(|it| now - it.at < STALE_AFTER)
    }

    pub(super) fn fresh_sample(&self, now: Instant) -> Option<&Sample> {
        self.fresh(now).map(|it| &it.sample)
    }

    pub(super) fn steady_active(&self) -> u32 {
        self.scraped.as_ref().map_or(0, |it| it.steady_active)
    }

    /// `None` if no scrape is due. One that has work is scraped as often as this is called.
    pub fn begin_scrape(&mut self, now: Instant) -> Option<ScrapeStart> {
        let pause = match &self.scraped {
            None => SCRAPE_AGAIN_AFTER * (1 << self.failed_scrapes.min(MOST_DOUBLINGS)),
            Some(it) if self.active + it.sample.running + it.sample.waiting == 0 => {
                SCRAPE_IDLE_AFTER
            }
            Some(_) => Duration::ZERO,
        };
        if self.is_being_scraped || self.last_scrape.is_some_and(|at| now - at < pause) {
            return None;
        }
        self.is_being_scraped = true;
        Some(ScrapeStart(self.totals))
    }

    pub(super) fn end_scrape(&mut self, start: ScrapeStart, sample: Option<Sample>, now: Instant) {
        (self.is_being_scraped, self.last_scrape) = (false, Some(now));
        let (ScrapeStart(totals), Some(sample)) = (start, sample) else {
            self.failed_scrapes = self.failed_scrapes.saturating_add(1);
            return;
        };
        self.failed_scrapes = 0;
        // The engine counted at some moment of the scrape.
        let fewest = totals.begun.saturating_sub(self.totals.ended) as i64;
        let most = self.totals.begun.saturating_sub(totals.ended) as i64;
        let counted = i64::from(sample.running + sample.waiting);
        let gauges = |it: &Sample| (it.running, it.waiting, it.cache_use);
        let excess = match self.fresh(now) {
            // SGLang sets its gauges only now and then, so these may be of the earlier moment.
            Some(earlier) if gauges(&earlier.sample) == gauges(&sample) => earlier.excess,
            _ => counted - counted.min(most).max(fewest),
        };
        let earlier = self.fresh(now).map_or(excess.max(0), |it| it.excess);
        let work_done = |it: &Sample| (it.generated, it.cache_use);
        if (self.scraped.as_ref()).is_some_and(|it| work_done(&it.sample) != work_done(&sample)) {
            self.note_progress(now);
        }
        (self.adapters).observe(sample.model, sample.most_adapters, &sample.adapters);
        let active = |it: Totals| (it.begun - it.ended) as u32;
        let earlier_active = self.scraped.as_ref().map_or(0, |it| active(it.totals));
        self.scraped = Some(Scraped {
            was_full: self.fresh(now).is_some_and(|it| it.sample.is_full),
            steady_active: active(totals).min(earlier_active),
            sample,
            at: now,
            totals,
            excess,
            steady_excess: excess.clamp(earlier.min(0), earlier.max(0)),
        });
    }
}
