//! Which cluster a command talks to.

mod oidc;
mod proxy;
mod transport;

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use miette::{Result, miette};
use salver_admin::Session;
use salver_storage::Env;

use self::oidc::Oidc;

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
            None => session.home().await.map_err(explain)?,
        };
        Ok((session, home))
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

pub fn explain(error: salver_admin::Error) -> miette::Report {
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
        Ok((
            Session::new(client, Duration::from_secs(timeout.into()), |line| {
                eprintln!("{line}")
            }),
            namespace,
        ))
    }

    pub async fn client(&self) -> Result<Client> {
        // kube builds its TLS configuration with the process's provider. It is an error only if one
        // is set already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (mut config, proxy) = match self.read_kubeconfig().await {
            Ok((config, proxy_url)) => {
                let proxy = proxy::choose(
                    &config.cluster_url,
                    proxy_url.as_deref(),
                    &Env::from_process(),
                );
                (config, proxy.map_err(|cause| miette!("{cause}"))?)
            }
            Err(error) => {
                let in_pod = Config::incluster()
                    .ok()
                    .filter(|_| self.kubeconfig.is_none() && self.context.is_none());
                let help = "set KUBECONFIG or pass --kubeconfig; `salver serve` needs no cluster";
                (
                    in_pod
                        .ok_or_else(|| miette!(help = help, "no cluster is configured: {error}"))?,
                    None,
                )
            }
        };
        let provider = config
            .auth_info
            .auth_provider
            .take_if(|provider| provider.name == "oidc");
        let oidc = provider.map(|provider| Oidc::new(provider.config, self.files()));
        transport::client(&config, proxy, oidc)
            .map_err(|error| miette!("cannot use the kubeconfig: {error}"))
    }

    /// With the cluster's own `proxy-url`, which kube does not tell from that of the variables.
    async fn read_kubeconfig(&self) -> Result<(Config, Option<String>), KubeconfigError> {
        let file = self
            .kubeconfig
            .as_ref()
            .map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let context = self.context.as_ref().or(file.current_context.as_ref());
        let context = file
            .contexts
            .iter()
            .find(|named| Some(&named.name) == context)
            .and_then(|named| named.context.as_ref());
        let cluster = file
            .clusters
            .iter()
            .find(|named| context.is_some_and(|context| context.cluster == named.name));
        let proxy_url = cluster.and_then(|named| named.cluster.as_ref()?.proxy_url.clone());
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        Ok((
            Config::from_custom_kubeconfig(file, &options).await?,
            proxy_url,
        ))
    }

    fn files(&self) -> Vec<PathBuf> {
        match (
            &self.kubeconfig,
            env::var_os("KUBECONFIG").filter(|list| !list.is_empty()),
        ) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => env::split_paths(&list).collect(),
            (None, None) => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        }
    }
}
