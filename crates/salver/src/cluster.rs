//! Which cluster a command talks to.

use std::path::PathBuf;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use miette::{IntoDiagnostic, Result, WrapErr, miette};

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub async fn client(&self) -> Result<Client> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match (&self.kubeconfig, &self.context) {
            (None, None) => Config::infer().await.into_diagnostic(),
            (None, Some(_)) => Config::from_kubeconfig(&options).await.into_diagnostic(),
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).into_diagnostic()?;
                Config::from_custom_kubeconfig(file, &options).await.into_diagnostic()
            }
        };
        let config = config.map_err(|error| {
            miette!(
                help = "set KUBECONFIG or pass --kubeconfig; `salver serve` needs no cluster",
                "no cluster is configured: {error}"
            )
        })?;
        Client::try_from(config).into_diagnostic().wrap_err("cannot use the kubeconfig")
    }
}
