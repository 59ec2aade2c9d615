//! Google's application default credentials: a file of one of five types, or else the metadata
//! server.

mod subject;

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use futures::{FutureExt, future::BoxFuture};
use object_store::gcp::GoogleCloudStorageBuilder;
use salver_api::env as vars;
use serde::Deserialize;
use serde_json::{Value, json};

use self::subject::Subject;
use super::{
    Cache, Expiring, Issuer,
    delegated::{self, Connector},
    time,
};
use crate::{
    Env, Result,
    net::{
        Request, basic_auth,
        client::{self, Trust},
        endpoint, secret_header,
    },
    settings::Settings,
};

pub(crate) const HELP: &str = "set GOOGLE_APPLICATION_CREDENTIALS to the credentials file of an \
                               account that may list and read the bucket";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// object_store does not say when a token expires, and the metadata server may give one with only
/// minutes left.
const DELEGATED_LIFE: Duration = Duration::from_secs(240);

/// Gives a current access token.
pub(crate) struct Credentials {
    /// With none, the metadata server is asked.
    account: Option<Account>,
    issuer: Issuer,
    cache: Cache<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Account {
    #[serde(rename = "service_account")]
    Service(Value),
    #[serde(rename = "authorized_user")]
    User(User),
    #[serde(rename = "external_account_authorized_user")]
    WorkforceUser(User),
    #[serde(rename = "external_account")]
    External(Box<External>),
    #[serde(rename = "impersonated_service_account")]
    Impersonated {
        source_credentials: Box<Account>,
        service_account_impersonation_url: String,
        #[serde(default)]
        delegates: Vec<String>,
    },
}

#[derive(Deserialize)]
struct User {
    client_id: String,
    client_secret: String,
    refresh_token: String,
    #[serde(alias = "token_uri")]
    token_url: Option<String>,
}

/// Workload identity federation: a token from elsewhere is exchanged for one of Google's.
#[derive(Deserialize)]
struct External {
    audience: String,
    subject_token_type: String,
    token_url: Option<String>,
    credential_source: Subject,
    service_account_impersonation_url: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
    workforce_pool_user_project: Option<String>,
}

impl Credentials {
    /// From the named file, or from the one that `gcloud auth application-default login` leaves, if
    /// there is either.
    pub fn of_file(env: &Env, settings: Settings) -> Result<Option<Self>> {
        let Some(path) = file(env) else {
            return Ok(None);
        };
        let mut credentials = Self::of_metadata_server(env, settings);
        let issuer = &credentials.issuer;
        // The parser's own message could quote the key.
        let account = serde_json::from_str(&issuer.read(&path)?).map_err(|_| {
            issuer.unusable(format!(
                "{} is not a file of Google credentials",
                path.display()
            ))
        })?;
        credentials.account = Some(account);
        Ok(Some(credentials))
    }

    pub fn of_metadata_server(env: &Env, settings: Settings) -> Self {
        let issuer = Issuer {
            env: env.clone(),
            settings,
            trust: Trust::Default,
            help: HELP,
        };
        Self {
            account: None,
            issuer,
            cache: Cache::new(),
        }
    }

    pub async fn current(&self) -> Result<String> {
        let Issuer { env, settings, .. } = &self.issuer;
        let renew = async {
            match &self.account {
                Some(account) => self.obtain(account).await,
                None => {
                    delegate(
                        GoogleCloudStorageBuilder::new(),
                        Connector::nearby(env, *settings)?,
                    )
                    .await
                }
            }
        };
        self.cache.get(renew).await
    }

    fn obtain<'a>(&'a self, account: &'a Account) -> BoxFuture<'a, Result<Expiring<String>>> {
        let Issuer { env, settings, .. } = &self.issuer;
        async move {
            match account {
                Account::Service(key) => {
                    let builder =
                        GoogleCloudStorageBuilder::new().with_service_account_key(key.to_string());
                    delegate(
                        builder,
                        Connector::new(client::build(env, settings, Trust::Default)?),
                    )
                    .await
                }
                Account::User(user) | Account::WorkforceUser(user) => {
                    let url = user
                        .token_url
                        .as_deref()
                        .unwrap_or("https://oauth2.googleapis.com/token");
                    let mut fields = vec![
                        ("grant_type", "refresh_token"),
                        ("refresh_token", &user.refresh_token),
                    ];
                    if matches!(account, Account::WorkforceUser(_)) {
                        return self
                            .grant(url, &fields, Some((&user.client_id, &user.client_secret)))
                            .await;
                    }
                    fields.extend([
                        ("client_id", &*user.client_id),
                        ("client_secret", &user.client_secret),
                    ]);
                    self.grant(url, &fields, None).await
                }
                Account::External(external) => self.federate(external).await,
                Account::Impersonated {
                    source_credentials,
                    service_account_impersonation_url: url,
                    delegates,
                } => {
                    self.impersonate(url, &self.obtain(source_credentials).await?.0, delegates)
                        .await
                }
            }
        }
        .boxed()
    }

    async fn federate(&self, account: &External) -> Result<Expiring<String>> {
        let subject = account
            .credential_source
            .token(account, &self.issuer)
            .await?;
        let mut fields = vec![
            (
                "grant_type",
                "urn:ietf:params:oauth:grant-type:token-exchange",
            ),
            (
                "requested_token_type",
                "urn:ietf:params:oauth:token-type:access_token",
            ),
            ("audience", &account.audience),
            ("scope", SCOPE),
            ("subject_token_type", &account.subject_token_type),
            ("subject_token", &subject),
        ];
        let client = account
            .client_id
            .as_deref()
            .map(|id| (id, account.client_secret.as_deref().unwrap_or_default()));
        let project = account
            .workforce_pool_user_project
            .as_ref()
            .filter(|_| client.is_none());
        let options = project.map(|project| json!({"userProject": project}).to_string());
        fields.extend(options.as_deref().map(|options| ("options", options)));
        let url = account
            .token_url
            .as_deref()
            .unwrap_or("https://sts.googleapis.com/v1/token");
        let federated = self.grant(url, &fields, client).await?;
        match &account.service_account_impersonation_url {
            Some(url) => self.impersonate(url, &federated.0, &[]).await,
            None => Ok(federated),
        }
    }

    /// An OAuth grant. `client` is an ID and a secret for basic authentication.
    async fn grant(
        &self,
        url: &str,
        fields: &[(&str, &str)],
        client: Option<(&str, &str)>,
    ) -> Result<Expiring<String>> {
        #[derive(Deserialize)]
        struct Response {
            access_token: String,
            expires_in: Option<u32>,
        }
        let mut request = Request::form(endpoint("the credentials' token_url", url)?, fields);
        request.headers.extend(
            client
                .map(|(id, secret)| basic_auth(id, secret))
                .transpose()?,
        );
        let response: Response = self.issuer.parse(
            &self.issuer.call(request).await?.body,
            "Google's token service",
        )?;
        let life = Duration::from_secs(response.expires_in.unwrap_or(3600).into());
        Ok((response.access_token, Some(SystemTime::now() + life)))
    }

    async fn impersonate(
        &self,
        url: &str,
        token: &str,
        delegates: &[String],
    ) -> Result<Expiring<String>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Response {
            access_token: String,
            expire_time: String,
        }
        let body = json!({"scope": [SCOPE], "delegates": delegates}).to_string();
        let mut request = Request::post(
            endpoint("service_account_impersonation_url", url)?,
            "application/json",
            body,
        );
        request.headers.extend([secret_header(
            "authorization",
            &format!("Bearer {token}"),
            "Google's access token",
        )?]);
        let response: Response = self.issuer.parse(
            &self.issuer.call(request).await?.body,
            "Google's IAM service",
        )?;
        Ok((response.access_token, time(&response.expire_time)))
    }
}

fn file(env: &Env) -> Option<PathBuf> {
    env.path(vars::GOOGLE_APPLICATION_CREDENTIALS).or_else(|| {
        let folder = env
            .path(vars::CLOUDSDK_CONFIG)
            .or_else(|| env.in_home(".config/gcloud"))?;
        Some(folder.join("application_default_credentials.json")).filter(|file| file.exists())
    })
}

async fn delegate(
    builder: GoogleCloudStorageBuilder,
    connector: Connector,
) -> Result<Expiring<String>> {
    let builder = builder
        .with_bucket_name("unused")
        .with_http_connector(connector)
        .with_retry(delegated::retries());
    // The parser's own message could quote the key.
    let reason = "the key of the Google service account is not valid".to_owned();
    let store = builder
        .build()
        .map_err(|_| crate::Error::Credentials { reason, help: HELP })?;
    let token = delegated::current(&**store.credentials(), HELP)
        .await?
        .bearer
        .clone();
    Ok((token, Some(SystemTime::now() + DELEGATED_LIFE)))
}
