//! Keeps an instance of each service as its manifest and its model say. A new version starts beside
//! the one that serves, and takes over only when it is ready.

use std::sync::Arc;
use std::time::Duration;

use salver_gateway::spec::{self, ServiceId};
use salver_plan::offline::World;
use salver_scaffold::Task;

use crate::console::say;
use crate::error::{Error, Result};
use crate::feed::Feed;
use crate::instance::{Host, Instance};
use crate::plan::{Plan, Workload};
use crate::status::{Log, State, Status, Tracked};
use crate::watch::Stamps;

/// How long a version that has been replaced may take over its last requests.
const LONGEST_DRAIN: Duration = Duration::from_secs(300);

pub(crate) struct Fleet {
    host: Arc<Host>,
    status: Status,
    /// What URLs start with.
    origin: String,
    /// Whether one service's failure ends the run.
    fails_fast: bool,
    world: Option<World>,
    members: Vec<Member>,
    instances: u64,
    has_served: bool,
}

struct Member {
    id: ServiceId,
    /// As the manifests have it now, with its digest.
    wanted: (Arc<Workload>, [u8; 32]),
    /// It has the service's name, whether or not it is ready.
    serving: Instance,
    next: Option<Instance>,
    /// The manifests have been saved since it failed, which is how a user asks for another try.
    may_retry: bool,
    log: Log,
}

impl Member {
    fn newest(&self) -> &Instance {
        self.next.as_ref().unwrap_or(&self.serving)
    }
}

impl Fleet {
    pub fn new(host: Arc<Host>, status: Status, origin: String, fails_fast: bool) -> Self {
        Self {
            host,
            status,
            origin,
            fails_fast,
            world: None,
            members: Vec::new(),
            instances: 0,
            has_served: false,
        }
    }

    /// Starts the services that are new, and stops those that have gone.
    pub fn apply(&mut self, Plan { workloads, world }: Plan) {
        let settings = world.settings();
        if settings.auth.is_required_by_default() {
            self.host.gateway.require_auth();
        }
        self.host.gateway.configure(settings.into());
        let ids = Vec::from_iter(workloads.iter().map(|it| it.route().id));
        let (mut earlier, gone): (Vec<_>, _) =
            (self.members.drain(..)).partition(|member| ids.contains(&member.id));
        for Member { id, serving, .. } in gone {
            say(format_args!("{} is no longer served", id.name));
            let drained = serving.feed.retire();
            self.stop_after(serving, drained);
        }
        for (place, workload) in workloads.into_iter().map(Arc::new).enumerate() {
            let (route, wanted) = (
                workload.route(),
                (workload.clone(), workload.digest(&world)),
            );
            let member = match earlier.iter().position(|it| it.id == route.id) {
                Some(index) => Member {
                    wanted,
                    may_retry: earlier[index].newest().has_failed(),
                    ..earlier.swap_remove(index)
                },
                None => {
                    let (log, feed) = (Log::default(), self.feed(&workload, false));
                    Member {
                        id: route.id.clone(),
                        serving: Instance::start(&self.host, feed, &workload, (&world, &ids), &log),
                        wanted,
                        next: None,
                        may_retry: false,
                        log,
                    }
                }
            };
            // Who may call does not wait for a new version, which may never start.
            for instance in [&member.serving].into_iter().chain(&member.next) {
                instance.feed.change(|it| restrict(it, &route, place));
            }
            self.members.push(member);
        }
        self.world = Some(world);
        self.publish();
    }

    fn feed(&mut self, workload: &Workload, is_standby: bool) -> (u64, Arc<Feed>) {
        self.instances += 1;
        let gateway = self.host.gateway.clone();
        let feed = Feed::new(gateway, workload.route(), self.instances, is_standby);
        (self.instances, feed)
    }

    /// How the local models of each service are now.
    pub fn stamps(&self) -> Vec<Stamps> {
        let of = |member: &Member| Stamps::of_models(&member.newest().models);
        self.members.iter().map(of).collect()
    }

    /// Starts a new version of each service whose plan or model has changed. A model counts only
    /// once it is at rest, and so is among the stamps that were `seen` at the last look.
    pub fn update(&mut self, seen: &[Stamps]) {
        let Some(world) = self.world.take() else {
            return;
        };
        let ids = Vec::from_iter(self.members.iter().map(|it| it.id.clone()));
        for place in 0..self.members.len() {
            let member = &mut self.members[place];
            let (name, (workload, digest)) = (member.id.name.clone(), member.wanted.clone());
            let change = |instance: &Instance| {
                if instance.digest != digest {
                    return Some(format!("The manifest of {name}"));
                }
                let now = Stamps::of_models(&instance.models);
                let file = now.first_change(&instance.stamps)?;
                let may_be_its_own = instance.has_command && instance.state == State::Starting;
                (seen.contains(&now) && !may_be_its_own).then(|| file.display().to_string())
            };
            let is_retried = std::mem::take(&mut member.may_retry) && member.newest().has_failed();
            let retry = || is_retried.then(|| "A manifest".to_owned());
            let Some(what) = change(member.newest()).or_else(retry) else {
                continue;
            };
            member.next = None;
            let (log, is_serving) = (member.log.clone(), member.serving.state == State::Ready);
            let tell = |message| log.keep_during(|| say(message));
            if is_serving && change(&member.serving).is_none() {
                tell(format!("{what} is back to the version that serves"));
                continue;
            }
            tell(format!(
                "{what} has changed; starting a new version of {name}"
            ));
            if !is_serving {
                member.serving.feed.withdraw();
            }
            let feed = self.feed(&workload, is_serving);
            feed.1.change(|it| it.created = place as i64);
            let instance = Instance::start(&self.host, feed, &workload, (&world, &ids), &log);
            match is_serving {
                true => self.members[place].next = Some(instance),
                false => self.members[place].serving = instance,
            }
        }
        self.world = Some(world);
        self.publish();
    }

    /// An instance has become ready, or has failed. An error ends the run.
    pub fn note(&mut self, number: u64, outcome: Result<Option<Task>>) -> Result<()> {
        let is_its = |it: &Member| it.serving.number == number || it.newest().number == number;
        let Some(place) = self.members.iter().position(is_its) else {
            return Ok(());
        };
        let member = &mut self.members[place];
        let is_next = member.serving.number != number;
        let instance = match &mut member.next {
            Some(next) if is_next => next,
            _ => &mut member.serving,
        };
        if instance.has_command && instance.state == State::Starting {
            instance.stamps = Stamps::of_models(&instance.models);
        }
        let (name, log) = (member.id.name.clone(), member.log.clone());
        match outcome {
            Ok(task) => {
                (instance.state, self.has_served) = (State::Ready, true);
                if let Some(next) = member.next.take_if(|_| is_next) {
                    let drained = next.feed.take_over_from(&member.serving.feed);
                    let old = std::mem::replace(&mut member.serving, next);
                    self.stop_after(old, drained);
                    log.keep_during(|| {
                        say(format_args!("The new version of {name} has taken over"))
                    });
                } else {
                    member.serving.workload.announce(&self.origin, task);
                }
            }
            Err(error) => {
                instance.fail(&error);
                if self.fails_fast || self.is_hopeless() {
                    return Err(error);
                }
                log.keep_during(|| report(error, &name, is_next));
            }
        }
        self.publish();
        Ok(())
    }

    /// Whether nothing has served, and nothing will. A graph waits for the services that it calls.
    fn is_hopeless(&self) -> bool {
        let ids = Vec::from_iter(self.members.iter().map(|it| it.id.clone()));
        let is_stuck = |member: &Member| match &*member.serving.workload {
            Workload::Graph(graph) if !graph.callees(&ids).is_empty() => true,
            _ => member.serving.has_failed(),
        };
        !self.has_served && self.members.iter().all(is_stuck)
    }

    fn stop_after(&self, old: Instance, drained: impl Future<Output = ()> + Send + 'static) {
        let stop = self.host.stop.clone();
        self.host.tasks.spawn(async move {
            let draining = tokio::time::timeout(LONGEST_DRAIN, drained);
            stop.run_until_cancelled(draining).await;
            drop(old);
        });
    }

    fn publish(&self) {
        let tracked = |member: &Member| Tracked {
            id: member.id.clone(),
            feed: Arc::clone(&member.serving.feed),
            state: member.serving.state.clone(),
            update: member.next.as_ref().map(|next| next.state.clone()),
            example_request: (member.serving.workload.example_request()).map(str::to_owned),
            log: member.log.clone(),
        };
        self.status.lock().services = self.members.iter().map(tracked).collect();
    }
}

/// Gives `service` the rules of `wanted`, and its place in lists.
fn restrict(service: &mut spec::Service, wanted: &spec::Service, place: usize) {
    service.access.clone_from(&wanted.access);
    service.exposes_control_paths = wanted.exposes_control_paths;
    service.created = place as i64;
}

fn report(error: Error, name: &str, is_next: bool) {
    say(format_args!("Error: {:?}", miette::Report::new(error)));
    match is_next {
        true => say(format_args!("The earlier version of {name} still serves")),
        false => say(format_args!(
            "{name} is not served; the other services are not affected"
        )),
    }
}
