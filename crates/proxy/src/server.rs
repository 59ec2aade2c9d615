//! Accepts connections for a router.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::{conn::auto, graceful::GracefulShutdown};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::Router;

const DRAIN: Duration = Duration::from_secs(5);

/// Serves HTTP/1 and HTTP/2 until `stop`, then gives the requests under way a few seconds to finish.
pub async fn serve(listener: TcpListener, router: Router, stop: CancellationToken) {
    let router = Arc::new(router);
    let connections = GracefulShutdown::new();
    let mut http = auto::Builder::new(TokioExecutor::new());
    // With a timer, hyper closes a connection whose request head never arrives.
    http.http1().timer(TokioTimer::new());

    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let Ok((stream, _)) = accepted else {
            // Out of file descriptors, most likely; some will be closed soon.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let router = Arc::clone(&router);
        let service = service_fn(move |request| {
            let router = Arc::clone(&router);
            async move { Ok::<_, Infallible>(router.handle(request).await) }
        });
        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(stream), service).into_owned()));
    }
    drop(listener);
    let _ = timeout(DRAIN, connections.shutdown()).await;
}
