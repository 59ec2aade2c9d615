//! AWS credentials, from the sources that the AWS SDKs know.

mod profiles;
mod signature;
mod source;

use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use futures::{FutureExt, future::BoxFuture};
use http::{HeaderName, Method};
use salver_api::env as vars;
use serde::Deserialize;
use url::Url;

pub(crate) use self::profiles::Profiles;
use self::source::{Role, Source};
use super::{Cache, Expiring, Issuer, time};
use crate::{
    Env, Error, Result,
    digest::hex,
    net::{self, Request, client::Trust, extend, secret_header},
    settings::Settings,
};

pub(crate) const HELP: &str = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE or \
                               the pod's IAM role, and that they may list and read the bucket; \
                               for a public bucket set awsAnonymousCredential=true";

#[derive(Clone)]
pub(crate) struct Keys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
}

/// Gives current keys.
pub(crate) struct Credentials {
    source: Source,
    /// Of STS.
    region: String,
    issuer: Issuer,
    cache: Cache<Keys>,
}

/// Keys as STS, the metadata services and a `credential_process` spell them.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Issued {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<String>,
}

impl From<Issued> for Expiring<Keys> {
    fn from(
        Issued {
            access_key_id,
            secret_access_key,
            session_token,
            expiration,
        }: Issued,
    ) -> Self {
        (
            Keys {
                access_key_id,
                secret_access_key,
                session_token,
            },
            expiration.as_deref().and_then(time),
        )
    }
}

impl Credentials {
    pub fn new(env: &Env, profiles: &Profiles, region: &str, settings: Settings) -> Result<Self> {
        // S3_VERIFY_SSL and the endpoint are about the store. STS is always verified, and has its
        // own variable.
        let issuer = Issuer {
            env: env.clone(),
            settings,
            trust: Trust::Also(vars::AWS_CA_BUNDLE),
            help: HELP,
        };
        let source = Source::find(env, profiles).map_err(|reason| issuer.unusable(reason))?;
        Ok(Self {
            source,
            region: region.to_owned(),
            issuer,
            cache: Cache::new(),
        })
    }

    pub async fn current(&self) -> Result<Keys> {
        self.cache
            .get(async { self.obtain(&self.source).await })
            .await
    }

    fn obtain<'a>(&'a self, source: &'a Source) -> BoxFuture<'a, Result<Expiring<Keys>>> {
        let issuer = &self.issuer;
        async move {
            match source {
                Source::Keys(keys) => Ok((keys.clone(), None)),
                Source::WebIdentity(role, file) => {
                    let token = issuer.read(file)?;
                    self.assume(self.sts("AssumeRoleWithWebIdentity", role, Some(&token))?)
                        .await
                }
                Source::Role(role, parent) => {
                    let mut request = self.sts("AssumeRole", role, None)?;
                    self.obtain(parent)
                        .await?
                        .0
                        .sign(&mut request, "sts", &self.region)?;
                    self.assume(request).await
                }
                Source::Process(command) => {
                    let output = super::run(command, "", &issuer.env)
                        .await
                        .map_err(|cause| issuer.unusable(cause))?;
                    issuer
                        .parse::<Issued>(&output, "the credential_process")
                        .map(Into::into)
                }
                Source::Sso {
                    session,
                    region,
                    account,
                    role,
                } => self.sso(session, region, account, role).await,
                Source::Container(url) => self.container(url).await,
                Source::Instance => self.instance().await,
            }
        }
        .boxed()
    }

    fn endpoint(&self, variable: &str, service: &str, region: &str) -> Result<Url> {
        self.issuer.env.get(variable).map_or_else(
            || amazon(service, region),
            |url| net::endpoint(variable, url),
        )
    }

    fn sts(&self, action: &str, role: &Role, token: Option<&str>) -> Result<Request> {
        let url = self.endpoint(
            vars::AWS_ENDPOINT_URL_STS,
            &format!("sts.{}", self.region),
            &self.region,
        )?;
        let session = role.session_name.as_deref().unwrap_or("salver");
        let mut fields = vec![
            ("Action", action),
            ("Version", "2011-06-15"),
            ("RoleArn", &role.arn),
            ("RoleSessionName", session),
        ];
        fields.extend(role.external_id.as_deref().map(|id| ("ExternalId", id)));
        fields.extend(token.map(|token| ("WebIdentityToken", token)));
        Ok(Request::form(url, &fields))
    }

    async fn assume(&self, request: Request) -> Result<Expiring<Keys>> {
        #[derive(Deserialize)]
        struct Response {
            #[serde(rename = "AssumeRoleResult", alias = "AssumeRoleWithWebIdentityResult")]
            result: Assumed,
        }
        #[derive(Deserialize)]
        struct Assumed {
            #[serde(rename = "Credentials")]
            credentials: Issued,
        }
        let response = self.issuer.call(request).await?.xml::<Response>();
        Ok(response
            .map_err(|_| self.issuer.unusable("STS gave no valid credentials"))?
            .result
            .credentials
            .into())
    }

    async fn sso(
        &self,
        session: &str,
        region: &str,
        account: &str,
        role: &str,
    ) -> Result<Expiring<Keys>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Login {
            access_token: String,
            expires_at: String,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Response {
            role_credentials: Granted,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Granted {
            access_key_id: String,
            secret_access_key: String,
            session_token: Option<String>,
            /// In milliseconds.
            expiration: u64,
        }
        let issuer = &self.issuer;
        let name = hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, session.as_bytes()).as_ref());
        let cached = issuer
            .env
            .in_home(&format!(".aws/sso/cache/{name}.json"))
            .and_then(|file| issuer.read(&file).ok());
        let login = cached.and_then(|json| serde_json::from_str::<Login>(&json).ok());
        let login = login.filter(|login| {
            time(&login.expires_at).is_none_or(|expiry| SystemTime::now() < expiry)
        });
        let login = login.ok_or_else(|| {
            issuer.unusable("the SSO token is missing or has expired; run `aws sso login`")
        })?;

        let portal = self.endpoint(
            vars::AWS_ENDPOINT_URL_SSO,
            &format!("portal.sso.{region}"),
            region,
        )?;
        let query = [("account_id", account), ("role_name", role)];
        let mut request = Request::get(extend(&portal, ["federation", "credentials"], &query));
        request.headers.extend([secret_header(
            "x-amz-sso_bearer_token",
            &login.access_token,
            "the SSO token",
        )?]);
        let response: Response =
            issuer.parse(&issuer.call(request).await?.body, "the SSO portal")?;
        let Granted {
            access_key_id,
            secret_access_key,
            session_token,
            expiration,
        } = response.role_credentials;
        let expiry = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(expiration));
        Ok((
            Keys {
                access_key_id,
                secret_access_key,
                session_token,
            },
            expiry,
        ))
    }

    async fn container(&self, url: &str) -> Result<Expiring<Keys>> {
        const TOKEN: &str = vars::AWS_CONTAINER_AUTHORIZATION_TOKEN;
        let issuer = &self.issuer;
        let mut request = Request::get(net::endpoint(
            vars::AWS_CONTAINER_CREDENTIALS_FULL_URI,
            url,
        )?);
        let in_file = issuer
            .env
            .path(vars::AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE)
            .map(|file| issuer.read(&file));
        if let Some(token) = in_file.transpose()?.as_deref().or(issuer.env.get(TOKEN)) {
            request
                .headers
                .extend([secret_header("authorization", token, TOKEN)?]);
        }
        let response = issuer.call_nearby(request).await?;
        issuer
            .parse::<Issued>(&response.body, "the container credentials endpoint")
            .map(Into::into)
    }

    /// By IMDSv2.
    async fn instance(&self) -> Result<Expiring<Keys>> {
        const ENDPOINT: &str = vars::AWS_EC2_METADATA_SERVICE_ENDPOINT;
        let issuer = &self.issuer;
        let base = net::endpoint(
            ENDPOINT,
            issuer.env.get(ENDPOINT).unwrap_or("http://169.254.169.254"),
        )?;
        let session = Request {
            method: Method::PUT,
            ..Request::get(extend(&base, ["latest", "api", "token"], &[]))
        };
        let session = session.with(
            HeaderName::from_static("x-aws-ec2-metadata-token-ttl-seconds"),
            "600",
        );
        let session = issuer
            .call_nearby(session.with(http::header::CONTENT_LENGTH, "0"))
            .await?
            .body;
        let token = secret_header(
            "x-aws-ec2-metadata-token",
            &String::from_utf8_lossy(&session),
            "the IMDS token",
        )?;
        let get = |role: &str| {
            let url = extend(
                &base,
                ["latest", "meta-data", "iam", "security-credentials", role],
                &[],
            );
            issuer.call_nearby(Request {
                headers: [token.clone()].into_iter().collect(),
                ..Request::get(url)
            })
        };
        let role = String::from_utf8_lossy(&get("").await?.body)
            .trim()
            .to_owned();
        issuer
            .parse::<Issued>(&get(&role).await?.body, "the instance metadata service")
            .map(Into::into)
    }
}

pub(crate) fn is_region(name: &str) -> bool {
    !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// The endpoint whose host starts with `service`, in the partition of `region`.
pub(crate) fn amazon(service: &str, region: &str) -> Result<Url> {
    if !is_region(region) {
        return Err(Error::setting(
            "the AWS region",
            "it is not a region's name",
        ));
    }
    let domain = if region.starts_with("cn-") {
        "amazonaws.com.cn"
    } else {
        "amazonaws.com"
    };
    net::endpoint("the AWS region", &format!("https://{service}.{domain}"))
}
