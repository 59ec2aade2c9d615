//! Real servers on a cluster's network.

use std::path::Path;
use std::process::Command;

use super::{Background, Cluster, Request, Run, ensure, free_port, program};

/// An S3 server with one empty bucket, `models`.
pub struct Minio<'a> {
    /// `HOST:PORT`, in plain HTTP.
    pub endpoint: String,
    cluster: &'a Cluster,
    _server: Background,
}

impl Minio<'_> {
    pub const ACCESS_KEY: &'static str = "test-access-key";
    pub const SECRET_KEY: &'static str = "test-secret-key";

    /// Stores a file as `s3://models/KEY`.
    pub fn put(&self, key: &str, file: &Path) {
        self.curl(&format!("models/{key}"))
            .arg("--upload-file")
            .arg(file)
            .run();
    }

    /// A curl command that makes a signed request for `path`.
    pub fn curl(&self, path: &str) -> Command {
        let mut curl = self.cluster.command("curl");
        curl.args([
            "--disable",
            "--silent",
            "--show-error",
            "--fail",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
        ])
        .args([
            "--user",
            &format!("{}:{}", Self::ACCESS_KEY, Self::SECRET_KEY),
        ])
        .args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
        .arg(format!("http://{}/{path}", self.endpoint));
        curl
    }
}

/// A controller for Ingress, and for the Gateway API if its CRDs were installed first. A
/// GatewayClass names it as `traefik.io/gateway-controller`, and a Gateway's listener must use
/// [`Self::port`].
pub struct Traefik {
    pub port: u16,
    /// `http://HOST:PORT`.
    pub url: String,
    _server: Background,
}

impl Cluster {
    pub fn start_minio(&self) -> Option<Minio<'_>> {
        let endpoint = format!("{}:{}", self.address(), free_port());
        let data = self.folder("minio");
        let mut command = self.command(program("minio")?);
        command
            .args(["server", "--quiet", "--address", &endpoint])
            .arg("--certs-dir")
            .args([self.folder("minio-certs"), data])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
            .envs([
                ("MINIO_ROOT_USER", Minio::ACCESS_KEY),
                ("MINIO_ROOT_PASSWORD", Minio::SECRET_KEY),
            ]);
        let mut server = Background::start("minio", &mut command);
        server.until("MinIO to start", |_| {
            let response =
                Request::get(format!("http://{endpoint}/minio/health/cluster")).send_in(self)?;
            ensure(response.status == 200, response.status)
        });
        let minio = Minio {
            endpoint,
            cluster: self,
            _server: server,
        };
        super::eventually("the bucket", || {
            minio.curl("models").args(["--request", "PUT"]).try_run()
        });
        Some(minio)
    }

    pub fn start_traefik(&self) -> Option<Traefik> {
        let (address, port) = (self.address(), free_port());
        let mut command = self.command(program("traefik")?);
        command
            .args([
                "--global.checknewversion=false",
                "--global.sendanonymoususage=false",
            ])
            .arg(format!("--entrypoints.web.address={address}:{port}"))
            .arg(format!(
                "--providers.kubernetesingress.ingressendpoint.ip={address}"
            ))
            .arg("--providers.providersthrottleduration=100ms");
        if self
            .try_get("crd", "gateways.gateway.networking.k8s.io")
            .is_ok()
        {
            command.arg(format!(
                "--providers.kubernetesgateway.statusaddress.ip={address}"
            ));
        }
        let url = format!("http://{address}:{port}");
        let mut server = Background::start("traefik", &mut command);
        server.until("Traefik to start", |_| Request::get(&url).send_in(self));
        Some(Traefik {
            port,
            url,
            _server: server,
        })
    }
}
