//! `salver deploy`: from a model's files or URI to a service that responds.

use std::time::Duration;

use indicatif::HumanBytes;
use miette::{Result, bail, miette};
use salver_api::manifest;
use salver_api::quantity::Amount;
use salver_call::Access;
use salver_call::chat::Chat;
use salver_cluster::Client;
use salver_deploy::{Applied, Change, Draft, Outcome, Stage, Upload, Wishes};
use salver_inspect::title;
use salver_scaffold::{Choices, Format, Model};
use salver_storage::Env;

use crate::callee::{api_key, explain};
use crate::cluster::{Connection, label};
use crate::output;
use crate::progress::Progress;

#[derive(clap::Args)]
pub struct Args {
    /// The model: a URI such as hf://OWNER/MODEL or s3://BUCKET/PATH, or with --to a file or a folder
    #[arg(value_name = "URI")]
    source: String,
    /// Upload a local model below this folder of a bucket, such as s3://BUCKET/models
    #[arg(long, value_name = "URI")]
    to: Option<String>,
    /// The service's name, which you must give to change one that exists [default: the file's, the folder's or the repository's]
    #[arg(long)]
    name: Option<String>,
    /// The model's format, such as sklearn or llm [default: what its files show]
    #[arg(long)]
    format: Option<Format>,
    /// The runtime that serves it [default: the cluster's choice]
    #[arg(long, value_name = "NAME")]
    runtime: Option<String>,
    /// The ServiceAccount whose Secrets let its pods read the model
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    /// Such as 16Gi [default: for an LLM a proposal, and else the cluster's]
    #[arg(long, value_name = "QUANTITY", value_parser = |text: &str| bytes(text).map(|_| text.to_owned()))]
    memory: Option<String>,
    /// NVIDIA GPUs for each pod [default: for an LLM a proposal, and else none]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=64))]
    gpus: Option<u32>,
    /// The memory of one GPU, where the nodes do not say [default: 24Gi]
    #[arg(long, value_name = "QUANTITY", value_parser = bytes)]
    gpu_memory: Option<u64>,
    /// Print the manifest, and apply nothing; a local model is still uploaded
    #[arg(long)]
    print: bool,
    /// Change a service that something else manages
    #[arg(long, conflicts_with = "print")]
    overwrite: bool,
    /// How long to wait for it to be ready
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    timeout: u32,
    /// [default: the context's]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    let bytes = text
        .parse::<Amount>()
        .ok()
        .and_then(|it| u64::try_from(it.ceil()).ok());
    bytes
        .filter(|it| *it >= 1 << 20)
        .ok_or("write an amount with its unit, such as 512Mi or 16Gi")
}

pub async fn run(args: Args) -> Result<()> {
    let env = Env::from_process();
    let choices = Choices {
        name: args.name.clone(),
        format: args.format,
    };
    let mut model = Model::inspect(&args.source, &choices, &env).await?;
    let to = args.destination()?;
    let client = match args.connection.client().await {
        Err(error) if !args.print => return Err(error),
        client => client,
    };
    let upload = to.map(|to| prepare(&args.source, to, &mut model, &env));
    let upload = upload.transpose()?;
    let uri = upload.as_ref().map_or(&args.source, |it| &it.uri);
    let mut manifest = args.draft(&model, uri, client.as_ref().ok()).await.manifest;
    if args.print {
        send(upload).await?;
        if let Some(namespace) = &args.namespace {
            manifest["metadata"]["namespace"] = namespace.as_str().into();
        }
        return output::print(manifest::to_yaml([&manifest]).trim_start_matches("---\n"));
    }
    let client = client?;
    let namespace = args
        .namespace
        .as_deref()
        .unwrap_or(client.default_namespace());
    let apply = async |client: &Client| {
        let applied = salver_deploy::apply(client, namespace, &manifest, args.overwrite).await;
        applied.map_err(explain)
    };
    let tried = apply(&client.dry_run()).await?;
    // Two models can have files or folders of one name.
    if tried.change == Change::Updated && args.name.is_none() && !args.overwrite {
        bail!(
            help = format!(
                "choose a name with --name, or replace that model with --name {}",
                model.name
            ),
            "{} exists, and may be another model",
            title(&tried.key)
        );
    }
    send(upload).await?;
    let applied = apply(&client).await?;
    args.follow(&client, &applied).await?;
    args.print_call(&client, &applied, &model, &env).await
}

fn prepare(source: &str, to: &str, model: &mut Model, env: &Env) -> Result<Upload> {
    let progress = Progress::start();
    let show = |name: &str| progress.show(format!("Reading {name:?}"));
    Upload::prepare(source, to, model, env, show).map_err(explain)
}

async fn send(upload: Option<Upload>) -> Result<()> {
    let Some(upload) = upload else {
        return Ok(());
    };
    let (progress, total) = (Progress::start(), HumanBytes(upload.bytes));
    let files = match upload.files() {
        1 => "1 file".to_owned(),
        count => format!("{count} files"),
    };
    progress.say(&format!("Uploading {files}, {total}, to {}", upload.uri));
    let show =
        |name: &str, sent| progress.show(format!("{} of {total}; now {name:?}", HumanBytes(sent)));
    upload.send(show).await.map_err(explain)
}

impl Args {
    /// Where to upload a local model.
    fn destination(&self) -> Result<Option<&str>> {
        match (salver_deploy::is_local(&self.source), &self.to) {
            (true, Some(to)) => Ok(Some(to)),
            (true, None) => bail!(
                help = "add --to s3://BUCKET/FOLDER to upload it; `salver serve` runs it here",
                "a cluster cannot read {}, which is on this machine",
                self.source
            ),
            (false, Some(_)) => bail!(help = "leave out --to", "only a local model is uploaded"),
            (false, None) => Ok(None),
        }
    }

    async fn draft(&self, model: &Model, uri: &str, client: Option<&Client>) -> Draft {
        let nodes = match client.filter(|_| model.is_generative()) {
            Some(client) => salver_deploy::nodes(client).await,
            None => None,
        };
        let wishes = Wishes {
            runtime: self.runtime.clone(),
            service_account: self.service_account.clone(),
            memory: self.memory.clone(),
            gpus: self.gpus,
            gpu_memory: self.gpu_memory,
        };
        let draft = Draft::new(model, uri, &wishes, nodes.as_deref());
        draft.notes.iter().for_each(|it| eprintln!("{it}"));
        draft
            .warnings
            .iter()
            .for_each(|it| eprintln!("warning: {it}"));
        draft
    }

    async fn follow(&self, client: &Client, applied: &Applied) -> Result<()> {
        let (service, progress) = (title(&applied.key), Progress::start());
        progress.say(&match applied.change {
            Change::Created => format!("Created {service}."),
            Change::Updated => format!("Updated {service}."),
            Change::Unchanged => format!("{service} is unchanged."),
        });
        let mut furthest = None;
        let show = |Stage { step, detail }: &Stage| {
            if furthest < Some(*step) {
                furthest = Some(*step);
                progress.say(&format!("{}...", step.title()));
            }
            if !detail.is_empty() {
                progress.show(format!("  {detail}"));
            }
        };
        let patience = Duration::from_secs(self.timeout.into());
        let waited = salver_deploy::wait(client, applied, patience, show).await;
        let (outcome, status) = waited.map_err(explain)?;
        progress.clear();
        let (what, next) = match outcome {
            Outcome::Ready => {
                eprintln!("{service} is ready.");
                return Ok(());
            }
            Outcome::Releasing => {
                eprintln!("Its release has begun, and `salver rollout status` follows it.");
                return Ok(());
            }
            Outcome::Failed => (
                "has failed to start".to_owned(),
                "it stays on the cluster; mend the cause, and deploy again with --name",
            ),
            Outcome::TimedOut => (
                format!("is not ready after {} seconds", self.timeout),
                "it goes on starting, and `salver status --watch` follows it",
            ),
        };
        eprintln!("\n{status}");
        Err(miette!(help = next, "{service} {what}"))
    }

    async fn print_call(
        &self,
        client: &Client,
        applied: &Applied,
        model: &Model,
        env: &Env,
    ) -> Result<()> {
        let (namespace, name) = (&applied.key.namespace, &applied.key.name);
        let access = Access::open(client, namespace, name, api_key().as_deref()).await;
        let served = access.map(salver_call::Model::on_cluster);
        let trying = async {
            let served = served.as_ref().map_err(Clone::clone)?;
            let patience = Duration::from_secs(self.timeout.into());
            if model.is_generative() {
                let chat = Chat::start(served, None, Default::default(), patience).await;
                return chat.map(|_| ("chat", "Hello".to_owned()));
            }
            served.discover(patience).await?;
            let input =
                salver_deploy::working_input(served, (model, &self.source), env, patience).await;
            let input = input.and_then(|tried| {
                tried
                    .inspect_err(|cause| eprintln!("warning: a made-up request got {cause}"))
                    .ok()
            });
            Ok((
                "predict",
                input.map_or("YOUR-ROWS.csv".to_owned(), |it| format!("'{it}'")),
            ))
        };
        let call = trying.await;
        if let Ok(served) = &served {
            served.close().await;
        }
        match call {
            Ok((command, input)) => {
                let mut flags = self.connection.flags();
                flags.extend(self.namespace.iter().map(|it| format!("-n {it}")));
                flags.extend([name.clone(), input]);
                eprintln!("Call it with:");
                output::print(&format!("salver {command} {}\n", flags.join(" ")))
            }
            Err(error) => {
                eprintln!("warning: it cannot be called from here: {error}");
                error
                    .help
                    .iter()
                    .for_each(|help| eprintln!("  help: {help}"));
                Ok(())
            }
        }
    }
}
