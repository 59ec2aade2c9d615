//! What all pages share.

use std::io;
use std::sync::Arc;

use axum::response::Redirect;
use salver_inspect::{Error, Reader};

use crate::history::History;
use crate::source::Source;

pub(crate) struct App {
    pub source: Arc<dyn Source>,
    pub history: History,
    pub port: u16,
    /// `/SECRET/`. A cookie would go to every other port of this machine too.
    pub root: String,
}

impl App {
    pub fn new(source: Arc<dyn Source>, port: u16) -> io::Result<App> {
        let mut secret = [0; 16];
        aws_lc_rs::rand::fill(&mut secret).map_err(|_| io::Error::other("no random numbers"))?;
        Ok(App {
            history: History::new(Arc::clone(&source)),
            source,
            port,
            root: format!("/{}/", hex::encode(secret)),
        })
    }

    pub fn cluster(&self) -> Result<&Reader, Error> {
        let cause = "this needs a cluster, and `salver serve` follows its files instead";
        (self.source.cluster()).ok_or_else(|| Error::Input(cause.to_owned()))
    }

    /// `link` is relative, as in a page.
    pub fn redirect(&self, link: &str) -> Redirect {
        Redirect::to(&format!("{}{link}", self.root))
    }
}
