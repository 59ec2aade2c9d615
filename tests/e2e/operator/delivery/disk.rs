//! The node agent on a real folder: what it keeps, and what it makes of the last release's disk.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::*;
use crate::support::previous_release;

const URI: &str = "s3://models/iris";
const CLAIM: &str =
    "/spec/template/metadata/annotations/internal.serving.kserve.io~1localmodel-pvc-name";

fn start_agent(cluster: &Cluster, disk: &Path) -> Background {
    let mut command = cluster.command(SALVER);
    command.args(["node-agent", "--node=a", "--group=gpu", "--check-every=1"]);
    Background::start(
        "node agent",
        command.arg("--dir").arg(disk).arg("--host-path").arg(disk),
    )
}

/// Plays the next Job of the node `a`, which writes into `folder`.
fn download(cluster: &Cluster, namespace: &str, folder: &Path, content: &str) {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("model"), content).unwrap();
    end_download_in(cluster, namespace, "a", "Succeeded");
}

/// The model's file, as a pod that mounts `claim` reaches it.
fn through(cluster: &Cluster, claim: &str, uri: &str) -> PathBuf {
    let volume = eventually("the volume", || {
        cluster.try_get("pv", &format!("{claim}-default"))
    });
    Path::new(volume["spec"]["local"]["path"].as_str().unwrap())
        .join("models")
        .join(digest(uri))
        .join("model")
}

#[track_caller]
fn await_file(file: &Path, content: Option<&str>) {
    eventually(&format!("{} to hold {content:?}", file.display()), || {
        let found = fs::read_to_string(file).ok();
        ensure(found.as_deref() == content, format!("{found:?}"))
    });
}

#[test]
fn a_model_appears_when_it_is_whole_and_stays_while_it_is_in_use() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let (operator, disk) = (Operator::install(&cluster, &[]), cluster.folder("disk"));
    prepare(&cluster, disk.to_str().unwrap());
    let mut agent = start_agent(&cluster, &disk);
    cluster.apply(&cache("LocalModelCache", "iris"));
    cluster.apply(&service("iris", "", ""));
    let (file, downloaded) = (
        through(&cluster, "iris-gpu", URI),
        disk.join("models").join(digest(URI)),
    );
    assert!(
        !file.ancestors().nth(3).unwrap().exists(),
        "the volume has no folder to mount yet"
    );
    download(&cluster, JOBS, &downloaded, "whole");
    await_file(&file, Some("whole"));

    let error = cluster
        .try_kubectl(&["delete", "localmodelnodegroup/gpu"])
        .unwrap_err();
    assert!(error.contains("in use by InferenceService iris"), "{error}");

    // A label that flaps takes the agent with it.
    cluster.kubectl(&["label", "node/a", "gpu-"]);
    await_gone(&cluster, "localmodelnode/a");
    assert!(agent.stop(Signal::TERM).success());
    assert!(file.exists() && downloaded.join("model").exists());
    cluster.kubectl(&["label", "node/a", "gpu=x"]);
    let mut agent = start_agent(&cluster, &disk);
    await_nodes(&cluster, json!({"a": "NodeDownloaded"}));

    // This pod is none of Salver's, and outlasts the service, the cache and the group.
    cluster.apply(
        "{apiVersion: v1, kind: Pod, metadata: {name: own}, spec: {nodeName: a, containers: [{name: c, image: c}],
          volumes: [{name: v, persistentVolumeClaim: {claimName: iris-gpu}}]}}",
    );
    cluster.kubectl(&["delete", "isvc/iris"]);
    eventually("the cache to be unused", || {
        cluster.try_kubectl(&["delete", "localmodelcache/iris"])
    });
    cluster.kubectl(&["delete", "localmodelnodegroup/gpu"]);
    await_gone(&cluster, "localmodelnode/a");
    operator.settle();
    assert!(agent.stop(Signal::TERM).success());
    await_file(&file, Some("whole"));

    let mut agent = start_agent(&cluster, &disk);
    cluster.kubectl(&["delete", "pod/own", "--force"]);
    await_gone(&cluster, "pv/iris-gpu-default");
    assert!(agent.stop(Signal::TERM).success());
    assert!(!file.exists() && !downloaded.exists());
}

#[test]
fn the_last_releases_caches_and_models_open_whole_and_restart_nothing() {
    let (Some(released), Some(cluster)) = (previous_release(), Cluster::with_controllers()) else {
        return;
    };
    let (operator, disk) = (
        Operator::install_with(released.as_ref(), &cluster, &[]),
        cluster.folder("disk"),
    );
    prepare(&cluster, disk.to_str().unwrap());
    let caches = [
        ("LocalModelCache", "iris"),
        ("LocalModelNamespaceCache", "own"),
    ];
    let [iris, own] = caches.map(|(kind, name)| {
        let folder = disk
            .join("models")
            .join(digest(format!("s3://models/{name}")));
        cluster.apply(&cache(kind, name));
        download(&cluster, JOBS, &folder, "old");
        await_made(&cluster, "jobs", &[]);
        cluster.apply(&service(name, "", ""));
        folder.join("model")
    });
    cluster.apply(
        &[
            CHAT.to_owned(),
            many("2Gi"),
            trained_model("a", "many", "1Mi"),
        ]
        .join("\n---\n"),
    );
    operator.settle();
    start_pods(&cluster);
    await_condition(&cluster, "tm/a", "Ready", "True", "");
    await_field(&cluster, "pvc/own-gpu", "/status/phase", "Bound");
    let running = || {
        let identity = |it: Value| {
            json!([
                it["metadata"]["uid"],
                it["spec"]["template"],
                it["data"]["models.json"]
            ])
        };
        let claims = ["iris-gpu", "own-gpu"].map(|name| cluster.get("pvc", name));
        Vec::from_iter(
            list(&cluster, "pods,deployments,configmaps")
                .into_iter()
                .chain(claims)
                .map(identity),
        )
    };
    let stays = |before: &[Value]| {
        let now = running();
        assert!(
            before.iter().all(|it| now.contains(it)),
            "{before:?}\n{now:?}"
        );
    };
    let before = running();

    let said = cluster
        .command(SALVER)
        .args(["install", "--no-operator"])
        .output()
        .unwrap()
        .stderr;
    let said = String::from_utf8(said).unwrap();
    for (name, claim) in [
        ("iris", "iris-gpu"),
        ("chat", "iris-gpu"),
        ("own", "own-gpu"),
    ] {
        assert!(
            said.contains(&format!(
                "default/{name}: its pods mount the claim {claim},"
            )),
            "{said}"
        );
    }
    let (operator, _agent) = (operator.restart(&[]), start_agent(&cluster, &disk));

    // Another namespace may have filled the folder that this cache had, so only it is downloaded
    // anew.
    let volume = cluster.get("pvc", "own-gpu-download")["spec"]["volumeName"].take();
    let folder = cluster.get("pv", volume.as_str().unwrap())["spec"]["local"]["path"].take();
    eventually("its Job", || {
        ensure(list(&cluster, "jobs").len() == 1, "none")
    });
    download(
        &cluster,
        "default",
        folder.as_str().unwrap().as_ref(),
        "new",
    );
    await_made(&cluster, "jobs", &[]);
    let made = cluster.kubectl(&[
        "get",
        "events",
        "-n",
        JOBS,
        "--field-selector=reason=SuccessfulCreate",
        "-oname",
    ]);
    assert_eq!(made.lines().count(), 2, "the last release's");
    operator.settle();
    stays(&before);
    await_file(&own, Some("old"));
    await_condition(&cluster, "tm/a", "Ready", "True", "");
    await_field(&cluster, "tm/a", "/metadata/ownerReferences", Value::Null);

    // Its sidecar reports nothing, so the server is asked, which here has the model `b` alone.
    let served = cluster.folder("server/v2/models/b");
    fs::write(served.join("ready"), "").unwrap();
    let mut server = cluster.command("python3");
    server
        .args(["-m", "http.server", "8080", "--directory"])
        .arg(cluster.folder("server"));
    let _server = Background::start("server", &mut server);
    let _sidecar = Background::start(
        "sidecar",
        cluster
            .command(&released)
            .args(["agent", "--component-port=8080"]),
    );
    let pod = cluster.kubectl(&[
        "get",
        "pods",
        "-lserving.kserve.io/inferenceservice=many",
        "-oname",
    ]);
    let address = json!({"status": {"podIP": cluster.address()}}).to_string();
    cluster.kubectl(&[
        "patch",
        pod.trim(),
        "--subresource=status",
        "--type=merge",
        "--patch",
        &address,
    ]);
    cluster.apply(&trained_model("b", "many", "1Mi"));
    await_condition(&cluster, "tm/b", "Ready", "True", "");
    await_condition(
        &cluster,
        "tm/a",
        "Ready",
        "Unknown",
        "does not have the model",
    );

    // A pod of a kept template starts on a node that never had the old folder, too.
    fs::remove_dir_all(own.parent().unwrap()).unwrap();
    await_file(&own, Some("new"));

    cluster
        .command(SALVER)
        .args(["rollout", "update", "--all"])
        .run();
    for (deployment, cache, content) in [
        ("iris-predictor", "iris", "old"),
        ("chat-kserve", "iris", "old"),
        ("own-predictor", "own", "new"),
    ] {
        let claim = eventually("another claim", || {
            let claim = cluster
                .get("deployment", deployment)
                .pointer(CLAIM)
                .unwrap()
                .as_str()
                .unwrap()
                .to_owned();
            ensure(claim != format!("{cache}-gpu"), &claim).map(|()| claim)
        });
        let file = through(&cluster, &claim, &format!("s3://models/{cache}"));
        await_file(&file, Some(content));
        assert!(
            cache == "own" || file.metadata().unwrap().ino() == iris.metadata().unwrap().ino(),
            "it is no copy"
        );
    }
    await_file(&own, None);
    eventually("the claim to show one model", || {
        let path = cluster.try_get("pv", "iris-gpu-default")?["spec"]["local"]["path"].take();
        ensure(path == json!(disk.join("claims").join(digest(URI))), path)
    });
    operator.settle();
    assert_ne!(
        cluster
            .get("deployment", "iris-predictor")
            .pointer(CLAIM)
            .unwrap(),
        "iris-gpu",
        "it does not roll back"
    );
}
