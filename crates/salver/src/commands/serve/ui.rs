//! The console of `salver serve`: its services, in the terms that a cluster's have.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use miette::{IntoDiagnostic, WrapErr};
use salver_call::{Endpoint, Model};
use salver_console::{Console, Listing, Log, Source};
use salver_inspect::status::{Cause, Replicas, ServiceStatus, TreeNode};
use salver_inspect::traffic::Reading;
use salver_inspect::{Error, Reader};
use salver_local::console::say;
use salver_local::status::{self, ComponentState, ComponentStatus, State, Status};
use salver_plan::Key;

use crate::callee::api_key;

const CAUSE_LINES: usize = 15;

/// The link is a secret, so it goes to a log only where the user has asked for a console.
pub async fn start(port: Option<u16>) -> miette::Result<Option<Status>> {
    let Some(port) = port.or(std::io::stderr().is_terminal().then_some(0)) else {
        return Ok(None);
    };
    let status = Status::default();
    let console = Console::bind(port, Arc::new(Local(status.clone()))).await;
    let failure = || format!("cannot listen on 127.0.0.1:{port} for the console");
    let console = console.into_diagnostic().wrap_err_with(failure)?;
    say(format_args!("The console is at {}", console.url()));
    tokio::spawn(console.serve());
    Ok(Some(status))
}

struct Local(Status);

impl Local {
    fn listing(&self, is_wanted: impl Fn(&Key) -> bool) -> Arc<Listing> {
        let services = self.0.services().into_iter();
        let services = services.filter(|it| is_wanted(&key_of(it)));
        Arc::new(Listing {
            services: services.map(|it| self.summary(&it)).collect(),
            ..Listing::default()
        })
    }

    fn summary(&self, service: &status::ServiceStatus) -> ServiceStatus {
        let key = key_of(service);
        let count = |wanted: &[ComponentState]| {
            let components = service.components.iter();
            components.filter(|it| wanted.contains(&it.state)).count() as i64
        };
        let asleep = count(&[ComponentState::Asleep]);
        let wanted = service.components.len() as i64 - asleep;
        ServiceStatus {
            ready: service.state == State::Ready,
            replicas: Replicas {
                ready: count(&[ComponentState::Ready]),
                wanted,
                asleep: asleep > 0 && wanted == 0,
            },
            url: Some(url(&self.0.origins().public, &key)),
            is_adopted: false,
            pending: Vec::new(),
            cause: self.cause(service),
            children: Some(service.components.iter().map(process).collect()),
            key,
        }
    }

    fn cause(&self, service: &status::ServiceStatus) -> Option<Cause> {
        let cause = |reason: &str, message: &str, next_step: &str| Cause {
            reason: reason.to_owned(),
            message: message.to_owned(),
            next_step: next_step.to_owned(),
            log: Vec::new(),
        };
        let with_log = |cause| {
            let lines = self.lines(service);
            let log = lines[lines.len().saturating_sub(CAUSE_LINES)..].to_vec();
            Some(Cause { log, ..cause })
        };
        let edit = "correct the manifest or the model, and save it";
        match service.update.as_ref().unwrap_or(&service.state) {
            State::Failed { message, help } => {
                with_log(cause("Failed", message, help.as_deref().unwrap_or(edit)))
            }
            State::Starting => {
                let message = "its model is being fetched, or its server installed or loaded";
                with_log(cause("Starting", message, "wait"))
            }
            State::Restarting => {
                let message = "a process of it has ended, and is being started again";
                with_log(cause("Restarting", message, "read its logs"))
            }
            State::Ready => Some(cause("InvalidManifest", &self.0.manifest_error()?, edit)),
        }
    }

    fn lines(&self, service: &status::ServiceStatus) -> Vec<String> {
        let lines = self.0.log(&service.id).into_iter();
        Vec::from_iter(lines.map(|it| format!("{} | {}", it.source, it.text)))
    }
}

fn key_of(service: &status::ServiceStatus) -> Key {
    let id = &service.id;
    Key::new(id.kind.of_api(), &id.namespace, &id.name)
}

fn url(origin: &str, key: &Key) -> String {
    format!("{origin}/{}/{}", key.namespace, key.name)
}

fn process(component: &ComponentStatus) -> TreeNode {
    let state = format!("{:?}", component.state).to_lowercase();
    let (percent, restarts) = (component.percent, component.restarts);
    TreeNode {
        kind: component.role.clone(),
        name: component.name.clone(),
        detail: format!("{state}, {percent}% of requests, restarts: {restarts}"),
        children: Vec::new(),
    }
}

#[async_trait]
impl Source for Local {
    fn cluster(&self) -> Option<&Reader> {
        None
    }

    fn namespace(&self) -> &str {
        ""
    }

    async fn services(&self, namespace: &str) -> Result<Arc<Listing>, Error> {
        Ok(self.listing(|it| ["", &it.namespace].contains(&namespace)))
    }

    async fn service(&self, key: &Key) -> Result<Arc<Listing>, Error> {
        Ok(self.listing(|it| it == key))
    }

    async fn traffic(&self) -> Result<Reading, Error> {
        Ok(Reading {
            at: Instant::now(),
            gateways: [(String::new(), self.0.traffic())].into(),
        })
    }

    async fn logs(&self, service: &Key) -> Result<Vec<Log>, Error> {
        let log = |it| Log {
            title: service.name.clone(),
            lines: self.lines(&it),
        };
        let services = self.0.services().into_iter();
        Ok(Vec::from_iter(
            services.filter(|it| key_of(it) == *service).map(log),
        ))
    }

    async fn model(&self, service: &Key) -> Result<Model, salver_call::Error> {
        let base = url(&self.0.origins().plain, service).parse();
        let base = base.map_err(salver_call::Error::new)?;
        let endpoint = Endpoint::at(base, api_key().as_deref()).map_err(salver_call::Error::new)?;
        let name = &service.name;
        Ok(Model::of_service(
            name.clone(),
            endpoint,
            Some(name.clone()),
        ))
    }
}
