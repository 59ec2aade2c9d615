//! `salver key`: makes, lists and revokes API keys.

use jiff::Timestamp;
use miette::{IntoDiagnostic, Result, bail};
use salver_api::api_key::{ApiKey, ApiKeySpec, Budget};
use salver_api::{Kind, manifest};
use salver_call::Secret;
use salver_cluster::Collection;
use salver_gateway::ledger::Ledger;
use salver_inspect::{Doing, Reader};
use salver_plan::Key;
use serde_json::json;

use crate::amounts::{self, grouped};
use crate::cluster::{Connection, explain, label};
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a key, and print its secret, which is stored nowhere
    Create(CreateArgs),
    /// List the keys, with their limits and what they have spent of their budgets
    List(ListArgs),
    /// Delete a key, with the record of its usage
    Revoke(RevokeArgs),
}

#[derive(clap::Args)]
pub struct CreateArgs {
    #[arg(value_parser = name)]
    name: String,
    /// A service or graph of its namespace that it may call [default: all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = name)]
    service: Vec<String>,
    /// Such as 90d or 2027-06-30 [default: never]
    #[arg(long, value_name = "WHEN", value_parser = amounts::expiry)]
    expires: Option<Timestamp>,
    /// [default: no limit]
    #[arg(long, value_name = "N", value_parser = amounts::count)]
    requests_per_minute: Option<i64>,
    /// Of input and output together, such as 200k [default: no limit]
    #[arg(long, value_name = "N", value_parser = amounts::count)]
    tokens_per_minute: Option<i64>,
    /// Tokens for each day or month, such as 50M/month [default: no limit]
    #[arg(long, value_name = "N/PERIOD", value_parser = amounts::budget)]
    budget: Option<Budget>,
    /// When a model is overloaded, the requests of a higher one go first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true,
          value_parser = clap::value_parser!(i32).range(-1_000_000..=1_000_000))]
    priority: Option<i32>,
    /// Print the manifest, for git or `salver serve`, and ask no cluster; the secret goes to stderr
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// All namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct RevokeArgs {
    #[arg(value_parser = name)]
    name: String,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Place {
    /// [default: the context's]
    #[arg(short, long, value_parser = label)]
    pub namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Place {
    async fn open(&self) -> Result<(Reader, String)> {
        let (reader, current) = self.connection.reader().await?;
        let namespace = self.namespace.clone().unwrap_or(current);
        let has_keys = reader
            .has_any(&Collection::of(Kind::ApiKey, &namespace))
            .await;
        if has_keys.map_err(explain)?.is_none() {
            bail!(
                help = "run `salver install`",
                "this cluster has no ApiKey kind"
            );
        }
        Ok((reader, namespace))
    }

    /// Each with what it has used.
    pub async fn keys(&self, all_namespaces: bool) -> Result<Vec<(ApiKey, Ledger)>> {
        let (reader, namespace) = self.open().await?;
        let keys = Collection::of(Kind::ApiKey, if all_namespaces { "" } else { &namespace });
        let keys: Vec<ApiKey> = reader.list(&keys).await.map_err(explain)?;
        let ledgers = Vec::from_iter(keys.iter().map(Ledger::of));
        Ok(keys.into_iter().zip(ledgers).collect())
    }
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_valid = text.len() <= 253
        && text
            .split('.')
            .all(|it| label(it).is_ok() && it.trim_matches('-') == it);
    is_valid
        .then(|| text.to_owned())
        .ok_or("a name has lower-case letters and digits, with dashes or dots between them")
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Create(args) => create(args).await,
        Command::List(args) => list(&args.place.keys(args.all_namespaces).await?),
        Command::Revoke(RevokeArgs { name, place }) => {
            let (reader, namespace) = place.open().await?;
            let key = Key::new(Kind::ApiKey, &namespace, &name);
            let deleted = reader.client.delete(&key, Default::default()).await;
            if !deleted
                .doing(format_args!("delete {key}"))
                .map_err(explain)?
            {
                bail!("there is no key {name} in the namespace {namespace}");
            }
            eprintln!("Revoked {namespace}/{name}.");
            Ok(())
        }
    }
}

async fn create(args: CreateArgs) -> Result<()> {
    let Secret {
        text: secret,
        sha256,
    } = Secret::random().into_diagnostic()?;
    let spec = ApiKeySpec {
        sha256,
        services: Some(args.service).filter(|all| !all.is_empty()),
        expires: args.expires.map(|time| time.to_string()),
        requests_per_minute: args.requests_per_minute,
        tokens_per_minute: args.tokens_per_minute,
        budget: args.budget,
        priority: args.priority,
    };
    let mut object = json!({
        "apiVersion": Kind::ApiKey.api_version(),
        "kind": Kind::ApiKey.name(),
        "metadata": {"name": args.name},
        "spec": spec,
    });
    if args.print {
        if let Some(namespace) = args.place.namespace {
            object["metadata"]["namespace"] = json!(namespace);
        }
        eprintln!("The secret, which is not shown again:\n{secret}");
        // The marker lets it be appended to a file.
        return output::print(&format!(
            "---\n{}",
            manifest::to_yaml(&[object]).trim_start_matches("---\n")
        ));
    }
    let (reader, namespace) = args.place.open().await?;
    let key = Key::new(Kind::ApiKey, &namespace, &args.name);
    let created = reader.client.create_and_discard(&key, &object).await;
    created
        .doing(format_args!("create {key}"))
        .map_err(explain)?;
    eprintln!(
        "Made the key {namespace}/{}. Its secret is not shown again.",
        args.name
    );
    output::print(&format!("{secret}\n"))
}

fn list(keys: &[(ApiKey, Ledger)]) -> Result<()> {
    let now = Timestamp::now().as_second();
    let or_dash = |text: Option<String>| text.unwrap_or("-".to_owned());
    let number = |count: i64| grouped(count.unsigned_abs());
    let row = |(key, ledger): &(ApiKey, Ledger)| {
        let budget = |it: &Budget| {
            let spent = grouped(ledger.spent(it.period, now));
            format!("{spent} of {} a {}", number(it.tokens), it.period.noun())
        };
        vec![
            key.namespace().to_owned(),
            key.name().to_owned(),
            key.spec
                .services
                .as_ref()
                .map_or("*".to_owned(), |all| all.join(",")),
            or_dash(key.spec.requests_per_minute.map(number)),
            or_dash(key.spec.tokens_per_minute.map(number)),
            or_dash(key.spec.budget.as_ref().map(budget)),
            key.spec.priority.unwrap_or_default().to_string(),
            or_dash(key.spec.expires.clone()),
        ]
    };
    let head = [
        "NAMESPACE",
        "NAME",
        "SERVICES",
        "REQUESTS/MIN",
        "TOKENS/MIN",
        "BUDGET",
        "PRIORITY",
        "EXPIRES",
    ];
    output::table(&head, keys.iter().map(row).collect(), "There are no keys.")
}
