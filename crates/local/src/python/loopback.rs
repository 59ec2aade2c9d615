//! Keeps Python servers off the network.
//!
//! In a pod it is right to listen on every address, and the `kserve` package offers nothing else. On a laptop that
//! would hand the model to the whole network, whatever `--listen` says.

use crate::error::Result;
use crate::launch::Variables;
use crate::scratch::{self, Scratch};

/// Makes any Python that starts with `env` load `sitecustomize.py` first.
pub(crate) fn keep_on_loopback(env: &mut Variables, scratch: &Scratch) -> Result<()> {
    let folder = scratch.folder()?;
    scratch::write(&folder.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
    let rest = env.remove("PYTHONPATH").or_else(|| std::env::var("PYTHONPATH").ok()).filter(|path| !path.is_empty());
    let rest = rest.map(|rest| format!(":{rest}")).unwrap_or_default();
    env.insert("PYTHONPATH".into(), format!("{}{rest}", folder.display()));
    Ok(())
}
