//! Which proxy leads to the API server, by kubectl's rules, and the connection through it.

use std::net::IpAddr;

use http::Uri;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use salver_api::env as vars;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

/// The kubeconfig's `proxy-url` always applies. The variables do not apply to this machine, nor to
/// what `NO_PROXY` lists.
pub fn choose(
    server: &Uri,
    named: Option<&str>,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>, String> {
    let variable = |name: &str| {
        let non_empty = |name: &str| env(name).filter(|value| !value.is_empty());
        non_empty(name).or_else(|| non_empty(&name.to_lowercase()))
    };
    let is_https = server.scheme_str() != Some("http");
    let name = if is_https {
        vars::HTTPS_PROXY
    } else {
        vars::HTTP_PROXY
    };
    let (origin, url, exempt) = match (named.filter(|url| !url.is_empty()), variable(name)) {
        (Some(url), _) => ("the kubeconfig's proxy-url", url.to_owned(), String::new()),
        (None, Some(url)) if !is_local(server) => {
            (name, url, variable(vars::NO_PROXY).unwrap_or_default())
        }
        _ => return Ok(None),
    };
    // The matcher knows neither ports nor wildcards.
    let port = format!(
        ":{}",
        server.port_u16().unwrap_or(if is_https { 443 } else { 80 })
    );
    let exempt = exempt
        .split(',')
        .map(|entry| entry.trim().strip_suffix(&port).unwrap_or(entry.trim()));
    let exempt = exempt.map(|entry| {
        if entry == "*" {
            "*,0.0.0.0/0,::/0"
        } else {
            entry.trim_matches(['*', '[', ']'])
        }
    });
    let via = |exempt: String| {
        Matcher::builder()
            .all(url.as_str())
            .no(exempt)
            .build()
            .intercept(server)
    };
    if via(String::new()).is_none_or(|proxy| {
        proxy
            .uri()
            .scheme_str()
            .is_some_and(|scheme| scheme.starts_with("socks4"))
    }) {
        return Err(format!(
            "{origin} is not an http://, https:// or socks5:// URL"
        ));
    }
    Ok(via(Vec::from_iter(exempt).join(",")))
}

fn is_local(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

/// A stream to `server`. `trust` is for a proxy that itself speaks TLS.
pub async fn connect(
    server: Uri,
    proxy: Option<Intercept>,
    trust: ClientConfig,
) -> Result<MaybeHttpsStream<TokioIo<TcpStream>>, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = proxy else {
        return Ok(MaybeHttpsStream::Http(tcp.oneshot(server).await?));
    };
    let failed = |error: &dyn std::error::Error| {
        BoxError::from(format!("the proxy {}: {error}", proxy.uri()))
    };
    if matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h")) {
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        return socks
            .oneshot(server)
            .await
            .map(MaybeHttpsStream::Http)
            .map_err(|error| failed(&error));
    }
    let to_proxy = HttpsConnectorBuilder::new()
        .with_tls_config(trust)
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    tunnel.oneshot(server).await.map_err(|error| failed(&error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_the_one_that_kubectl_would_use() {
        let chosen = |server: &str, named, exempt: &str| {
            let env = |name: &str| match name {
                "https_proxy" => Some("proxy.test:3128".to_owned()),
                "NO_PROXY" => Some(String::from(exempt)),
                _ => None,
            };
            choose(&server.parse().unwrap(), named, env)
                .map(|proxy| proxy.map(|proxy| proxy.uri().to_string()))
        };
        for (server, exempt, is_direct) in [
            ("https://api.corp.test:6443", "", false),
            (
                "https://api.corp.test:6443",
                "other.test, .corp.test,",
                true,
            ),
            ("https://api.corp.test:6443", "*.corp.test", true),
            ("https://api.corp.test:6443", "api.corp.test:6443", true),
            ("https://api.corp.test:6443", "api.corp.test:443", false),
            ("https://10.1.2.3", "10.0.0.0/8", true),
            ("https://10.1.2.3", "*", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://127.0.0.1:6443", "", true),
            ("http://api.corp.test", "", true),
        ] {
            let expected = (!is_direct).then(|| "http://proxy.test:3128/".to_owned());
            assert_eq!(
                chosen(server, None, exempt),
                Ok(expected),
                "{server} with {exempt:?}"
            );
        }
        assert_eq!(
            chosen("https://localhost", Some("socks5://own.test:1"), "*"),
            Ok(Some("socks5://own.test:1/".into()))
        );
        assert!(
            chosen("https://api.test", Some("ftp://own.test"), "")
                .unwrap_err()
                .contains("proxy-url")
        );
    }
}
