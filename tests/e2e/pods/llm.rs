//! A language model in a pod, behind the Gateway API.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::{add_gateway, grant_access};
use crate::support::{
    Background, Cluster, ONE_THREAD, Request, Run, Runtime, SALVER, chat_cache, ensure, eventually,
    provided, repo, stream_a_completion,
};

/// The one folder in `section` of the cache.
fn entry(cache: &Path, section: &str) -> std::path::PathBuf {
    std::fs::read_dir(cache.join(section))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.is_dir())
        .unwrap()
}

#[test]
#[ignore = "slow: tests/run --all"]
fn openais_client_streams_from_the_status_url() {
    let (Some(cache), Some(python)) = (chat_cache(), provided("SALVER_TEST_KSERVE_PYTHON")) else {
        return;
    };
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    // `serve` fetches the model and the engine. The engine is too large for an image, so the pod
    // mounts it.
    let mut serve = Command::new(SALVER);
    serve
        .arg("serve")
        .arg(repo("examples/chat.yaml"))
        .args(["--listen=0", "--cache-dir"])
        .arg(&cache)
        .arg("--python")
        .arg(&python);
    Background::start("salver serve", &mut serve).wait_for_log("runs on");
    let engine = entry(&cache, "python");
    let packages = Command::new(engine.join("bin/python"))
        .args(["-c", "import site; print(site.getsitepackages()[0])"])
        .run();

    let Some(()) = cluster
        .install_crds("gateway-api")
        .and(cluster.load_runtime(Runtime::KServe))
    else {
        return;
    };
    let (Some(traefik), Some(minio)) = (cluster.start_traefik(), cluster.start_minio()) else {
        return;
    };
    for file in std::fs::read_dir(entry(&cache, "models"))
        .unwrap()
        .map(Result::unwrap)
    {
        minio.put(
            &format!("smollm/{}", file.file_name().display()),
            &file.path(),
        );
    }
    cluster.load_salver();
    cluster.command(SALVER).arg("install").run();
    grant_access(&cluster, "default", &minio);
    add_gateway(&cluster, &traefik);

    let libraries = cluster.folder("libraries");
    for name in [
        "libdl.so.2",
        "libpthread.so.0",
        "librt.so.1",
        "libutil.so.1",
    ] {
        std::fs::copy(
            format!("/usr/lib/{}-linux-gnu/{name}", std::env::consts::ARCH),
            libraries.join(name),
        )
        .unwrap();
    }
    let mounted = [
        ("engine", packages.trim()),
        ("libraries", libraries.to_str().unwrap()),
    ];
    let env = [
        ("PYTHONPATH", "/engine"),
        ("LD_LIBRARY_PATH", "/libraries"),
        ("HF_HUB_OFFLINE", "1"),
        ONE_THREAD,
    ];
    let main = json!({
        "name": "main",
        "image": "localhost/kserve-python:test",
        "command": ["python", "-m", "transformers.cli.transformers", "serve", "/mnt/models", "--host=0.0.0.0"],
        "env": env.map(|(name, value)| json!({"name": name, "value": value})),
        "volumeMounts": mounted.map(|(name, _)| json!({"name": name, "mountPath": format!("/{name}"), "readOnly": true})),
    });
    let volumes = mounted.map(|(name, path)| json!({"name": name, "hostPath": {"path": path}}));
    let template =
        json!({"serviceAccountName": "models", "containers": [main], "volumes": volumes});
    // The scheduler cannot run here, but making its RBAC shows that the operator may.
    for (name, replicas, router) in [
        ("chat", 1, json!({"route": {}})),
        ("scheduled", 0, json!({"scheduler": {}})),
    ] {
        let spec = json!({"model": {"uri": "s3://models/smollm"}, "replicas": replicas, "router": router, "template": template});
        let service = json!({"apiVersion": "serving.kserve.io/v1alpha1", "kind": "LLMInferenceService", "metadata": {"name": name}, "spec": spec});
        cluster.apply(&service.to_string());
    }
    cluster.kubectl(&[
        "wait",
        "--for=condition=Ready",
        "llmisvc/chat",
        "--timeout=400s",
    ]);

    let url = cluster.get("llmisvc", "chat")["status"]["url"].take();
    assert_eq!(url, format!("{}/default/chat", traefik.url));
    let url = url.as_str().unwrap();
    eventually("the route", || {
        let health = Request::get(format!("{url}/health")).send_in(&cluster)?;
        ensure(health.status == 200, health.status)
    });
    stream_a_completion(
        &mut cluster.command(&python),
        &format!("{url}/v1"),
        "/mnt/models",
    );
    let own = cluster.kubectl(&[
        "get",
        "-nkserve",
        "service/salver-gateway",
        "-ojsonpath={.spec.clusterIP}",
    ]);
    stream_a_completion(
        &mut cluster.command(&python),
        &format!("http://{own}/default/chat/v1"),
        "/mnt/models",
    );

    let Some(()) = cluster.install_crds("inference-pool") else {
        return;
    };
    // Pools that come later do not take a service from the gateway.
    cluster.kubectl(&[
        "annotate",
        "llmisvc/scheduled",
        "salver.dev/scheduler=llm-d",
    ]);
    for made in [
        "clusterrolebinding/default-scheduled-epp-auth-rb",
        "deployment/scheduled-kserve-router-scheduler",
    ] {
        eventually(made, || cluster.try_kubectl(&["get", made]));
    }
}
