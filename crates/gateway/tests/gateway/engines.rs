//! Engines that behave as vLLM does: a stream's head comes at once, so many requests run and the rest
//! wait, and the metrics say so. A prompt may hold a word that makes it pause.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use http_body_util::StreamBody;
use hyper::body::Frame;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::support::*;

/// Before its first token, and after it.
pub const PAUSE_EARLY: &str = "pause-early";
pub const PAUSE_LATE: &str = "pause-late";
/// The tokens of every prompt that an engine has cached, when it reads one for another.
pub const PREFILL_CACHED: u64 = 16;
pub const CHAT: &str = "/v1/chat/completions";

pub struct EnginePod {
    pub address: SocketAddr,
    /// The requests that it has got, each with the host that a header named to llm-d's sidecar.
    pub seen: Mutex<Vec<(Value, Option<String>)>>,
    /// A permit ends one pause.
    pub resume: Semaphore,
    pub is_hung: AtomicBool,
    pub load: AtomicUsize,
    size: usize,
    slots: Semaphore,
    pub kill: CancellationToken,
}

/// The pods of one service, which share a port. Each responds with its index.
pub fn engines(count: u8, slots: usize) -> Vec<Arc<EnginePod>> {
    let bind = |host, port| salver_http::listen((Ipv4Addr::new(127, 0, 1, host), port).into());
    let listeners = loop {
        let port = listen().1.port();
        if let Ok(all) = Result::<Vec<_>, _>::from_iter((1..=count).map(|host| bind(host, port))) {
            break all;
        }
    };
    let start = |(index, listener): (usize, TcpListener)| {
        let engine = Arc::new(EnginePod {
            address: listener.local_addr().unwrap(),
            seen: Mutex::default(),
            resume: Semaphore::new(0),
            is_hung: AtomicBool::new(false),
            load: AtomicUsize::new(0),
            size: slots,
            slots: Semaphore::new(slots),
            kill: CancellationToken::new(),
        });
        let (own, kill) = (engine.clone(), engine.kill.clone());
        let server = Server {
            drain: Duration::ZERO,
            ..Server::default()
        };
        tokio::spawn(server.serve(listener, kill, move |it, _| own.clone().respond(index, it)));
        engine
    };
    listeners.into_iter().enumerate().map(start).collect()
}

impl EnginePod {
    pub fn count(&self) -> usize {
        self.seen.lock().len()
    }

    /// Where it says that it keeps the cache of a prompt which it has read for another.
    pub fn transfer(&self) -> Value {
        json!({"do_remote_prefill": true, "remote_host": self.address.ip(), "remote_block_ids": [[1, 2]]})
    }

    async fn respond(self: Arc<Self>, index: usize, request: Request<Body>) -> Response<Body> {
        if request.uri().path() == "/metrics" {
            let running = self.size - self.slots.available_permits();
            let waiting = self.load.load(SeqCst).saturating_sub(running);
            let page =
                format!("vllm:num_requests_running {running}\nvllm:num_requests_waiting {waiting}");
            return Response::new(Body::whole(page));
        }
        let prefiller = request.headers().get("x-prefiller-host-port");
        let prefiller = prefiller.map(|it| it.to_str().unwrap().to_owned());
        let body = request.into_body().read(usize::MAX).await.unwrap();
        let asked: Value = serde_json::from_slice(&body).unwrap();
        let pauses = [PAUSE_EARLY, PAUSE_LATE].map(|word| asked.to_string().contains(word));
        let is_prefill = asked["kv_transfer_params"]["do_remote_decode"] == true;
        self.seen.lock().push((asked, prefiller));
        if is_prefill {
            if pauses[0] {
                self.resume.acquire().await.unwrap().forget();
            }
            let details = json!({"cached_tokens": PREFILL_CACHED});
            let usage = json!({"prompt_tokens": 4000, "completion_tokens": 1, "prompt_tokens_details": details});
            let response = json!({"usage": usage, "kv_transfer_params": self.transfer()});
            return Response::new(Body::whole(response.to_string()));
        }
        self.load.fetch_add(1, SeqCst);
        let (events, mut made) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let slot = self.slots.acquire().await;
            for (is_first, pauses) in [true, false].into_iter().zip(pauses) {
                if pauses || (is_first && self.is_hung.load(SeqCst)) {
                    self.resume.acquire().await.unwrap().forget();
                }
                let choices = [json!({"delta": {"content": index.to_string()}})];
                let event = json!({"id": format!("resp_{index}"), "choices": choices});
                let _ = events.send(Ok(Frame::data(format!("data: {event}\n\n").into())));
            }
            self.load.fetch_sub(1, SeqCst);
            drop(slot);
        });
        let events = futures::stream::poll_fn(move |cx| made.poll_recv(cx));
        let response = Response::builder().header("content-type", "text/event-stream");
        response.body(Body::new(StreamBody::new(events))).unwrap()
    }
}

/// A language model whose name is that of its service.
pub fn language_model(name: &str, engines: &[Arc<EnginePod>]) -> Service {
    Service {
        id: ServiceId::new(ServiceKind::Llm, "ns", name),
        models: vec![Model {
            name: name.to_owned(),
            qualified_name: format!("publishers/ns/models/{name}"),
            ..Model::default()
        }],
        ..service(name, &[engines[0].address.port()])
    }
}

pub fn put_pods(rig: &Rig, name: &str, engines: &[Arc<EnginePod>]) {
    for (index, engine) in engines.iter().enumerate() {
        let mut pod = pod("ns", &format!("{name}-0"));
        (pod.id.name, pod.address) = (format!("{name}-pod-{index}"), engine.address.ip());
        rig.gateway.put_pod(pod);
    }
}

pub fn deploy(
    rig: &Rig,
    name: &str,
    engines: &[Arc<EnginePod>],
    change: impl FnOnce(&mut Service),
) {
    let mut service = language_model(name, engines);
    change(&mut service);
    rig.gateway.put_service(&service);
    put_pods(rig, name, engines);
}

pub fn prompt(text: &str) -> Value {
    json!({"model": "m", "stream": true, "messages": [{"role": "user", "content": text}]})
}

pub struct Reply {
    pub status: u16,
    pub headers: http::HeaderMap,
    /// `None` if it broke off.
    pub text: Option<String>,
}

impl Reply {
    /// The index of the engine that served it whole.
    pub fn engine(&self) -> usize {
        let text = self.text.as_deref().unwrap();
        let (_, rest) = text.split_once("resp_").unwrap_or_else(|| panic!("{text}"));
        rest[..1].parse().unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |it| it.to_str().unwrap())
    }
}

pub fn ask(
    rig: &Rig,
    path: &str,
    body: Value,
    headers: &[(&str, &str)],
) -> tokio::task::JoinHandle<Reply> {
    let request = (headers.iter()).fold(Request::post(path), |it, (name, value)| {
        it.header(*name, *value)
    });
    let (address, request) = (
        rig.address,
        request.body(Body::whole(body.to_string())).unwrap(),
    );
    tokio::spawn(patiently(async move {
        let (head, body) = Upstream::at(address)
            .send(request)
            .await
            .unwrap()
            .into_parts();
        let text = body.read(usize::MAX).await.ok();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            text: text.map(|it| String::from_utf8(it.into()).unwrap()),
        }
    }))
}

pub async fn chat(rig: &Rig, text: &str) -> Reply {
    ask(rig, CHAT, prompt(text), &[]).await.unwrap()
}
