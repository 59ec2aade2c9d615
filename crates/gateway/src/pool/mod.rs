//! The pods of one component, the queue of requests that wait for them, and its meters.
//!
//! A pool outlives changes of the routing table: [`Pool::configure`] keeps the connections, load
//! and health of each pod that stays.

mod balance;
mod comparison;
mod error;
mod health;
mod member;
mod meter;
mod permit;
mod queue;
mod read_ahead;
mod remembered;
mod scrape;
#[cfg(test)]
mod simulation;
mod starting;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) use balance::{Grant, Hints};
pub(crate) use comparison::Comparison;
pub(crate) use error::PoolError;
pub(crate) use health::Outcome;
pub(crate) use member::{KnownPod, Member, stable_hash};
pub(crate) use meter::{BUCKETS, Reading, Results};
use parking_lot::Mutex;
pub(crate) use permit::{Permit, Progress};
use salver_api::traffic::Counters;
use salver_http::Budget;
use tokio::sync::watch;
use tokio::time::sleep_until;

use self::balance::Balancer;
use self::meter::Meter;
use self::queue::Queue;
use self::remembered::Remembered;
use crate::schedule::{Flows, Job, Memory};
use crate::spec::{Component, Policy, WithNoPod};
use crate::usage::TokenMeter;

/// The most bytes of requests that wait for one pool.
const QUEUE_BYTES: usize = 128 << 20;

/// How long pods that are about to be stopped get no requests, should they not be stopped after
/// all.
const PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct Pool {
    /// The same in every gateway.
    pub id: u64,
    pub remembered: Remembered,
    pub tokens: TokenMeter,
    has_choice: AtomicBool,
    comparison: Mutex<Option<Arc<Comparison>>>,
    state: Mutex<State>,
    budget: Arc<Budget>,
    demand: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    policy: Policy,
    balancer: Balancer,
    queue: Queue,
    flows: Flows,
    paused_until: Option<Instant>,
    /// The index of its HTTP port and its model's name, for [`starting`].
    http_port: Option<usize>,
    model: Option<String>,
    is_probing: bool,
    is_scraping: bool,
    elsewhere: Elsewhere,
    /// The set of gateways as of which that is being counted.
    peers_generation: u64,
    meter: Meter,
}

/// The requests that other gateways have for a pool's pods.
#[derive(Default)]
pub(crate) struct Elsewhere {
    /// By [`Member::id`].
    pub loads: BTreeMap<u64, u32>,
    /// Whether they may still send more, so that every pod counts as full.
    pub may_grow: bool,
}

impl Pool {
    /// Waiting bodies count against `budget`. `demand` is signalled when a request finds no pod.
    pub fn new(
        id: u64,
        budget: &Arc<Budget>,
        demand: watch::Sender<()>,
        memory: Memory,
    ) -> Arc<Self> {
        Arc::new(Self {
            id,
            remembered: Remembered::default(),
            tokens: TokenMeter::default(),
            has_choice: AtomicBool::new(false),
            comparison: Mutex::default(),
            state: Mutex::new(State {
                balancer: Balancer::new(memory),
                ..State::default()
            }),
            budget: budget.part(QUEUE_BYTES),
            demand,
        })
    }

    /// `pods` has a list for each of the component's versions.
    pub fn configure(
        self: &Arc<Self>,
        component: &Component,
        pods: &[Vec<&KnownPod>],
        stale_since: Option<Instant>,
    ) {
        let comparison = Comparison::renew(self.comparison(), component, pods);
        *self.comparison.lock() = comparison;
        let mut state = self.state.lock();
        state.policy.clone_from(&component.policy);
        state.http_port = component.ports.iter().position(|port| !port.is_grpc);
        if state.model != component.model {
            state.model.clone_from(&component.model);
            self.remembered.forget_models();
        }
        state
            .balancer
            .replace(&component.versions, pods, stale_since);
        self.has_choice.store(state.balancer.len() > 1, Relaxed);
        state.meter.keep_versions(&component.versions);
        if !state.balancer.has_ready() {
            state.paused_until = None;
        }
        state.advance_queue(Instant::now());
        self.probe_starting_pods(&mut state);
    }

    /// Set while it has more than one version.
    pub fn comparison(&self) -> Option<Arc<Comparison>> {
        self.comparison.lock().clone()
    }

    pub fn has_queue(&self) -> bool {
        !self.state.lock().queue.is_empty()
    }

    /// Whether it has more than one pod.
    pub fn has_choice(&self) -> bool {
        self.has_choice.load(Relaxed)
    }

    /// The pod that another gateway has chosen, if this one knows it too. Should this one come to own
    /// the pool, it then knows where some of the prompts are.
    pub fn follow(&self, member: u64, job: Option<&Job>) -> Option<Arc<Member>> {
        self.state.lock().balancer.follow(member, job)
    }

    /// Counts as a request that has found no pod, for one that has gone elsewhere.
    pub fn wake(self: &Arc<Self>) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.meter.note_diverted(now);
        self.demand.send_replace(());
    }

    /// Fails the requests that wait.
    pub fn close(self: &Arc<Self>) {
        self.configure(&Component::default(), &[], None);
    }

    /// A pod for a request that is no load, such as a health check. `None` while it sleeps.
    pub fn any_member(&self) -> Result<Option<Arc<Member>>, PoolError> {
        let mut state = self.state.lock();
        if state.is_paused(Instant::now()) {
            return Ok(None);
        }
        match (state.balancer.any(), &state.policy.with_no_pod) {
            (Some(member), _) => Ok(Some(member)),
            (None, WithNoPod::Wake) => Ok(None),
            (None, WithNoPod::Wait) => Err(PoolError::Starting),
            (None, WithNoPod::Fail(cause)) => Err(PoolError::NoPod(cause.clone())),
        }
    }

    /// Whether it has a ready pod, or sleeps.
    pub fn is_healthy(&self) -> bool {
        self.any_member().is_ok()
    }

    pub fn ready_members(&self) -> Vec<Arc<Member>> {
        self.state.lock().balancer.ready_members()
    }

    pub fn note(self: &Arc<Self>, member: &Member, outcome: Outcome) {
        if outcome != Outcome::Responded || member.has_failed() {
            let (mut state, now) = (self.state.lock(), Instant::now());
            if let Some(ejected_until) = state.balancer.note(member, outcome, now) {
                self.advance_queue_at(ejected_until);
            }
            state.advance_queue(now);
        }
    }

    /// Whether some pod takes requests, and has not been set aside.
    pub fn has_trusted_member(&self) -> bool {
        let (mut state, now) = (self.state.lock(), Instant::now());
        !state.is_paused(now) && state.balancer.has_trusted(now)
    }

    /// How many pods its work would fill, if its engines have metrics.
    pub fn pressure(&self) -> Option<f64> {
        let state = self.state.lock();
        let waiting = (state.queue.len(), state.queue.tokens());
        state.balancer.pressure(waiting, Instant::now())
    }

    pub fn counters(&self) -> Option<Counters> {
        self.state.lock().meter.counters()
    }

    pub fn reading(&self) -> Reading {
        let mut state = self.state.lock();
        let loads = state
            .balancer
            .busy()
            .map(|it| (Arc::clone(&it.version), it.load()));
        let (waiting, loads) = (state.queue.len(), loads.collect());
        state.meter.read(Instant::now(), waiting, loads)
    }

    /// If nothing has been asked for `idle`, its pods get no more requests, so that they can be
    /// stopped with none on the way to them. Otherwise returns how long that will take at least.
    pub fn pause_if_idle(self: &Arc<Self>, idle: Duration) -> Result<(), Duration> {
        let mut state = self.state.lock();
        match state.meter.idle_time() {
            Some(time) if time >= idle => {}
            time => return Err(idle - time.unwrap_or_default()),
        }
        self.advance_queue_at(*state.paused_until.insert(Instant::now() + PAUSE));
        Ok(())
    }

    fn advance_queue_at(self: &Arc<Self>, time: Instant) {
        let pool = Arc::clone(self);
        tokio::spawn(async move {
            sleep_until(time.into()).await;
            pool.state.lock().advance_queue(Instant::now());
        });
    }

    /// The requests at each pod that has any, by [`Member::id`].
    pub fn loads(&self) -> Vec<(u64, u32)> {
        self.state
            .lock()
            .balancer
            .busy()
            .map(|it| (it.id, it.load()))
            .collect()
    }

    /// Returns whether `generation` is new to it. Its pods then count as full, until
    /// [`Self::set_elsewhere`].
    pub fn begin_handover(&self, generation: u64) -> bool {
        let mut state = self.state.lock();
        let is_new = state.peers_generation < generation;
        if is_new {
            (state.peers_generation, state.elsewhere.may_grow) = (generation, true);
        }
        is_new
    }

    /// Returns false if a later handover has begun.
    pub fn set_elsewhere(&self, generation: u64, elsewhere: Elsewhere) -> bool {
        let mut state = self.state.lock();
        let is_current = state.peers_generation == generation;
        if is_current {
            state.elsewhere = elsewhere;
            state.advance_queue(Instant::now());
        }
        is_current
    }
}

impl State {
    fn is_paused(&mut self, now: Instant) -> bool {
        self.paused_until.take_if(|until| *until <= now);
        self.paused_until.is_some()
    }
}
