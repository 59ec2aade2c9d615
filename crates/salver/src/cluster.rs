//! Which cluster a command talks to.

use std::path::PathBuf;
use std::time::Duration;

use miette::{Result, miette};
use salver_admin::Session;
use salver_cluster::{Client, ConnectError, Kubeconfig};
use salver_inspect::{Reader, installed};

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

/// The cluster of a command that acts on an install that is there.
#[derive(clap::Args)]
pub struct Installed {
    /// The operator's namespace [default: where Salver or KServe is installed]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    /// How long to wait for each step
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,
    #[command(flatten)]
    connection: Connection,
}

impl Installed {
    /// With the operator's namespace.
    pub async fn session(&self) -> Result<(Session, String)> {
        let (session, _) = self.connection.session(self.timeout).await?;
        let home = match &self.namespace {
            Some(namespace) => namespace.clone(),
            None => installed::home(&session.reader).await.map_err(explain)?,
        };
        Ok((session, home))
    }
}

/// One service of a cluster.
#[derive(clap::Args)]
pub struct NamedService {
    /// The service; isvc/, llmisvc/ or ig/ may come first
    pub name: String,
    /// [default: the context's]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl NamedService {
    /// With its namespace.
    pub async fn open(&self) -> Result<(Reader, String)> {
        let (reader, current) = self.connection.reader().await?;
        Ok((reader, self.namespace.clone().unwrap_or(current)))
    }
}

#[derive(clap::Args)]
pub struct Served {
    /// Serve only these namespaces, and do without the model caches [default: all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = label)]
    pub namespaces: Vec<String>,
}

/// Parses the name of a namespace.
pub fn label(name: &str) -> Result<String, &'static str> {
    let is_valid = (1..=63).contains(&name.len())
        && name
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    is_valid
        .then(|| name.to_owned())
        .ok_or("a namespace has up to 63 lower-case letters, digits and dashes")
}

pub fn explain(error: impl Into<salver_admin::Error>) -> miette::Report {
    let error = error.into();
    error.help().map_or_else(
        || miette!("{error}"),
        |help| miette!(help = help, "{error}"),
    )
}

impl Connection {
    /// With the namespace of the context.
    pub async fn session(&self, timeout: u32) -> Result<(Session, String)> {
        let client = self.client().await?;
        let namespace = client.default_namespace().to_owned();
        let timeout = Duration::from_secs(timeout.into());
        let session = Session::new(client, timeout, |message| eprintln!("{message}"));
        Ok((session, namespace))
    }

    /// With the namespace of the context.
    pub async fn reader(&self) -> Result<(Reader, String)> {
        let client = self.client().await?;
        let namespace = client.default_namespace().to_owned();
        Ok((Reader { client }, namespace))
    }

    /// Those that take another command to the same cluster, as a shell reads them.
    pub fn flags(&self) -> Vec<String> {
        let file = self.kubeconfig.as_ref().map(|it| it.display().to_string());
        let given = [("kubeconfig", file), ("context", self.context.clone())];
        let flag = |(name, value): (&str, Option<String>)| {
            Some(format!("--{name} {}", shlex::try_quote(&value?).ok()?))
        };
        given.into_iter().filter_map(flag).collect()
    }

    pub async fn client(&self) -> Result<Client> {
        let kubeconfig = Kubeconfig {
            file: self.kubeconfig.clone(),
            context: self.context.clone(),
        };
        let help = "set KUBECONFIG or pass --kubeconfig; `salver serve` needs no cluster";
        Client::connect(&kubeconfig)
            .await
            .map_err(|error| match error {
                ConnectError::NoCluster(_) => miette!(help = help, "{error}"),
                _ => miette!("{error}"),
            })
    }
}
