//! Sends HTTP requests to a service of a cluster, through the API server and with the user's own
//! rights.

mod pass;
mod way;

use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, COOKIE, HOST};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use percent_encoding::percent_decode_str;
use salver_api::api_key::{PASS_HEADER, SECRET_PREFIX};
use salver_api::gateway::ServiceRoute;
use salver_cluster::Client;
use salver_cluster::objects::ModelService;
use salver_inspect::Reader;
use salver_plan::Key;

use self::pass::Pass;
use self::way::{Entrance, Way};
use crate::error::Error;

/// The API server keeps `Authorization` for itself.
const KEY_HEADER: &str = "x-api-key";

/// A response's body, as it arrives. An error says why it broke off.
pub type Chunks = BoxStream<'static, Result<Bytes, String>>;

/// A way in to one service or graph. End it with [`Access::close`].
pub struct Access {
    client: Client,
    pub service: Key,
    /// It tells the service from one of the same name on another cluster.
    pub uid: String,
    /// What the operator tells the gateway of it, such as the names of its models.
    pub route: ServiceRoute,
    way: Way,
    headers: HeaderMap,
    pass: Option<Pass>,
}

impl Access {
    /// `name` may start with a kind, as in `isvc/iris`. `credential` is a key or a token for a
    /// service that requires one. Without it, a user who may make keys gets one for the time being.
    pub async fn open(
        client: &Client,
        namespace: &str,
        name: &str,
        credential: Option<&str>,
    ) -> Result<Self, Error> {
        let reader = Reader {
            client: client.clone(),
        };
        let (service, live) = reader.service(namespace, name).await?;
        let live = ModelService::of(&live);
        let route = ServiceRoute::of(Some(&live.status.annotations)).unwrap_or_default();
        let way = Way::find(&reader, &service, &route).await?;
        // An open service would be given any credential but a key.
        let credential = credential.map(str::trim).filter(|it| {
            way.entrance != Entrance::OwnService
                && (route.is_protected || it.starts_with(SECRET_PREFIX))
        });
        let lacks_credential = route.is_protected && credential.is_none();
        let mut headers = HeaderMap::new();
        if let Some(credential) = credential {
            headers.insert(KEY_HEADER, sensitive(credential)?);
        }
        let mut pass = None;
        if lacks_credential || way.entrance == Entrance::WithPass {
            let (made, secret) = Pass::make(client, &service, &live.metadata)
                .await
                .map_err(|error| way.explain_refused_pass(&service, error))?;
            if way.entrance == Entrance::WithPass {
                headers.insert(PASS_HEADER, sensitive(&secret)?);
            }
            if lacks_credential {
                headers.insert(KEY_HEADER, sensitive(&secret)?);
            }
            pass = Some(made);
        }
        Ok(Self {
            client: reader.client,
            service,
            uid: live.metadata.uid,
            route,
            way,
            headers,
            pass,
        })
    }

    /// The request's URI is a path of the model's server, such as `/v1/models`, with any query. A
    /// response of any status is `Ok`. A service that sleeps responds once it has woken.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Chunks>, Error> {
        let request = self.address(request)?;
        if let Some(pass) = &self.pass {
            pass.keep_valid(&self.client).await?;
        }
        loop {
            let response = self.client.proxy(&self.way.port, request.clone()).await;
            let response = response.map_err(|error| {
                Error::new(format!("cannot reach the cluster: {error}"))
                    .help("check that `kubectl get pods` works")
            })?;
            // A gateway may not have heard of the pass yet.
            if response.status() == StatusCode::UNAUTHORIZED
                && self.pass.as_ref().is_some_and(Pass::is_new)
            {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
            return Ok(response.map(|body| body.map_err(|error| error.to_string()).boxed()));
        }
    }

    /// Deletes the key that [`Access::open`] may have made. One that is left behind expires.
    pub async fn close(&self) {
        if let Some(pass) = &self.pass {
            pass.delete(&self.client).await;
        }
    }

    /// The request goes to the API server as the user, so nothing in it may mean anything there.
    fn address(&self, request: Request<Bytes>) -> Result<Request<Bytes>, Error> {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("/", |it| it.as_str());
        if !stays_below(head.uri.path()) {
            return Err(Error::new(format!("{path:?} is no path of a model")));
        }
        let prefix = match self.way.entrance {
            Entrance::OwnService => String::new(),
            _ => format!("/{}/{}", self.service.namespace, self.service.name),
        };
        head.uri = format!("{prefix}{path}").parse().map_err(Error::new)?;
        let reserved = head.headers.keys().filter(|name| {
            [AUTHORIZATION, CONTENT_LENGTH, COOKIE, HOST].contains(name)
                || name.as_str().starts_with("impersonate-")
        });
        for name in Vec::from_iter(reserved.cloned()) {
            head.headers.remove(name);
        }
        head.headers.extend(self.headers.clone());
        Ok(Request::from_parts(head, body))
    }
}

fn stays_below(path: &str) -> bool {
    let path = percent_decode_str(path).decode_utf8_lossy();
    path.starts_with('/') && !path.split('/').any(|segment| segment == "..")
}

fn sensitive(secret: &str) -> Result<HeaderValue, Error> {
    let mut value =
        HeaderValue::try_from(secret).map_err(|_| Error::new("the key fits no header"))?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leaves_its_service() {
        assert!(["/", "/v1/models/a..b:predict"].map(stays_below) == [true; 2]);
        assert!(
            ["/..", "/v1/../..", "/%2e%2E/x", "/a%2f..%2fb", "x"].map(stays_below) == [false; 5]
        );
    }
}
