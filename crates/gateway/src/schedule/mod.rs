//! Which pod gets a prompt, and when. Nothing here has a clock or a socket.
//!
//! For each pod, the [`Scheduler`] forecasts the time to the first token from what it knows of that
//! pod's [`Engine`]. [`choose()`] then takes the best, or waits for it. [`Flows`] orders those that
//! wait.

mod adapters;
mod cache;
mod choose;
mod engine;
mod flows;
mod job;
mod latency;
mod metrics;
mod prefix;
mod regret;
mod slots;

use std::time::{Duration, Instant};

pub(crate) use cache::Memory;
pub(crate) use engine::{Engine, ScrapeStart};
pub(crate) use flows::Flows;
pub(crate) use job::{Job, Pick};
pub(crate) use metrics::Sample;
pub(crate) use prefix::{Prefix, name_hash};

use self::adapters::AdapterState;
use self::choose::{Candidate, Choice, choose};
use self::latency::{Latency, Work};
use self::regret::Regrets;
use self::slots::Slots;

/// A token that a pod must compute again also delays its other requests, and takes the place of
/// another in its cache. So it counts this many times more.
const RECOMPUTE_HARM: f64 = 2.0;
/// A request slows the tokens of its neighbours. At a full pod, that counts as this part of a
/// request's whole time.
const CROWDING_HARM: f64 = 0.05;
/// A slow pod makes the later tokens late too. This part of that delay counts.
const SLOWNESS_HARM: f64 = 0.2;
/// What a pod's last free place for an adapter counts as, of a request's whole time.
const ADAPTER_HARM: f64 = 0.2;
/// A heavy caller's prompt is sent only while those before it will take less than this, in seconds.
const HEAVY_BACKLOG: f64 = 0.05;
/// Work that makes no text is gone in one step, so the metrics never show how much an engine batches.
const SMALLEST_BATCH: u32 = 32;

/// What has been learned of the engines of one component, which are taken to be alike.
pub(crate) struct Scheduler {
    memory: Memory,
    latency: Latency,
    slots: Slots,
    regrets: Regrets,
    /// The mean seconds for which a request stays at a pod.
    service_time: f64,
    /// The engine's tokens for each that the gateway has estimated.
    token_ratio: f64,
}

/// Where a job stands among the others.
#[derive(Clone, Copy, Default)]
pub(crate) struct Standing {
    /// Its caller has more than its share, and must leave room for the others.
    pub is_heavy: bool,
    /// It makes no text.
    pub is_batched: bool,
    pub waited: Duration,
    /// For how long of that it has preferred waiting to a pod that had room.
    pub held_out: Duration,
}

/// A job is to be sent to an engine.
pub(crate) struct Decision {
    candidate: Candidate,
    /// With the last mark of its prefix.
    regret: Option<(u64, f64)>,
}

/// Why a request gets no pod yet.
#[derive(Clone, Copy, Default)]
pub(crate) struct Delay {
    /// The ID of the pod that would be best.
    pub awaited: Option<u64>,
    /// Another has room. With no pod awaited, none has room for any job of its standing.
    pub is_by_choice: bool,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self {
            memory: Memory::default(),
            latency: Latency::default(),
            slots: Slots::default(),
            regrets: Regrets::default(),
            service_time: 1.0,
            token_ratio: 1.0,
        }
    }
}

impl Scheduler {
    pub fn new(memory: Memory) -> Self {
        Self {
            memory,
            ..Self::default()
        }
    }

    /// Whether the engine could take some job of this standing. It looks at no prompt.
    pub fn has_room(&self, engine: &Engine, standing: Standing, now: Instant) -> bool {
        // Whatever its metrics say, an engine is never left with nothing to go on with.
        let least = if standing.is_batched {
            SMALLEST_BATCH
        } else {
            2
        };
        let is_within = || engine.load(now) < self.slots.limit(engine, standing.is_heavy, now);
        if !standing.is_heavy {
            return engine.active < least || is_within();
        }
        let backlog = self.latency.of_backlog(engine.backlog(now)) * engine.slowdown.at(now);
        engine.active < least / 2 || (is_within() && backlog < HEAVY_BACKLOG)
    }

    /// Each engine comes with its pod's ID, and `ahead` has that of the pod for which each job before
    /// this one waits. Gives the index of an engine.
    pub fn decide(
        &self,
        engines: &[(u64, &Engine)],
        (job, standing): (&Job, Standing),
        ahead: &[u64],
        now: Instant,
    ) -> Result<(usize, Decision), Delay> {
        if !engines
            .iter()
            .any(|(_, it)| self.has_room(it, standing, now))
        {
            return Err(Delay::default());
        }
        let candidates = Vec::from_iter(engines.iter().map(|(id, engine)| {
            let ahead = ahead.iter().filter(|awaited| *awaited == id).count();
            self.candidate(engine, job, standing, ahead as u32, now)
        }));
        let longest = candidates.iter().map(|it| it.matched).max().unwrap_or(0);
        let mark = job.prefix.marks[..longest].last().copied();
        let regret = mark.map_or(0.0, |mark| self.regrets.get(mark, now));
        let choice = choose(&candidates, regret, standing.held_out.as_secs_f64());
        match choice.ok_or_else(Delay::default)? {
            Choice::Send(index, regret) => {
                let (candidate, regret) = (candidates[index], mark.map(|mark| (mark, regret)));
                Ok((index, Decision { candidate, regret }))
            }
            choice @ (Choice::Prefer(index) | Choice::Wait(index)) => Err(Delay {
                awaited: Some(engines[index].0),
                is_by_choice: choice == Choice::Prefer(index),
            }),
        }
    }

    fn candidate(
        &self,
        engine: &Engine,
        job: &Job,
        standing: Standing,
        ahead: u32,
        now: Instant,
    ) -> Candidate {
        let (load, slowdown) = (engine.load(now), engine.slowdown.at(now));
        let service_time = self.service_time * slowdown;
        let matched = engine.cache.matched(&job.prefix);
        let adapter = engine.adapters.state(job.model);
        let slots = self.slots.known(engine, now);
        let work = Work {
            uncached: job.tokens - job.tokens_in(matched),
            backlog: engine.backlog(now),
            running: load.min(slots.unwrap_or(u32::MAX)),
            loads_adapter: !matches!(adapter, AdapterState::Running | AdapterState::Idle),
        };
        let mut has_room = self.has_room(engine, standing, now);
        let place = slots.map_or(0, |slots| (load + ahead + 1).saturating_sub(slots));
        let mut wait = service_time * f64::from(place) / f64::from(slots.unwrap_or(1));

        let tokens = work.uncached as f64 * self.token_ratio;
        let fits = engine.active == 0 || engine.cache_use(tokens, now) <= 1.0;
        if !fits || adapter == AdapterState::Blocked {
            wait += service_time / if fits { 1.0 } else { f64::from(load + 1) };
            // In the end it queues at the engine, which then gets nothing more until it has room.
            has_room &= standing.waited.as_secs_f64() > service_time;
        }

        let crowding = f64::from(load) / f64::from(self.slots.typical());
        let mut harm = RECOMPUTE_HARM * self.latency.of_tokens(work.uncached)
            + CROWDING_HARM * service_time * crowding * crowding
            + SLOWNESS_HARM * (service_time - self.service_time).max(0.0);
        if adapter != AdapterState::Running {
            harm += ADAPTER_HARM * service_time * engine.adapters.share_in_use().powi(2);
        }
        Candidate {
            has_room,
            wait: wait + engine.silence(now).as_secs_f64(),
            prefill: self.latency.of(work) * slowdown,
            harm,
            token_cost: self.latency.of_tokens(1) * (RECOMPUTE_HARM + slowdown),
            work,
            matched,
        }
    }

    /// The job with this `number` goes to the engine.
    pub fn begin(
        &mut self,
        engine: &mut Engine,
        (number, job): (u64, &Job),
        Decision { candidate, regret }: Decision,
        now: Instant,
    ) -> Pick {
        self.remember(engine, job);
        if let Some((mark, seconds)) = regret {
            self.regrets.set(mark, seconds, now);
        }
        let tokens = candidate.work.uncached as f64 * self.token_ratio;
        engine.begin(number, job, &candidate, tokens, now);
        Pick {
            cached: job.tokens - candidate.work.uncached,
            uncached: candidate.work.uncached,
            running: candidate.work.running,
            expected_ms: ((candidate.wait + candidate.prefill) * 1e3) as u64,
        }
    }

    /// The engine will have this prompt in its cache.
    pub fn remember(&self, engine: &mut Engine, job: &Job) {
        let capacity = engine.capacity().map(|it| it / self.token_ratio);
        engine.cache.add(job, capacity, &self.memory);
    }

    pub fn note_first_token(&mut self, engine: &mut Engine, number: u64, now: Instant) {
        // The time that one has queued at the engine says nothing of its speed.
        let Some(prefill) = engine.end_prefill(number, now).filter(|it| !it.was_queued) else {
            return;
        };
        let (work, observed) = (prefill.work, (now - prefill.began).as_secs_f64());
        let (usual, slowdown) = (self.latency.of(work), engine.slowdown.at(now));
        self.latency.learn(work, observed, slowdown);
        engine.slowdown.learn(observed, usual, now);
    }

    /// For a request that has been served whole. `input` is the engine's count of its prompt.
    pub fn note_served(&mut self, job: &Job, input: u64, took: Duration) {
        self.service_time += (took.as_secs_f64() - self.service_time) / 16.0;
        if job.tokens >= 64 {
            let ratio = (input as f64 / job.tokens as f64).clamp(0.25, 4.0);
            self.token_ratio += (ratio - self.token_ratio) / 16.0;
        }
    }

    /// With no sample, the engine has no metrics or did not respond.
    pub fn note_scrape(
        &mut self,
        engine: &mut Engine,
        start: ScrapeStart,
        sample: Option<Sample>,
        now: Instant,
    ) {
        if let Some(sample) = &sample {
            self.slots.observe(sample, now);
        }
        engine.end_scrape(start, sample, now);
    }

    pub fn is_stalled(&self, engine: &Engine, now: Instant) -> bool {
        // Until some first tokens have been timed, nothing says how long one should take.
        engine.is_frozen(now) || (self.latency.is_informed() && engine.is_overdue(now))
    }

    /// How many pods the work would fill, with so many requests and tokens waiting at the gateway.
    /// `None` if no engine has metrics.
    pub fn pressure<'a>(
        &self,
        engines: impl Iterator<Item = &'a Engine>,
        (requests, tokens): (usize, u64),
        now: Instant,
    ) -> Option<f64> {
        let (mut sum, mut waiting, mut capacity) = (None, requests as f64, f64::MAX);
        for engine in engines.filter(|engine| engine.fresh_sample(now).is_some()) {
            let (load, slots) = (
                engine.load(now),
                self.slots.known(engine, now).unwrap_or(u32::MAX),
            );
            let by_slots = f64::from(load.min(slots)) / f64::from(slots);
            *sum.get_or_insert(0.0) += by_slots.max(engine.cache_use(0.0, now));
            waiting += f64::from(load.saturating_sub(slots));
            capacity = engine.capacity().unwrap_or(capacity);
        }
        let by_tokens = tokens as f64 * self.token_ratio / capacity;
        sum.map(|sum| sum + by_tokens.max(waiting / f64::from(self.slots.typical())))
    }
}
