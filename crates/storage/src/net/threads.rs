//! The threads on which connections are read.
//!
//! A body is written by the thread that read it, while it is still in the processor's cache;
//! handing each chunk to a blocking thread costs a copy, two wake-ups and three times the memory.
//! But a write can wait for the disk, and the caller's runtime may be serving requests. So
//! connections live on a runtime of their own, where such a wait is only back pressure.

use std::{io, num::NonZero, panic, sync::LazyLock, thread};

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, Result};

/// More than fill any network, with TLS.
const MAX_THREADS: usize = 16;

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let threads = thread::available_parallelism()
        .map_or(1, NonZero::get)
        .min(MAX_THREADS);
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("salver-pull")
        .enable_all()
        .build()
});

/// Runs `work` there. It ends when the future is dropped.
pub(crate) async fn run<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let runtime = RUNTIME
        .as_ref()
        .map_err(|error| Error::Network(format!("cannot start threads: {error}")))?;
    // The runtime never shuts down, so only a panic can end the work early.
    Ok(AbortOnDropHandle::new(runtime.spawn(work))
        .await
        .unwrap_or_else(|error| panic::resume_unwind(error.into_panic())))
}
