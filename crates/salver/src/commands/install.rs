//! `salver install`: puts Salver on a cluster.

use miette::Result;
use salver_admin::install::{self, Exposure, Options};
use salver_api::manifest;
use salver_inspect::installed;
use salver_plan::Installation;

use crate::cluster::{Connection, Served, explain, label};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Print the manifests, for `kubectl apply -f -`, and change nothing
    #[arg(long)]
    print: bool,
    /// Salver's image
    #[arg(long, value_name = "REF", default_value_t = Installation::default().image)]
    image: String,
    /// Install the CRDs and permissions only, to run `salver operator --webhook-url` yourself
    #[arg(long)]
    no_operator: bool,
    /// Leave out the gateway, and with it scaling from zero
    #[arg(long)]
    no_gateway: bool,
    /// Publish the gateway: a LoadBalancer with TLS, where callers must authenticate. Upgrades keep this
    #[arg(long, conflicts_with_all = ["no_gateway", "no_operator"])]
    expose: bool,
    /// A Secret of Salver's namespace with a certificate for that; repeat it for several [default: Salver issues one]
    #[arg(long, value_name = "NAME", requires = "expose")]
    tls_secret: Vec<String>,
    /// One more name or address for the certificate that Salver issues
    #[arg(long, value_name = "HOST", requires = "expose", conflicts_with = "tls_secret", value_parser = host)]
    host: Vec<String>,
    /// Undo --expose
    #[arg(long, conflicts_with = "expose")]
    no_expose: bool,
    /// The namespace of the operator and its configuration [default: where it is, or kserve]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    #[command(flatten)]
    served: Served,
    /// One more argument for the operator, such as --operator-arg=--workers=32
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    operator_arg: Vec<String>,
    /// Go on even if the cluster has a newer Salver
    #[arg(long)]
    allow_downgrade: bool,
    /// How long to wait for each step
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,
    #[command(flatten)]
    connection: Connection,
}

fn host(text: &str) -> Result<String, &'static str> {
    let name = text.trim_end_matches('.').to_ascii_lowercase();
    let is_name = name
        .trim_start_matches("*.")
        .split('.')
        .all(|part| label(part).is_ok());
    (is_name || name.parse::<std::net::IpAddr>().is_ok())
        .then_some(name)
        .ok_or("write a bare name or address, such as models.example.com")
}

pub async fn run(args: Args) -> Result<()> {
    let mut options = Options {
        namespace: args
            .namespace
            .clone()
            .unwrap_or(Installation::default().namespace),
        image: args.image,
        operator: !args.no_operator,
        gateway: !args.no_gateway,
        exposure: args.expose.then_some(Exposure {
            tls_secrets: args.tls_secret,
            hosts: args.host,
        }),
        served: args.served.namespaces,
        flags: args.operator_arg,
    };
    if args.print {
        return output::print(&manifest::to_yaml(&install::manifests(&options)));
    }
    let (session, _) = args.connection.session(args.timeout).await?;
    if args.namespace.is_none() {
        options.namespace = installed::home(&session.reader).await.map_err(explain)?;
    }
    if !(args.expose || args.no_expose) && options.gateway && options.operator {
        options.exposure = Exposure::live(&session, &options.namespace)
            .await
            .map_err(explain)?;
    }
    install::install(&session, options, args.allow_downgrade)
        .await
        .map_err(explain)
}
