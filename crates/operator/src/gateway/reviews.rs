//! Asks the API server whose a token is, and whether that user may `get` a service.

use futures::future::BoxFuture;
use salver_api::{Kind, gateway};
use salver_cluster::{Client, Collection};
use salver_gateway::spec::{Reviewer, ServiceId, User};
use serde_json::{Value, json};

use super::feed::ROUTED;

pub(super) struct Reviews(pub Client);

impl Reviews {
    /// Returns the review's status.
    async fn ask(&self, api_version: &str, kind: &str, spec: Value) -> Result<Value, String> {
        let reviews = Collection::new(api_version, &format!("{}s", kind.to_lowercase()), "");
        let review = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
        let reply = self.0.create(&reviews.object(""), &review).await;
        Ok(reply.map_err(|error| error.to_string())?["status"].take())
    }
}

impl Reviewer for Reviews {
    fn authenticate<'a>(
        &'a self,
        token: &'a str,
        audiences: &'a [String],
    ) -> BoxFuture<'a, Result<Option<User>, String>> {
        // With no audience, the API server takes its own.
        let ours = Vec::from_iter(audiences.iter().filter(|it| *it == gateway::NAME));
        let spec = json!({"token": token, "audiences": ours});
        Box::pin(async move {
            let mut status = self
                .ask("authentication.k8s.io/v1", "TokenReview", spec)
                .await?;
            let details = status["user"].take();
            let name = details["username"]
                .as_str()
                .filter(|_| status["authenticated"] == true);
            Ok(name.map(|name| User {
                name: name.to_owned(),
                groups: serde_json::from_value(details["groups"].clone()).unwrap_or_default(),
                details: details.clone(),
            }))
        })
    }

    fn authorize<'a>(
        &'a self,
        user: &'a User,
        service: &'a ServiceId,
    ) -> BoxFuture<'a, Result<bool, String>> {
        let kind = ROUTED.iter().find(|(_, routed)| *routed == service.kind);
        let spec = json!({
            "user": user.name,
            "groups": user.groups,
            "uid": user.details["uid"],
            "extra": user.details["extra"],
            "resourceAttributes": {
                "verb": "get",
                "group": Kind::GROUP,
                "resource": kind.map(|(kind, _)| kind.plural()),
                "namespace": service.namespace,
                "name": service.name,
            },
        });
        Box::pin(async move {
            let status = self
                .ask("authorization.k8s.io/v1", "SubjectAccessReview", spec)
                .await?;
            Ok(status["allowed"] == true)
        })
    }
}
