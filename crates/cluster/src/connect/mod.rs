//! Finds the cluster and connects to it, by kubectl's rules.

mod oidc;
mod proxy;
mod transport;

use std::env;
use std::path::PathBuf;

use kube::Config;
use kube::config::{self, KubeConfigOptions, KubeconfigError};
use oidc::Oidc;
pub(crate) use transport::{OwnConnection, SendOnce};

/// Which kubeconfig file and context to use, where they are not the default ones.
#[derive(Clone, Debug, Default)]
pub struct Kubeconfig {
    pub file: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no cluster is configured: {0}")]
    NoCluster(String),
    #[error("{0}")]
    Proxy(String),
    #[error("cannot use the kubeconfig: {0}")]
    Unusable(String),
}

pub(crate) async fn client(kubeconfig: &Kubeconfig) -> Result<kube::Client, ConnectError> {
    // kube builds its TLS configuration with the process's provider. This fails only if one is set
    // already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let (mut config, proxy) = match kubeconfig.read().await {
        Ok((config, proxy_url)) => {
            let variable = |name: &str| env::var(name).ok();
            let proxy = proxy::choose(&config.cluster_url, proxy_url.as_deref(), variable);
            (config, proxy.map_err(ConnectError::Proxy)?)
        }
        Err(error) => {
            let is_default = kubeconfig.file.is_none() && kubeconfig.context.is_none();
            let in_pod = Config::incluster().ok().filter(|_| is_default);
            let config = in_pod.ok_or_else(|| ConnectError::NoCluster(error.to_string()))?;
            (config, None)
        }
    };
    let provider = config
        .auth_info
        .auth_provider
        .take_if(|provider| provider.name == "oidc");
    let oidc = provider.map(|provider| Oidc::new(provider.config, kubeconfig.files()));
    transport::client(&config, proxy, oidc)
        .map_err(|error| ConnectError::Unusable(error.to_string()))
}

impl Kubeconfig {
    /// Also returns the cluster's own `proxy-url`, which kube does not tell apart from the proxy of
    /// the environment.
    async fn read(&self) -> Result<(Config, Option<String>), KubeconfigError> {
        let file = match &self.file {
            Some(path) => config::Kubeconfig::read_from(path)?,
            None => config::Kubeconfig::read()?,
        };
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
        let config = Config::from_custom_kubeconfig(file, &options).await?;
        Ok((config, proxy_url))
    }

    fn files(&self) -> Vec<PathBuf> {
        if let Some(path) = &self.file {
            return vec![path.clone()];
        }
        match env::var_os(salver_api::env::KUBECONFIG).filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).collect(),
            None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        }
    }
}
