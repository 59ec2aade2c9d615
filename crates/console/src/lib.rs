//! The console: pages about the services of a cluster, or of `salver serve`.
//!
//! The pages are written here, from the same types that the commands print, and `maud` escapes every
//! text. One small script reloads their live parts and streams the playground, so building Salver
//! needs no Node.js. A [`Source`] is all that they know of where the services run.

mod app;
mod chart;
mod cluster;
mod guard;
mod history;
mod layout;
mod pages;
mod source;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
pub use cluster::ClusterSource;
pub use source::{Listing, Log, Source};
use tokio::net::TcpListener;

use crate::app::App;

pub struct Console {
    socket: TcpListener,
    app: Arc<App>,
}

impl Console {
    /// On a port of 127.0.0.1, or with 0 on any free one.
    pub async fn bind(port: u16, source: Arc<dyn Source>) -> io::Result<Console> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let app = Arc::new(App::new(source, socket.local_addr()?.port())?);
        Ok(Console { socket, app })
    }

    /// It has a secret, without which no request is served.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.app.port, self.app.root)
    }

    pub async fn serve(self) -> io::Result<()> {
        let Console { socket, app } = self;
        let routes = Router::new()
            .nest(&app.root, pages::routes())
            .fallback(pages::not_found)
            .layer(from_fn_with_state(Arc::clone(&app), guard::check))
            .with_state(app);
        axum::serve(socket, routes).await
    }
}
