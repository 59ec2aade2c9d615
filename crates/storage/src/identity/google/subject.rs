//! The token from another issuer with which an external account proves who it is.

use std::{collections::BTreeMap, path::PathBuf};

use http::Method;
use salver_api::env as vars;
use serde::Deserialize;
use serde_json::{Value, json};

use super::External;
use crate::{
    Result,
    identity::{self, Issuer, aws},
    net::{Request, endpoint, escape, host, secret_header},
};

const ALLOW_EXECUTABLES: &str = vars::GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES;

/// A `credential_source`. An `environment_id` goes first, since a source of AWS also has a `url`.
#[derive(Deserialize)]
pub(super) struct Subject {
    environment_id: Option<String>,
    regional_cred_verification_url: Option<String>,
    file: Option<PathBuf>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    executable: Option<Executable>,
    format: Option<Format>,
}

#[derive(Deserialize)]
struct Executable {
    command: String,
}

#[derive(Deserialize)]
struct Format {
    subject_token_field_name: Option<String>,
}

impl Subject {
    pub async fn token(&self, account: &External, issuer: &Issuer) -> Result<String> {
        let mut fields = Vec::from_iter(
            self.format
                .iter()
                .filter_map(|format| format.subject_token_field_name.as_deref()),
        );
        let text = match self {
            Self {
                environment_id: Some(id),
                regional_cred_verification_url: Some(url),
                ..
            } if id == "aws1" => {
                return caller_identity(url, &account.audience, issuer).await;
            }
            Self {
                file: Some(path), ..
            } => issuer.read(path)?,
            Self {
                url: Some(url),
                environment_id: None,
                ..
            } => {
                let mut request = Request::get(endpoint("the credential_source", url)?);
                for (name, value) in &self.headers {
                    request
                        .headers
                        .extend([secret_header(name, value, "the credential_source")?]);
                }
                // Plain HTTP means a metadata service, and its token is not for a proxy to see.
                let is_nearby = request.url.scheme() == "http";
                let response = if is_nearby {
                    issuer.call_nearby(request).await
                } else {
                    issuer.call(request).await
                };
                String::from_utf8_lossy(&response?.body).trim().to_owned()
            }
            Self {
                executable: Some(_),
                ..
            } if !issuer.env.is_true(ALLOW_EXECUTABLES) => {
                return Err(issuer.unusable(format!(
                    "the credential_source is a program, which needs {ALLOW_EXECUTABLES}=1"
                )));
            }
            Self {
                executable: Some(Executable { command }),
                ..
            } => {
                fields = vec!["id_token", "saml_response"];
                let env = (issuer
                    .env
                    .clone()
                    .with(vars::GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE, "0"))
                .with(vars::GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE, &account.audience)
                .with(
                    vars::GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE,
                    &account.subject_token_type,
                );
                let output = identity::run(command, "", &env)
                    .await
                    .map_err(|cause| issuer.unusable(cause))?;
                String::from_utf8_lossy(&output).into_owned()
            }
            _ => {
                return Err(
                    issuer.unusable("the credential_source is not a file, a URL, a program or AWS")
                );
            }
        };
        if fields.is_empty() {
            return Ok(text);
        }
        let json: Value = issuer.parse(text.as_bytes(), "the credential_source")?;
        let token = fields
            .iter()
            .find_map(|field| json.get(field)?.as_str())
            .map(str::to_owned);
        token.ok_or_else(|| {
            issuer.unusable(format!(
                "the credential_source gave no {}",
                fields.join(" or ")
            ))
        })
    }
}

/// From AWS the token is a signed request for `GetCallerIdentity`, which Google sends to learn who
/// signed it.
async fn caller_identity(url: &str, audience: &str, issuer: &Issuer) -> Result<String> {
    let (env, profiles) = (&issuer.env, aws::Profiles::read(&issuer.env));
    let region = env
        .first(&[vars::AWS_REGION, vars::AWS_DEFAULT_REGION])
        .or(profiles.setting("region"))
        .unwrap_or("us-east-1");
    let url = url.replace("{region}", region);
    let mut request = Request {
        method: Method::POST,
        ..Request::get(endpoint("the credential_source", &url)?)
    };
    request.headers.extend([secret_header(
        "x-goog-cloud-target-resource",
        audience,
        "the audience",
    )?]);
    aws::Credentials::new(env, &profiles, region, issuer.settings)?
        .current()
        .await?
        .sign(&mut request, "sts", region)?;

    let headers = request
        .headers
        .iter()
        .map(|(name, value)| match name.as_str() {
            "authorization" => ("Authorization", value.to_str().unwrap_or_default()),
            name => (name, value.to_str().unwrap_or_default()),
        });
    let headers = headers
        .chain([("host", host(&request.url))])
        .map(|(key, value)| json!({"key": key, "value": value}));
    Ok(escape(
        &json!({"url": url, "method": "POST", "headers": Vec::from_iter(headers)}).to_string(),
    ))
}
