//! The engine's limits.

use std::time::Duration;

use salver_api::env as vars;

use crate::{Env, Result};

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    /// Requests in flight, over all files. Memory grows with this, and with nothing else.
    pub connections: usize,
    /// Files in flight.
    pub files: usize,
    /// Tries in a row that may bring no new byte.
    pub attempts: u32,
    /// A server that asks for a longer wait is asked again anyway, so that a pull never looks hung
    /// for hours.
    pub max_retry_after: Duration,
    pub connect_timeout: Duration,
    /// How long a connection may stay silent. A transfer as a whole has no deadline.
    pub stall_timeout: Duration,
    pub unpack_limit: Option<u64>,
    /// Whether content is compared with its published checksum.
    pub verify: bool,
}

impl Settings {
    /// For a look at a listing, on which someone waits.
    pub fn impatient(self) -> Self {
        const ATTEMPTS: u32 = 2;
        const TIMEOUT: Duration = Duration::from_secs(5);
        Self {
            attempts: self.attempts.min(ATTEMPTS),
            connect_timeout: TIMEOUT,
            max_retry_after: TIMEOUT,
            ..self
        }
    }

    pub fn from_env(env: &Env) -> Result<Self> {
        let connections = env
            .positive::<u8>(vars::PULL_CONNECTIONS)?
            .map_or(32, usize::from);
        Ok(Self {
            connections,
            files: connections,
            attempts: env.positive(vars::PULL_ATTEMPTS)?.unwrap_or(7),
            max_retry_after: Duration::from_secs(300),
            connect_timeout: Duration::from_secs(15),
            stall_timeout: seconds(env, vars::PULL_STALL_SECONDS)?
                .unwrap_or(Duration::from_secs(30)),
            unpack_limit: env.positive(vars::PULL_UNPACK_LIMIT)?,
            verify: !env.is_false(vars::PULL_VERIFY),
        })
    }
}

pub(crate) fn seconds(env: &Env, name: &str) -> Result<Option<Duration>> {
    Ok(env
        .positive::<u32>(name)?
        .map(|seconds| Duration::from_secs(seconds.into())))
}
