//! Plans the manifests of `serve`, at its start and after each edit.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use miette::Result;
use salver_api::Kind;
use salver_api::manifest::Document;
use salver_gateway::spec::{ServiceId, ServiceKind};
use salver_local::{Error, Graph, Llm, Plan, Replanned, Service, Workload, console};
use salver_plan::Installation;
use salver_plan::offline::World;

use crate::files::Manifests;
use crate::inputs::{self, Inputs};
use crate::key_files::is_lasting;
use crate::problem::Problem;

pub struct Planner {
    inputs: Inputs,
    /// Those that can be read again.
    paths: Vec<PathBuf>,
    /// What came from a pipe, or was written for a model.
    fixed: Vec<Document>,
    /// Printed once, however often the manifests are read.
    warnings: HashSet<String>,
}

impl Planner {
    pub fn new(inputs: &Inputs, read: &Manifests) -> Self {
        let is_fixed = |it: &&Document| !is_lasting(Path::new(it.origin.file()));
        Self {
            inputs: inputs.clone(),
            paths: Vec::from_iter(inputs.paths().filter(|it| is_lasting(it)).cloned()),
            fixed: read.documents.iter().filter(is_fixed).cloned().collect(),
            warnings: HashSet::new(),
        }
    }

    pub fn sources(&self, read: &Manifests) -> Vec<PathBuf> {
        let found = read.sources().filter(|it| is_lasting(it));
        found.chain(&self.paths).cloned().collect()
    }

    pub fn first(&mut self, manifests: Manifests) -> Result<Plan> {
        let (world, errors) = self.admit(manifests);
        errors.iter().for_each(console::say);
        inputs::refuse_errors(&errors)?;
        plan(world)
    }

    pub fn again(&mut self) -> Replanned {
        let mut manifests = Manifests::read(self.paths.iter());
        manifests.documents.extend(self.fixed.iter().cloned());
        let sources = self.sources(&manifests);
        let plan = match self.admit(manifests) {
            (world, errors) if errors.is_empty() => {
                plan(world).map_err(|error| format!("error: {error}"))
            }
            (_, errors) => Err(Vec::from_iter(errors.iter().map(Problem::to_string)).join("\n")),
        };
        Replanned { sources, plan }
    }

    /// Prints the warnings that are new, and returns the errors.
    fn admit(&mut self, manifests: Manifests) -> (World, Vec<Problem>) {
        let installation = Installation {
            is_local: true,
            ..Installation::default()
        };
        let (world, mut problems) = self.inputs.admit_read(manifests, installation);
        for warning in problems.extract_if(.., |problem| !problem.is_error) {
            if self.warnings.insert(warning.to_string()) {
                console::say(warning);
            }
        }
        (world, problems)
    }
}

fn plan(world: World) -> Result<Plan> {
    let mut workloads = Vec::new();
    for (input, rendered) in inputs::render(&world)? {
        let explain = |failure| inputs::explain(input, &failure);
        let (file, pods) = (Path::new(input.origin.file()), world.pods(&rendered));
        let pods = pods.map_err(explain)?;
        let (kind, workload) = match input.key.kind {
            Kind::LlmService => {
                let llm = Llm::new(world.merged(&rendered).map_err(explain)?, &pods, file);
                (
                    ServiceKind::Llm,
                    llm.map(|it| it.map(Box::new).map(Workload::Llm)),
                )
            }
            Kind::Graph => {
                let graph = Graph::new(&rendered.service.typed().map_err(explain)?, &pods);
                (
                    ServiceKind::Graph,
                    graph.map(|it| it.map(Box::new).map(Workload::Graph)),
                )
            }
            _ => {
                let typed = rendered.service.typed().map_err(explain)?;
                let service = Service::new(&world, &typed, &pods, file);
                (
                    ServiceKind::Inference,
                    service.map(|it| it.map(Box::new).map(Workload::Service)),
                )
            }
        };
        workloads.extend(match workload {
            Err(Error::NeedsCluster { what, .. }) => Some(Workload::NeedsCluster {
                id: ServiceId::new(kind, &input.key.namespace, &input.key.name),
                what,
            }),
            workload => workload?,
        });
    }
    Ok(Plan { workloads, world })
}
