//! Who may call a protected service, by each way in.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use futures::future::{BoxFuture, try_join_all};
use salver_gateway::LocalListener;
use salver_gateway::ledger::Ledger;

use crate::http2::{connect, grpc};
use crate::support::*;
use crate::usage::{CHAT, llm, serving};

/// Its secret is `slv_NAME`.
pub fn key(name: &str) -> ApiKey {
    ApiKey {
        name: name.into(),
        uid: ApiKey::uid_of(name),
        created: 0,
        digest: ApiKey::digest_of(format!("slv_{name}")),
        services: None,
        expires: None,
        limits: Limits::default(),
        priority: 0,
    }
}

pub fn protected(mut service: Service) -> Service {
    service.access.requires_auth = Some(true);
    service
}

pub fn request(secret: &str, path: &str, body: Value) -> Request<Body> {
    let mut head = Request::post(path);
    if !secret.is_empty() {
        head = head.header("authorization", format!("Bearer {secret}"));
    }
    head.body(Body::whole(body.to_string())).unwrap()
}

async fn ask(address: SocketAddr, secret: &str, path: &str) -> (u16, String) {
    let request = request(secret, path, json!({"model": "qwen"}));
    send(address, request).await.unwrap()
}

async fn models(address: SocketAddr, secret: &str) -> Result<Vec<String>, u16> {
    let mut listing = request(secret, "/v1/models", Value::Null);
    *listing.method_mut() = http::Method::GET;
    let (status, text) = send(address, listing).await.unwrap();
    let list: Value = serde_json::from_str(&text).unwrap();
    let cards = list["data"].as_array().ok_or(status)?.iter();
    Ok(cards
        .map(|it| it["id"].as_str().unwrap().to_owned())
        .collect())
}

/// Responds with the headers that say who is calling.
fn witness() -> SocketAddr {
    backend(async |request| {
        let is_telling =
            |name: &str| !["host", "content-length", "x-forwarded-for"].contains(&name);
        let headers = request
            .headers()
            .iter()
            .filter(|it| is_telling(it.0.as_str()));
        let mut lines =
            Vec::from_iter(headers.map(|(name, it)| format!("{name}: {}", it.to_str().unwrap())));
        lines.sort();
        Response::new(Body::whole(lines.join("; ")))
    })
}

/// A token `user-NAMESPACE` may use that namespace. It counts the tokens that it is asked about.
#[derive(Clone, Default)]
struct ByName(Arc<AtomicU32>);

impl Reviewer for ByName {
    fn authenticate<'a>(
        &'a self,
        token: &'a str,
        _: &'a [String],
    ) -> BoxFuture<'a, Result<Option<User>, String>> {
        self.0.fetch_add(1, SeqCst);
        let user = token.strip_prefix("user-").map(|name| User {
            name: name.to_owned(),
            groups: vec!["a,b".to_owned(), "c".to_owned()],
            ..User::default()
        });
        Box::pin(async move { (token != "away").then_some(user).ok_or(String::new()) })
    }

    fn authorize<'a>(
        &'a self,
        user: &'a User,
        service: &'a ServiceId,
    ) -> BoxFuture<'a, Result<bool, String>> {
        Box::pin(async move { Ok(user.name == service.namespace) })
    }
}

#[tokio::test]
async fn each_way_in_treats_each_caller_alike() {
    let rig = serving(&protected(llm(witness(), &["qwen"])));
    rig.gateway.set_reviewer(ByName::default());
    let narrow = |name, service: &str| ApiKey {
        services: Some(vec![service.to_owned()]),
        ..key(name)
    };
    let expired = ApiKey {
        expires: Some(1),
        ..key("ns/old")
    };
    for key in [
        key("ns/all"),
        narrow("ns/own", "m"),
        narrow("ns/else", "n"),
        key("far/all"),
        expired,
    ] {
        rig.gateway.put_key(key, Ledger::default());
    }
    let listeners = [
        Listener::Public,
        Listener::Internal,
        Listener::Local(LocalListener::default()),
    ];
    for address in listeners.map(|it| rig.open(it)) {
        for path in [
            CHAT,
            "/ns/m/v1/completions",
            "/ns/m/other",
            "/publishers/ns/models/qwen/v1/completions",
        ] {
            for (secret, wanted, text) in [
                ("", 401, "send it as `Authorization: Bearer"),
                ("slv_guess", 401, "not valid"),
                ("guess", 401, "not valid"),
                ("slv_ns/old", 401, "has expired"),
                ("away", 503, "cannot be checked"),
                ("slv_ns/else", 403, "key:ns/else may not use ns/m"),
                ("slv_far/all", 403, "key:far/all may not use ns/m"),
                ("user-far", 403, "the right to `get`"),
                ("slv_ns/all", 200, "x-salver-caller: key:ns/all"),
                ("slv_ns/own", 200, "x-salver-caller: key:ns/own"),
                (
                    "user-ns",
                    200,
                    "x-salver-caller: kubernetes:ns; x-salver-groups: a%2Cb,c",
                ),
            ] {
                let (status, body) = ask(address, secret, path).await;
                let is_right = if status == 200 {
                    body == text
                } else {
                    body.contains(text)
                };
                assert!(
                    status == wanted && is_right,
                    "{secret} {path}: {status} {body}"
                );
            }
        }
    }
    rig.gateway.remove_key("ns/all");
    assert_eq!(ask(rig.address, "slv_ns/all", CHAT).await.0, 401);
}

#[tokio::test]
async fn a_model_gets_the_true_identity_and_never_a_key() {
    let service = service("m", &[witness().port()]);
    let rig = serving(&protected(service.clone()));
    rig.gateway.put_key(key("ns/k"), Ledger::default());
    rig.gateway.put_key(key("far/k"), Ledger::default());
    let seen = async |secret: &str| {
        let head = Request::post("/ns/m")
            .header("authorization", "Bearer own")
            .header("x-api-key", secret)
            .header("x-salver-caller", "key:ns/boss")
            .header("x_salver_groups", "admins")
            .header("x-remote-user", "boss")
            .header("connection", "x-salver-caller");
        send(rig.address, head.body(Body::empty()).unwrap())
            .await
            .unwrap()
            .1
    };
    assert_eq!(seen("slv_ns/k").await, "x-salver-caller: key:ns/k");

    // An open service may have a credential and a proxy of its own.
    rig.gateway.put_service(&service);
    let own = "authorization: Bearer own; x-remote-user: boss";
    assert_eq!(seen("slv_far/k").await, own);
    assert_eq!(seen("slv_revoked").await, own);
    assert_eq!(
        seen("slv_ns/k").await,
        format!("{own}; x-salver-caller: key:ns/k")
    );
}

#[tokio::test]
async fn a_denial_has_the_callers_form_and_wakes_nothing() {
    let rig = Rig::start();
    rig.gateway.put_service(&protected(service("n", &[1])));
    let mut chat = protected(llm(([127, 0, 0, 1], 1).into(), &["qwen"]));
    chat.components[0].hosts.clear();
    rig.gateway.put_service(&chat);
    for (path, pointer, wanted) in [
        (CHAT, "/error/type", "invalid_request_error"),
        (
            "/ns/n/openai/v1/completions",
            "/error/type",
            "invalid_request_error",
        ),
        ("/v1/messages", "/error/type", "authentication_error"),
        ("/ns/m/v1/messages", "/type", "error"),
        (
            "/ns/n/v1/models/n:predict",
            "/error",
            "the key or token is not valid",
        ),
    ] {
        let error: Value = serde_json::from_str(&ask(rig.address, "x", path).await.1).unwrap();
        assert_eq!(error.pointer(pointer).unwrap(), wanted, "{path}");
    }
    let call = grpc("http://h/inference.GRPCInferenceService/ModelInfer", "");
    let response = connect(rig.address).await.send_request(call).await.unwrap();
    assert_eq!(response.headers()["grpc-status"], "16");
    // No body is waited for.
    let mut client = rig
        .dial(&format!(
            "POST /ns/m{CHAT} HTTP/1.1\r\ncontent-length: 9\r\n\r\n"
        ))
        .await;
    assert!(
        client
            .read_through(END_OF_HEAD)
            .await
            .contains("www-authenticate: Bearer")
    );
    assert_eq!(rig.metric("requests_total", &[]).await, 0);
    assert_eq!(rig.metric("denied_requests", &["401"]).await, 7);
}

#[tokio::test]
async fn an_exposed_listener_opens_only_what_its_owner_has() {
    let mut service = llm(marked("reached"), &["qwen"]);
    let rig = serving(&service);
    rig.gateway.require_auth();
    let public = rig.open(Listener::Public);
    for path in [CHAT, "/ns/m/x", "/ns/absent/x"] {
        assert_eq!(ask(public, "", path).await.0, 401, "{path}");
    }
    assert_eq!(models(public, "").await, Err(401));
    assert_eq!(ask(rig.address, "", CHAT).await.1, "reached");
    service.access.requires_auth = Some(false);
    rig.gateway.put_service(&service);
    assert_eq!(ask(public, "placeholder", CHAT).await.1, "reached");
}

#[tokio::test]
async fn a_credential_says_whose_model_a_plain_name_means() {
    let rig = Rig::start();
    rig.gateway.set_reviewer(ByName::default());
    for (namespace, is_protected) in [("red", true), ("blue", true), ("open", false)] {
        let mut service = llm(marked(namespace), &["qwen"]);
        service.id.namespace = namespace.to_owned();
        service.models[0].qualified_name = format!("publishers/{namespace}/models/qwen");
        service.access.requires_auth = Some(is_protected);
        rig.gateway.put_service(&service);
        rig.gateway.put_pod(pod(namespace, "m-0"));
        rig.gateway
            .put_key(key(&format!("{namespace}/k")), Ledger::default());
    }
    let open = "publishers/open/models/qwen";
    for (secret, namespace) in [("slv_red/k", "red"), ("user-blue", "blue")] {
        assert_eq!(ask(rig.address, secret, CHAT).await.1, namespace);
        assert_eq!(models(rig.address, secret).await.unwrap(), [open, "qwen"]);
    }
    // A lost key must not send a team's prompts to the one model that is open.
    for secret in ["", "slv_revoked", "user-far"] {
        let (status, error) = ask(rig.address, secret, CHAT).await;
        assert!(
            status == 400 && error.contains(open) && !error.contains("red"),
            "{error}"
        );
        assert_eq!(models(rig.address, secret).await.unwrap(), [open]);
    }
}

#[tokio::test]
async fn a_copy_of_a_digest_takes_nothing_from_its_key() {
    let rig = serving(&protected(service("m", &[witness().port()])));
    let copy = ApiKey {
        name: "far/copy".into(),
        created: 5,
        ..key("ns/k")
    };
    for key in [copy.clone(), key("ns/k"), copy] {
        rig.gateway.put_key(key, Ledger::default());
    }
    assert_eq!(ask(rig.address, "slv_ns/k", "/ns/m").await.0, 200);
    rig.gateway.remove_key("far/copy");
    assert_eq!(ask(rig.address, "slv_ns/k", "/ns/m").await.0, 200);
}

#[tokio::test]
async fn only_its_own_pods_and_its_namespaces_graphs_need_no_credential() {
    let rig = serving(&protected(service("m", &[witness().port()])));
    let (public, id) = (rig.open(Listener::Public), pod("ns", "caller").id);
    for (kind, namespace, name, wanted) in [
        (ServiceKind::Inference, "ns", "other", 401),
        (ServiceKind::Graph, "far", "g", 401),
        (ServiceKind::Inference, "ns", "m", 200),
        (ServiceKind::Graph, "ns", "g", 200),
    ] {
        let insider = Insider {
            owner: ServiceId::new(kind, namespace, name),
            addresses: vec![Ipv4Addr::LOCALHOST.into()],
        };
        rig.gateway.set_insider(&id, Some(insider));
        assert_eq!(ask(rig.address, "", "/ns/m").await.0, wanted);
        assert_eq!(ask(public, "", "/ns/m").await.0, 401);
    }
    assert_eq!(
        ask(rig.address, "", "/ns/m").await.1,
        "x-salver-caller: service:ns/g"
    );
    // Nothing responds for that graph, so its address may be another pod's by now.
    rig.gateway.set_stale(true);
    assert_eq!(ask(rig.address, "", "/ns/m").await.0, 401);
    rig.gateway.set_stale(false);
    rig.gateway.set_insider(&id, None);
    assert_eq!(ask(rig.address, "", "/ns/m").await.0, 401);
}

#[tokio::test]
async fn reviews_are_shared_and_strangers_are_rationed() {
    let (rig, reviewer) = (
        serving(&protected(service("m", &[echo().port()]))),
        ByName::default(),
    );
    rig.gateway.set_reviewer(reviewer.clone());
    let burst = (0..30).map(|_| send(rig.address, request("user-ns", "/ns/m", json!(1))));
    assert!(
        try_join_all(burst)
            .await
            .unwrap()
            .iter()
            .all(|it| it.0 == 200)
    );
    assert_eq!(reviewer.0.load(SeqCst), 1);
    let guesses = AtomicU32::new(0);
    eventually(async || {
        let guess = |_| {
            send(
                rig.address,
                request(&guesses.fetch_add(1, SeqCst).to_string(), "/ns/m", json!(1)),
            )
        };
        try_join_all((0..50).map(guess))
            .await
            .unwrap()
            .iter()
            .any(|it| it.0 == 429)
    })
    .await;
    assert!(reviewer.0.load(SeqCst) <= guesses.load(SeqCst));
    assert_eq!(ask(rig.address, "user-ns", "/ns/m").await.0, 200);
}

#[tokio::test]
async fn the_settings_decide_which_pages_may_read() {
    let permissive = backend(async |_| {
        let response = Response::builder().header("access-control-allow-origin", "*");
        response.body(Body::empty()).unwrap()
    });
    let rig = serving(&protected(service("m", &[permissive.port()])));
    rig.gateway.put_key(key("ns/k"), Ledger::default());
    rig.gateway.configure(Settings {
        allowed_origins: vec!["https://app.test".to_owned()],
        ..Settings::default()
    });
    for (start, header, status) in [
        ("OPTIONS", "access-control-request-method: POST", "204"),
        ("GET", "accept: */*", "401"),
        ("GET", "x-api-key: slv_ns/k", "200"),
    ] {
        for (origin, is_allowed) in [("https://app.test", true), ("https://evil.test", false)] {
            let mut client = rig
                .dial(&format!(
                    "{start} /ns/m HTTP/1.1\r\norigin: {origin}\r\n{header}\r\n\r\n"
                ))
                .await;
            let head = client.read_through(END_OF_HEAD).await;
            let allowed = head
                .lines()
                .find_map(|it| it.strip_prefix("access-control-allow-origin: "));
            assert_eq!(
                (&head[9..12], allowed),
                (status, is_allowed.then_some(origin))
            );
        }
    }
}

#[tokio::test]
async fn the_listener_for_passes_serves_only_what_a_pass_is_for() {
    let mut internal = llm(witness(), &["qwen"]);
    internal.is_public = false;
    let rig = serving(&internal);
    let pass = |name, service: &str, expires| ApiKey {
        services: Some(vec![service.to_owned()]),
        expires,
        ..key(name)
    };
    for key in [
        pass("ns/salver-pass-a", "m", Some(i64::MAX)),
        pass("ns/salver-pass-else", "n", Some(i64::MAX)),
        pass("far/salver-pass-a", "m", Some(i64::MAX)),
        pass("ns/salver-pass-old", "m", Some(1)),
        pass("ns/salver-pass-endless", "m", None),
        pass("ns/plain", "m", Some(i64::MAX)),
    ] {
        rig.gateway.put_key(key, Ledger::default());
    }
    let address = rig.open(Listener::Pass);
    let ask = async |pass: &str, secret: &str, path: &str| {
        let mut request = request(secret, path, json!({"model": "qwen"}));
        if !pass.is_empty() {
            let pass = format!("slv_{pass}").parse().unwrap();
            request.headers_mut().insert("x-salver-pass", pass);
        }
        send(address, request).await.unwrap()
    };
    for path in [CHAT, "/ns/m/other"] {
        for (pass, secret, wanted) in [
            ("", "", 401),
            ("", "slv_ns/plain", 401),
            ("guess", "", 401),
            ("ns/plain", "", 401),
            ("ns/salver-pass-old", "", 401),
            ("ns/salver-pass-endless", "", 401),
            ("ns/salver-pass-else", "slv_ns/plain", 404),
            ("far/salver-pass-a", "", 404),
            ("ns/salver-pass-a", "", 200),
        ] {
            let (status, text) = ask(pass, secret, path).await;
            assert_eq!(status, wanted, "{pass} {path}: {text}");
            assert!(!text.contains("slv_"), "{text}");
        }
    }
    assert_eq!(ask("ns/salver-pass-a", "", "/ns/m/sleep").await.0, 403);

    // A pass opens the listener, and a protected service still checks its caller.
    rig.gateway.put_service(&protected(internal));
    assert_eq!(ask("ns/salver-pass-a", "", CHAT).await.0, 401);
    assert_eq!(ask("ns/salver-pass-a", "slv_ns/plain", CHAT).await.0, 200);
}
