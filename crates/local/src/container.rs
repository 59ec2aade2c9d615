//! Turns one container into a process of this machine.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Container;
use salver_api::llm::LlmService;
use salver_api::{env, keys};
use salver_inference::Protocol;

use crate::engine::Engine;
use crate::error::{Doing, Error, Result};
use crate::format::Runtime;
use crate::launch::{Launch, Variables, find_program};
use crate::mlserver::MlServer;
use crate::pod::{Context, Mounts, args, expand};
use crate::ports::{Claims, Ports, loopback};
use crate::python::keep_on_loopback;
use crate::readiness::{Readiness, Speaks, probe_path, serving_port};
use crate::scratch::Scratch;
use crate::workload::{Runnable, image};

pub(crate) enum Program {
    Command(Launch),
    /// It can be installed only once its model, and so its requirements, are here.
    MlServer(MlServer),
    /// Which engine it is depends on the model's files.
    Engine(Engine),
}

pub(crate) struct LocalContainer {
    pub label: String,
    pub program: Program,
    /// It has the HTTP port.
    pub readiness: Readiness,
    pub grpc_port: u16,
    /// The name that it gives its model.
    pub model: String,
}

/// What a container is run within.
pub(crate) struct Surroundings<'a> {
    /// The service's name, and its manifest's folder.
    pub name: &'a str,
    pub folder: &'a Path,
    pub pod: Context<'a>,
    pub mounts: Mounts,
    /// The port on which a transformer or an explainer reaches the predictor.
    pub predictor: Option<u16>,
    /// What the manifest says that it speaks.
    pub protocol: Option<Protocol>,
    pub scratch: &'a Scratch,
    pub claims: &'a Claims,
}

impl Surroundings<'_> {
    pub fn localize(&self, runnable: &Runnable<'_>) -> Result<LocalContainer> {
        let (label, container, ports) = (
            runnable.label.clone(),
            runnable.container,
            self.claims.claim()?,
        );
        let (args, env) = self.invocation(container, ports)?;
        let model = self.model_name(&args, &env);
        let grpc_port = grpc_port(container, &args, ports);

        let (program, protocol, path) = match runnable.format {
            Some(format) => {
                let no_model = || Error::NoModel {
                    label: label.clone(),
                    problem: "it has no storageUri".into(),
                };
                let mounted = self.mounts.locate(keys::MODEL_DIR).ok_or_else(no_model)?;
                let (runtime, folder) = match args::get(&args, Runtime::MODEL_FLAG) {
                    Some(folder) => (Runtime::KServe, mounted.join(folder)),
                    None if format.library.is_some() => (Runtime::Other, mounted),
                    None => (Runtime::MlServer, mounted),
                };
                let server = MlServer {
                    label: label.clone(),
                    name: model.clone(),
                    format,
                    runtime,
                    folder,
                    args,
                    env,
                };
                (
                    Program::MlServer(server),
                    Some(Protocol::V2),
                    Some(Protocol::V2.model_path(&model, "/ready")),
                )
            }
            None => {
                let protocol = env
                    .get("PROTOCOL")
                    .and_then(|name| protocol_named(name))
                    .or(self.protocol);
                (
                    Program::Command(self.command(runnable, args, env, ports)?),
                    protocol,
                    probe_path(container),
                )
            }
        };
        let speaks = protocol.map_or(Speaks::Undeclared, Speaks::Only);
        let readiness = Readiness {
            port: ports.http,
            path,
            speaks,
        };
        Ok(LocalContainer {
            label,
            program,
            readiness,
            grpc_port,
            model,
        })
    }

    /// The logger and the batcher: this same program, calling the port `server`.
    pub fn localize_agent(
        &self,
        agent: &Container,
        server: u16,
        model: String,
    ) -> Result<LocalContainer> {
        let ports = self.claims.claim()?;
        let (mut args, mut env) = self.invocation(agent, ports)?;
        // That probe is of the container's own port.
        env.remove(env::SERVING_READINESS_PROBE);
        args::replace(&mut args, "--component-port", &server.to_string());
        let authority = args::get(&args, "--logger-ca-cert-file").unwrap_or("service-ca.crt");
        if let Some(file) = self.mounts.locate(&format!("/etc/tls/logger/{authority}")) {
            args::replace(&mut args, "--logger-ca-cert-file", &file.to_string_lossy());
        }
        let (port, metrics) = (ports.http, ports.metrics);
        args.extend([
            format!("--port={port}"),
            format!("--metrics-port={metrics}"),
        ]);
        args.extend(["--address=127.0.0.1", "--drain-period=0s", "--log=warn"].map(String::from));
        let launch = Launch {
            program: std::env::current_exe().doing("find the program", "salver")?,
            args,
            env,
            folder: self.folder.to_owned(),
            hint: "check the service's logger and batcher".into(),
            is_deterministic: false,
        };
        Ok(LocalContainer {
            label: format!("{}/{}", self.pod.label, agent.name),
            program: Program::Command(launch),
            readiness: Readiness {
                port,
                path: None,
                speaks: Speaks::Anything,
            },
            grpc_port: port,
            model,
        })
    }

    /// An LLM's main container. A preset's script, which needs its image, gives way to an engine of
    /// this machine.
    pub fn localize_engine(
        &self,
        container: &Container,
        llm: &LlmService,
    ) -> Result<LocalContainer> {
        let (label, ports) = (self.name.to_owned(), self.claims.claim()?);
        let local = |program, path| LocalContainer {
            label: label.clone(),
            program,
            readiness: Readiness {
                port: ports.http,
                path,
                speaks: Speaks::Anything,
            },
            grpc_port: ports.grpc,
            model: label.clone(),
        };
        let launches = |program: &str| {
            let mut scripts = container.command.iter().flatten().skip(2);
            scripts.any(|script| script.contains(program))
        };
        let is_sglang = llm.spec.is_sglang() && launches("python3 -m sglang.launch_server");
        if !launches("exec vllm serve") && !is_sglang {
            let (mut args, env) = self.invocation(container, ports)?;
            args::replace(&mut args, "--host", "127.0.0.1");
            args::replace(&mut args, "--port", &ports.http.to_string());
            let launch = self.command(
                &Runnable {
                    label: label.clone(),
                    container,
                    format: None,
                },
                args,
                env,
                ports,
            )?;
            return Ok(local(Program::Command(launch), probe_path(container)));
        }
        let mut env = self.pod.environment(container, &Variables::new())?;
        let written = env.remove("VLLM_ADDITIONAL_ARGS").into_iter().chain(
            container
                .args
                .iter()
                .flatten()
                .map(|word| expand(word, &env)),
        );
        let written = shlex::split(&Vec::from_iter(written).join(" "))
            .ok_or_else(|| Error::UnclosedQuote(label.clone()))?;
        let tensor = llm
            .spec
            .workload
            .parallelism
            .as_ref()
            .and_then(|parallelism| parallelism.tensor);
        let flags = tensor
            .map(|size| format!("--tensor-parallel-size={size}"))
            .into_iter()
            // The engines that stand in for SGLang would not know its flags.
            .chain(written.into_iter().filter(|_| !is_sglang));
        let flags = flags.map(|flag| self.mounts.rewrite(&flag)).collect();
        // An engine's own caches are worth keeping between starts.
        env.retain(|name, _| name != env::HOME && name != "HF_HUB_CACHE");
        env.values_mut()
            .for_each(|value| *value = self.mounts.rewrite(value));
        let no_model = || Error::NoLlm {
            label: label.clone(),
            problem: "its storageInitializer is not enabled".into(),
        };
        let (folder, model) = (
            self.mounts.locate(keys::MODEL_DIR).ok_or_else(no_model)?,
            llm.model_name().to_owned(),
        );
        let engine = Engine {
            label: label.clone(),
            model,
            folder,
            port: ports.http,
            flags,
            env,
        };
        Ok(local(Program::Engine(engine), Some("/health".into())))
    }

    /// The container's command line and variables, with local ports and paths in place of the
    /// cluster's.
    fn invocation(&self, container: &Container, ports: Ports) -> Result<(Vec<String>, Variables)> {
        let mut fixed = ports.variables();
        fixed.extend(
            self.predictor
                .map(|predictor| ("PREDICTOR_HOST".into(), loopback(predictor).to_string())),
        );
        let mut env = self.pod.environment(container, &fixed)?;
        let words = container.command.iter().chain(&container.args).flatten();
        let mut args: Vec<_> = words.map(|word| expand(word, &env)).collect();
        for text in args.iter_mut().chain(env.values_mut()) {
            *text = self.mounts.rewrite(text);
        }

        args::replace(&mut args, "--http_port", &ports.http.to_string());
        args::replace(&mut args, "--grpc_port", &ports.grpc.to_string());
        if let Some(predictor) = self.predictor {
            args::replace(
                &mut args,
                "--predictor_host",
                &loopback(predictor).to_string(),
            );
            bypass_proxy_for_loopback(&mut env);
        }
        Ok((args, env))
    }

    /// The name that the server is told to use. It goes into paths, so it must be a plain one.
    fn model_name(&self, args: &[String], env: &Variables) -> String {
        let is_plain = |name: &&str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let given =
            args::get(args, "--model_name").or(env.get("MLSERVER_MODEL_NAME").map(String::as_str));
        given.filter(is_plain).unwrap_or(self.name).to_owned()
    }

    fn command(
        &self,
        runnable: &Runnable<'_>,
        args: Vec<String>,
        mut env: Variables,
        ports: Ports,
    ) -> Result<Launch> {
        let folder = self.working_folder(runnable.container);
        let mut args = args.into_iter();
        let name = args.next().unwrap_or_default();
        // A program in a volume may be one that is yet to be downloaded.
        let in_volume = runnable
            .container
            .command
            .iter()
            .flatten()
            .next()
            .and_then(|name| self.mounts.locate(name));
        let program = in_volume
            .or_else(|| find_program(&name, &folder, env.get(env::PATH).map(String::as_str)));
        let missing = || Error::NoProgram {
            label: runnable.label.clone(),
            image: image(runnable.container),
            program: name,
        };
        let program = program.ok_or_else(missing)?;
        keep_on_loopback(
            &mut env,
            serving_port(runnable.container),
            ports,
            self.scratch,
        )?;
        let hint = "it must stay in the foreground, and listen on the port in $PORT";
        Ok(Launch {
            program,
            args: args.collect(),
            env,
            folder,
            hint: hint.into(),
            is_deterministic: false,
        })
    }

    /// A `workingDir` outside the volumes is a folder of the image, for which the manifest's folder
    /// stands in.
    fn working_folder(&self, container: &Container) -> PathBuf {
        let in_volume = container
            .working_dir
            .as_deref()
            .and_then(|path| self.mounts.locate(path));
        in_volume.unwrap_or_else(|| self.folder.to_owned())
    }
}

/// Most HTTP clients would send even a call to 127.0.0.1 to the proxy that the user's shell names.
fn bypass_proxy_for_loopback(env: &mut Variables) {
    const NAMES: [&str; 2] = ["no_proxy", env::NO_PROXY];
    let own = NAMES.iter().filter_map(|name| env.get(*name).cloned());
    let inherited = NAMES.iter().filter_map(|name| std::env::var(name).ok());
    let hosts = match own.chain(inherited).find(|hosts| !hosts.is_empty()) {
        // It means every host only when it stands alone.
        Some(hosts) if hosts == "*" => hosts,
        Some(hosts) => format!("{hosts},127.0.0.1"),
        None => "127.0.0.1".to_owned(),
    };
    env.extend(NAMES.map(|name| (name.to_owned(), hosts.clone())));
}

pub(crate) fn protocol_named(name: &str) -> Option<Protocol> {
    match name {
        "v1" => Some(Protocol::V1),
        "v2" => Some(Protocol::V2),
        _ => None,
    }
}

/// A container whose own port is named for gRPC serves that on `PORT`, unless a flag moves it.
fn grpc_port(container: &Container, args: &[String], ports: Ports) -> u16 {
    let name = container
        .ports
        .iter()
        .flatten()
        .next()
        .and_then(|port| port.name.as_deref());
    let is_own = name.is_some_and(|name| name.contains("grpc") || name.contains("h2c"))
        && container.command.is_some()
        && args::get(args, "--grpc_port").is_none();
    if is_own { ports.http } else { ports.grpc }
}
