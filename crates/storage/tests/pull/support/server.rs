//! An HTTP server on loopback whose responses a test scripts.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    response::{IntoResponse, Response},
    serve::Listener,
};
use futures::{StreamExt, stream};
use http::{HeaderMap, Method, StatusCode, Uri};
use tokio::{net::TcpListener, task::JoinHandle};

use super::tls::{Certificate, TlsListener};

pub trait Handler: Fn(&Request) -> Response + Clone + Send + Sync + 'static {}
impl<F: Fn(&Request) -> Response + Clone + Send + Sync + 'static> Handler for F {}

#[derive(Clone)]
pub struct Request {
    /// How many requests came before it.
    pub number: usize,
    pub method: Method,
    pub uri: Uri,
    pub body: Bytes,
    headers: HeaderMap,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn query(&self, name: &str) -> Option<String> {
        url::form_urlencoded::parse(self.uri.query()?.as_bytes())
            .find(|(key, _)| key == name)
            .map(|(_, v)| v.into())
    }

    /// A field of a form in the body.
    pub fn field(&self, name: &str) -> Option<String> {
        url::form_urlencoded::parse(&self.body)
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into())
    }

    /// The first and last byte asked for.
    pub fn range(&self) -> Option<(usize, usize)> {
        let (first, last) = self
            .header("range")?
            .strip_prefix("bytes=")?
            .split_once('-')?;
        Some((first.parse().unwrap(), last.parse().unwrap()))
    }
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    task: JoinHandle<()>,
}

impl Server {
    pub async fn start(handler: impl Handler) -> Self {
        Self::serve(
            "http",
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
            handler,
        )
    }

    /// With `client`, only a client that shows that certificate is let in.
    pub async fn start_tls(
        own: &Certificate,
        client: Option<&Certificate>,
        handler: impl Handler,
    ) -> Self {
        Self::serve("https", TlsListener::bind(own, client).await, handler)
    }

    fn serve(
        scheme: &str,
        listener: impl Listener<Addr = SocketAddr>,
        handler: impl Handler,
    ) -> Self {
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let log = requests.clone();
        let app = Router::new().fallback(
            move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
                let mut log = log.lock().unwrap();
                let request = Request {
                    number: log.len(),
                    method,
                    uri,
                    body,
                    headers,
                };
                log.push(request.clone());
                handler(&request)
            },
        );
        Self {
            url,
            requests,
            task: tokio::spawn(async { axum::serve(listener, app).await.unwrap() }),
        }
    }

    pub fn at(&self, path: &str) -> String {
        format!("{}/{path}", self.url)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Responds as a good file server does, with ranges and a tag.
pub fn file(request: &Request, content: &[u8], etag: &str) -> Response {
    let (first, last) = request.range().unwrap_or((0, content.len() - 1));
    let mut response = Response::builder()
        .header("etag", format!("\"{etag}\""))
        .header("content-length", last + 1 - first);
    if request.range().is_some() {
        response = response.status(206).header(
            "content-range",
            format!("bytes {first}-{last}/{}", content.len()),
        );
    }
    response
        .body(content[first..=last].to_vec().into())
        .unwrap()
}

pub fn status<const N: usize>(code: u16, headers: [(&'static str, &str); N]) -> Response {
    (StatusCode::from_u16(code).unwrap(), headers).into_response()
}

/// Sends `bytes` of the body, is silent for `pause`, and then drops the connection.
pub fn cut(response: Response, bytes: usize, pause: Duration) -> Response {
    response.map(|body| {
        let start = body
            .into_data_stream()
            .take(1)
            .map(move |chunk| Ok(chunk.unwrap().slice(..bytes)));
        let end = stream::once(async move {
            tokio::time::sleep(pause).await;
            Err::<Bytes, _>(io::Error::other("cut"))
        });
        Body::from_stream(start.chain(end))
    })
}
