//! Which AWS credentials the variables and profiles name.

use std::path::PathBuf;

use salver_api::env as vars;

use super::{Keys, Profiles};
use crate::Env;

const MAX_CHAIN: usize = 10;
/// With any of these set, somebody meant other credentials than the instance's.
const NAMING: [&str; 8] = [
    vars::AWS_SESSION_TOKEN,
    vars::AWS_ROLE_ARN,
    vars::AWS_WEB_IDENTITY_TOKEN_FILE,
    vars::AWS_PROFILE,
    vars::AWS_DEFAULT_PROFILE,
    vars::AWS_SHARED_CREDENTIALS_FILE,
    vars::AWS_CONTAINER_AUTHORIZATION_TOKEN,
    vars::AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE,
];

pub(super) enum Source {
    Keys(Keys),
    WebIdentity(Role, PathBuf),
    Role(Role, Box<Source>),
    Process(String),
    /// IAM Identity Center. `session` is what the AWS CLI names its cached token after.
    Sso {
        session: String,
        region: String,
        account: String,
        role: String,
    },
    Container(String),
    Instance,
}

pub(super) struct Role {
    pub arn: String,
    pub session_name: Option<String>,
    pub external_id: Option<String>,
}

impl Source {
    /// The first that is named is the only one that is tried.
    pub fn find(env: &Env, profiles: &Profiles) -> Result<Self, String> {
        if let Some(keys) = keys(
            env,
            vars::AWS_ACCESS_KEY_ID,
            vars::AWS_SECRET_ACCESS_KEY,
            vars::AWS_SESSION_TOKEN,
        )? {
            return Ok(keys);
        }
        if let (Some(arn), Some(file)) = (
            env.get(vars::AWS_ROLE_ARN),
            env.path(vars::AWS_WEB_IDENTITY_TOKEN_FILE),
        ) {
            let session_name = env.get(vars::AWS_ROLE_SESSION_NAME).map(str::to_owned);
            return Ok(Self::WebIdentity(
                Role {
                    arn: arn.to_owned(),
                    session_name,
                    external_id: None,
                },
                file,
            ));
        }
        if (profiles.named.is_some() || profiles.section("profile", "default").is_some())
            && let Some(source) = of_profile(profiles.name(), env, profiles, 0)?
        {
            return Ok(source);
        }
        if let Some(container) = container(env) {
            return Ok(container);
        }
        match NAMING.into_iter().find(|name| env.get(name).is_some()) {
            Some(name) => Err(format!(
                "{name} is set but leads to no credentials, so the instance's role is not used"
            )),
            None => instance(env),
        }
    }
}

fn keys(values: &Env, id: &str, secret: &str, token: &str) -> Result<Option<Source>, String> {
    match [id, secret, token].map(|name| values.get(name).map(str::to_owned)) {
        [Some(access_key_id), Some(secret_access_key), session_token] => {
            Ok(Some(Source::Keys(Keys {
                access_key_id,
                secret_access_key,
                session_token,
            })))
        }
        [None, None, _] => Ok(None),
        _ => Err(format!("only one of {id} and {secret} is set")),
    }
}

fn container(env: &Env) -> Option<Source> {
    let relative = env
        .get(vars::AWS_CONTAINER_CREDENTIALS_RELATIVE_URI)
        .map(|path| format!("http://169.254.170.2{path}"));
    relative
        .or(env
            .get(vars::AWS_CONTAINER_CREDENTIALS_FULL_URI)
            .map(str::to_owned))
        .map(Source::Container)
}

fn instance(env: &Env) -> Result<Source, String> {
    if env.is_true(vars::AWS_EC2_METADATA_DISABLED) {
        Err("no keys or role are set".into())
    } else {
        Ok(Source::Instance)
    }
}

/// `depth` counts the profiles that led to this one.
fn of_profile(
    name: &str,
    env: &Env,
    profiles: &Profiles,
    depth: usize,
) -> Result<Option<Source>, String> {
    let fault = |cause: &str| format!("the AWS profile {name:?} {cause}");
    let profile = profiles
        .section("profile", name)
        .ok_or_else(|| fault("does not exist"))?;
    let owned = |key| profile.get(key).map(str::to_owned);
    let own_keys = keys(
        profile,
        "aws_access_key_id",
        "aws_secret_access_key",
        "aws_session_token",
    )?;
    // A profile may be its own source: its keys then assume its role.
    if depth > 0 && own_keys.is_some() {
        return Ok(own_keys);
    }
    if let Some(arn) = owned("role_arn") {
        let role = Role {
            arn,
            session_name: owned("role_session_name"),
            external_id: owned("external_id"),
        };
        if let Some(file) = profile.get("web_identity_token_file") {
            return Ok(Some(Source::WebIdentity(role, env.expand(file))));
        }
        let source = match (
            profile.get("source_profile"),
            profile.get("credential_source"),
        ) {
            _ if profile.get("mfa_serial").is_some() => {
                return Err(fault(
                    "needs an MFA code; get keys with `aws configure export-credentials`",
                ));
            }
            _ if depth >= MAX_CHAIN => {
                return Err(fault(
                    "is its own source_profile, directly or through others",
                ));
            }
            (Some(parent), _) => of_profile(parent, env, profiles, depth + 1)?,
            (_, Some("Environment")) => keys(
                env,
                vars::AWS_ACCESS_KEY_ID,
                vars::AWS_SECRET_ACCESS_KEY,
                vars::AWS_SESSION_TOKEN,
            )?,
            (_, Some("EcsContainer")) => container(env),
            (_, Some("Ec2InstanceMetadata")) => Some(instance(env)?),
            _ => None,
        };
        let source =
            source.ok_or_else(|| fault("has no credentials with which to assume its role"))?;
        return Ok(Some(Source::Role(role, Box::new(source))));
    }
    if let Some(session) = owned("sso_session").or(owned("sso_start_url")) {
        let region = profiles
            .section("sso-session", &session)
            .unwrap_or(profile)
            .get("sso_region")
            .map(str::to_owned);
        let (Some(region), Some(account), Some(role)) =
            (region, owned("sso_account_id"), owned("sso_role_name"))
        else {
            return Err(fault(
                "needs an sso_region, an sso_account_id and an sso_role_name",
            ));
        };
        return Ok(Some(Source::Sso {
            session,
            region,
            account,
            role,
        }));
    }
    // `aws login` keeps its session in a form that only the CLI can renew.
    let login = profile
        .get("login_session")
        .and(shlex::try_quote(name).ok());
    let login = login
        .map(|name| format!("aws configure export-credentials --format process --profile {name}"));
    Ok(own_keys.or(owned("credential_process").or(login).map(Source::Process)))
}
