//! Keeps Python servers off the network, and away from web pages.
//!
//! In a pod it is right to listen on every address, and the `kserve` package offers nothing else.
//! On a laptop that would hand the model to the whole network, whatever `--listen` says.

use salver_api::env;
use serde_json::json;

use crate::error::Result;
use crate::launch::Variables;
use crate::ports::Ports;
use crate::scratch::{self, Scratch};

/// The `kserve` package listens here too, unless it is told otherwise.
const KSERVE_GRPC_PORT: &str = "8081";

/// Also gives a container's command the local ports that stand in for its own.
pub(crate) fn keep_on_loopback(
    env: &mut Variables,
    container_port: i32,
    ports: Ports,
    scratch: &Scratch,
) -> Result<()> {
    let stand_ins = json!({KSERVE_GRPC_PORT: ports.grpc, container_port.to_string(): ports.http});
    env.insert(env::PORTS.into(), stand_ins.to_string());
    load_sitecustomize(env, scratch)
}

/// Makes any Python that starts with `env` load `sitecustomize.py` first.
pub(crate) fn load_sitecustomize(env: &mut Variables, scratch: &Scratch) -> Result<()> {
    let folder = scratch.folder()?;
    scratch::write(
        &folder.join("sitecustomize.py"),
        include_str!("sitecustomize.py"),
    )?;
    let rest = env
        .remove(env::PYTHONPATH)
        .or_else(|| std::env::var(env::PYTHONPATH).ok())
        .filter(|path| !path.is_empty());
    let rest = rest.map(|rest| format!(":{rest}")).unwrap_or_default();
    env.insert(
        env::PYTHONPATH.into(),
        format!("{}{rest}", folder.display()),
    );
    Ok(())
}
