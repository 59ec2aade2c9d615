//! Plays requests through a pool's state, as permits and the scraper would.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::engine::{Engine, Event, Prompt, TICK};
use crate::pool::balance::tests::fill;
use crate::pool::queue::{Placed, Visit};
use crate::pool::{Hints, Member, Progress, State};
use crate::schedule::{Job, Prefix};

const TICKS_A_SCRAPE: u32 = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Policy {
    Scheduler,
    FewestRequests,
}

#[derive(Clone)]
pub(super) struct Request {
    pub at: f64,
    pub prompt: Prompt,
    pub output: u64,
    pub is_stream: bool,
    pub caller: u64,
    pub priority: i32,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub pod: usize,
    /// In seconds.
    first_token: f64,
}

pub(super) struct Run {
    pub engines: Vec<Engine>,
    /// As of the last scrape.
    pub has_trusted_pod: bool,
    policy: Policy,
    is_serial: bool,
    state: State,
    played: Vec<(Request, Visit, Outcome)>,
    /// By their index in `played`.
    waiting: Vec<(usize, Placed)>,
    sent: HashMap<usize, (Arc<Member>, Instant)>,
}

pub(super) fn p90<'a>(outcomes: impl Iterator<Item = (&'a Request, &'a Outcome)>) -> f64 {
    let mut times = Vec::from_iter(outcomes.map(|(_, it)| it.first_token));
    times.sort_by(f64::total_cmp);
    times[times.len() * 9 / 10]
}

fn pod_of(member: &Member) -> usize {
    member.name.parse().unwrap()
}

impl Request {
    fn job(&self) -> Job {
        // A byte for each of a prompt's bytes would only make the tests slow.
        let piece = |(id, tokens): &(u64, u64)| id.to_le_bytes().repeat(*tokens as usize / 8);
        let pieces = Vec::from_iter(self.prompt.iter().map(piece)).concat();
        Job {
            prefix: Prefix::of([b"", b""], [&pieces[..]]),
            tokens: self.prompt.iter().map(|(_, tokens)| tokens).sum(),
            is_stream: self.is_stream,
            flow: self.caller,
            ..Job::default()
        }
    }
}

impl Run {
    pub fn new(policy: Policy, pods: usize, is_serial: bool) -> Self {
        let mut run = Self {
            engines: Vec::new(),
            has_trusted_pod: true,
            policy,
            is_serial,
            state: State::default(),
            played: Vec::new(),
            waiting: Vec::new(),
            sent: HashMap::new(),
        };
        (0..pods).for_each(|_| run.add_pod());
        run
    }

    pub fn add_pod(&mut self) {
        self.engines.push(Engine::new(self.is_serial));
        let hosts = Vec::from_iter(0..self.engines.len() as u8);
        fill(&mut self.state.balancer, &[(100, &hosts)]);
    }

    pub fn outcomes(&self) -> impl Iterator<Item = (&Request, &Outcome)> {
        self.played.iter().map(|(request, _, it)| (request, it))
    }

    /// Until every request has ended. `each_tick` also gets the second.
    pub fn play(&mut self, requests: &[Request], mut each_tick: impl FnMut(&mut Self, f64)) {
        let (start, mut requests) = (Instant::now(), requests.iter().peekable());
        for tick in 0.. {
            let second = f64::from(tick) * TICK;
            let now = start + Duration::from_secs_f64(second);
            each_tick(self, second);
            while let Some(request) = requests.next_if(|it| it.at <= second) {
                self.arrive(request, now);
            }
            if tick % TICKS_A_SCRAPE == 0 {
                self.scrape(now);
            }
            self.send(now);
            let events = Vec::from_iter(self.engines.iter_mut().flat_map(Engine::tick));
            for (index, event) in events {
                self.report(index, event, now);
            }
            if requests.peek().is_none() && self.sent.is_empty() && self.waiting.is_empty() {
                return;
            }
            assert!(second < 1000.0, "some request never ends");
        }
    }

    fn arrive(&mut self, request: &Request, now: Instant) {
        let hints = Hints {
            job: (self.policy == Policy::Scheduler).then(|| Arc::new(request.job())),
            priority: request.priority,
            ..Hints::default()
        };
        let visit = self.state.enter(hints, now);
        (self.waiting).push((self.played.len(), self.state.place(&visit, now).unwrap()));
        (self.played).push((request.clone(), visit, Outcome::default()));
    }

    fn scrape(&mut self, now: Instant) {
        for member in self.state.balancer.ready_members() {
            let (scheduler, engine) = self.state.balancer.engine(member.id).unwrap();
            if let Some(start) = engine.begin_scrape(now) {
                let sample = self.engines[pod_of(&member)].sample();
                scheduler.note_scrape(engine, start, Some(sample), now);
            }
        }
        self.state.advance_queue(now);
        self.has_trusted_pod = self.state.balancer.has_trusted(now);
    }

    fn send(&mut self, now: Instant) {
        if self.waiting.len() == self.state.queue.len() {
            return;
        }
        self.waiting.retain_mut(|(index, placed)| {
            let member = match placed {
                Placed::At(grant) => Arc::clone(&grant.member),
                Placed::Queued(assigned) => match assigned.try_recv() {
                    Ok(grant) => grant.unwrap().member,
                    Err(_) => return true,
                },
            };
            let (request, _, outcome) = &mut self.played[*index];
            outcome.pod = pod_of(&member);
            self.engines[outcome.pod].take(*index, &request.prompt, request.output);
            self.sent.insert(*index, (member, now));
            false
        });
    }

    fn report(&mut self, index: usize, event: Event, now: Instant) {
        let (request, visit, outcome) = &mut self.played[index];
        let (member, since) = self.sent[&index].clone();
        if let Event::FirstToken = event {
            outcome.first_token = (now - visit.arrived).as_secs_f64();
            return (self.state).note_tokens(visit, (&member, since), Progress::FirstToken, now);
        }
        if let Some(job) = &visit.hints.job {
            let (input, output) = (job.tokens, request.output);
            (self.state).note_tokens(
                visit,
                (&member, since),
                Progress::Used { input, output },
                now,
            );
            self.state.flows.leave(job, input + output, now);
        }
        self.state.release(visit, &member);
        self.state.advance_queue(now);
        self.sent.remove(&index);
    }
}
