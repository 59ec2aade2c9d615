//! `https://ACCOUNT.blob.core.windows.net/CONTAINER/PATH`: Azure Blob Storage.

use async_trait::async_trait;
use http::{HeaderMap, HeaderValue};
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey as Key, AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder,
};
use reqwest::Client;
use serde::Deserialize;
use url::Url;

use super::{
    Context,
    bucket::{self, Bucket, Entry, Page},
};
use crate::{
    Error, Result,
    engine::{Listing, Version},
    net::{
        Document, Refusal, Remote, Service,
        client::{self, Trust},
        endpoint, extend,
        identity::{self, Connector},
    },
    uri::Prefix,
};

const HELP: &str = "set AZURE_STORAGE_ACCESS_KEY, or AZURE_CLIENT_ID for an identity that may list and read the \
    container, or put a shared access signature in the URI";

const CLIENT_ID: &[&str] = &["AZ_CLIENT_ID", "AZURE_CLIENT_ID"];
const CLIENT_SECRET: &[&str] = &["AZ_CLIENT_SECRET", "AZURE_CLIENT_SECRET"];
const TOKEN_FILE: &[&str] = &["AZURE_FEDERATED_TOKEN_FILE"];
const IDENTITY: [(&[&str], Key); 5] = [
    (CLIENT_ID, Key::ClientId),
    (CLIENT_SECRET, Key::ClientSecret),
    (TOKEN_FILE, Key::FederatedTokenFile),
    (&["AZ_TENANT_ID", "AZURE_TENANT_ID"], Key::AuthorityId),
    (&["AZURE_AUTHORITY_HOST"], Key::AuthorityHost),
];

pub(crate) async fn list(account: &Url, prefix: &Prefix, context: &Context<'_>) -> Result<Listing> {
    let name = account.host_str().and_then(|host| host.split('.').next()).unwrap_or_default();
    let mut service = match context.env.get("AZURE_SERVICE_URL") {
        Some(url) => endpoint("AZURE_SERVICE_URL", url)?,
        None => account.clone(),
    };
    service.set_query(account.query());
    let client = client::build(context.env, &context.settings, Trust::Default)?;
    let is_signed = account.query_pairs().any(|(name, _)| name == "sig");
    let azure = Azure {
        account: name.to_owned(),
        container: prefix.bucket.clone(),
        url: extend(&service, [prefix.bucket.as_str()], &[]),
        credentials: if is_signed { None } else { credentials(name, &client, context)? },
    };
    let remote = Remote::new(client, &service, azure.clone(), context.settings);
    bucket::list(&azure, remote, &prefix.key, context).await
}

/// An identity (service principal, workload or managed), else the account's key; `None` is anonymous.
fn credentials(account: &str, client: &Client, context: &Context<'_>) -> Result<Option<AzureCredentialProvider>> {
    let env = context.env;
    let mut builder = MicrosoftAzureBuilder::new().with_account(account).with_container_name("unused");
    let mut connector = Connector::new(client.clone());
    if env.first(CLIENT_ID).is_some() {
        for (names, key) in IDENTITY {
            if let Some(value) = env.first(names) {
                // The workload identity webhook ends the authority in a slash, and object_store adds another.
                let value = if key == Key::AuthorityHost { value.trim_end_matches('/') } else { value };
                builder = builder.with_config(key, value);
            }
        }
        if env.first(CLIENT_SECRET).or(env.first(TOKEN_FILE)).is_none() {
            connector = Connector::nearby(env, context.settings)?;
        }
    } else if let Some(key) = env.get("AZURE_STORAGE_ACCESS_KEY") {
        builder = builder.with_access_key(key);
    } else {
        return Ok(None);
    }
    let store = builder.with_http_connector(connector).with_retry(identity::retries()).build();
    Ok(Some(store.map_err(|error| identity::unusable(&error, HELP))?.credentials().clone()))
}

#[derive(Clone)]
struct Azure {
    account: String,
    container: String,
    url: Url,
    credentials: Option<AzureCredentialProvider>,
}

#[async_trait]
impl Service for Azure {
    async fn authorize(&self, url: &Url, headers: &mut HeaderMap) -> Result<()> {
        // Without a version, an anonymous request gets the API of 2009.
        headers.insert("x-ms-version", HeaderValue::from_static("2023-11-03"));
        let Some(provider) = &self.credentials else { return Ok(()) };
        let credential = identity::current(&**provider, HELP).await?;
        let token = if let AzureCredential::BearerToken(token) = &*credential { token } else { "" };
        let authorizer = AzureAuthorizer::new(&credential, &self.account);
        identity::sign(url, headers, &[token], HELP, |request| authorizer.try_authorize(request))
    }

    fn explain(&self, refusal: &Refusal) -> Error {
        match refusal.code.as_str() {
            "ContainerNotFound" => Error::NoBucket { kind: "container", name: self.container.clone() },
            // These are how Azure turns away anonymous callers.
            "PublicAccessNotPermitted" | "ResourceNotFound" => {
                Error::Denied { reason: refusal.to_string(), help: HELP }
            }
            _ => refusal.by_status(HELP),
        }
    }
}

impl Bucket for Azure {
    const KEEPS_EMPTY: bool = false;

    fn page_url(&self, prefix: &str, token: Option<&str>) -> Url {
        let mut query = vec![("restype", "container"), ("comp", "list")];
        query.extend((!prefix.is_empty()).then_some(("prefix", prefix)));
        query.extend(token.map(|token| ("marker", token)));
        extend(&self.url, [], &query)
    }

    fn parse(&self, page: &Document) -> Result<Page> {
        let page: EnumerationResults = page.xml()?;
        let entries = page.blobs.blob.into_iter().map(|Blob { name, properties }| Entry {
            url: extend(&self.url, name.split('/'), &[]),
            key: name,
            size: Some(properties.size),
            version: properties.etag.map(Version::ETag),
        });
        Ok(Page { entries: entries.collect(), next: page.next_marker })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EnumerationResults {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blobs {
    #[serde(default)]
    blob: Vec<Blob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: String,
    properties: Properties,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "Content-Length")]
    size: u64,
    #[serde(rename = "Etag")]
    etag: Option<String>,
}
