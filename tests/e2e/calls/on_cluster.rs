//! From a model's file to its predictions on a cluster with a node, for users with different rights.

use std::fs;

use insta::assert_snapshot;
use regex::Regex;
use serde_json::json;

use super::add_language_model;
use crate::operator::configure;
use crate::pods::grant_access;
use crate::support::{
    Background, Cluster, Minio, Run, Runtime, SALVER, Transcript, ensure, eventually, free_port,
    repo,
};

const ROW: &str = "[[6.8,2.8,4.8,1.4]]";

/// Adds a context of the role's name, whose user has only that role, in the namespace `team`.
fn add_user(cluster: &Cluster, role: &str) {
    let kubectl = |words: String| cluster.kubectl(&Vec::from_iter(words.split(' ')));
    kubectl(format!("create serviceaccount -nteam {role}"));
    kubectl(format!(
        "create rolebinding -nteam {role} --clusterrole={role} --serviceaccount=team:{role}"
    ));
    let token = kubectl(format!("create token -nteam {role}"));
    let name = kubectl("config view -ojsonpath={.clusters[0].name}".to_owned());
    kubectl(format!(
        "config set-credentials {role} --token={}",
        token.trim()
    ));
    kubectl(format!(
        "config set-context {role} --cluster={name} --user={role} --namespace=team"
    ));
}

/// Without what depends on timing: the steps of a pod, and the state of a service's parts.
fn steady(text: &str) -> String {
    let moving = Regex::new(r"(?m)^([A-Z][\w' ]+\.\.\.|  \d.*|  \S+:\S+|[│ ]*[├└]─.*)\n").unwrap();
    let port = Regex::new(r"IP\]:\d+").unwrap();
    port.replace_all(&moving.replace_all(text, ""), "IP]")
        .into_owned()
}

fn await_selector(cluster: &Cluster, service: &str) {
    eventually("the Service to lead to the gateway", || {
        let selector =
            cluster.try_kubectl(&["get", "-nteam", service, "-ojsonpath={.spec.selector}"])?;
        ensure(selector.contains("salver.dev/behind"), selector)
    });
}

#[test]
fn a_tenant_deploys_a_file_and_calls_it_awake_asleep_and_protected() {
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let (Some(()), Some(minio)) = (
        cluster.load_runtime(Runtime::MlServer),
        cluster.start_minio(),
    ) else {
        return;
    };
    cluster.load_salver();
    cluster.command(SALVER).arg("install").run();
    configure(
        &cluster,
        "inferenceService",
        r#"{"resource": {"cpuRequest": "10m", "memoryRequest": "64Mi"}}"#,
    );
    cluster.kubectl(&["create", "namespace", "team"]);
    grant_access(&cluster, "team", &minio);
    add_user(&cluster, "edit");
    add_user(&cluster, "view");
    let kubectl = |words: &str| cluster.kubectl(&Vec::from_iter(words.split(' ')));

    // A stand-in for an engine, which starts meanwhile.
    let script = fs::read_to_string(repo("tests/e2e/calls/server.py")).unwrap();
    let main = json!({
        "name": "main",
        "image": "docker.io/seldonio/mlserver:1.7.1",
        "command": ["python", "-c", script, "0.0.0.0", "8000"],
        "securityContext": {"runAsUser": 1000},
    });
    let llm = json!({
        "apiVersion": "serving.kserve.io/v1alpha2",
        "kind": "LLMInferenceService",
        "metadata": {"name": "chatty", "namespace": "team", "annotations": {"salver.dev/auth": "required"}},
        "spec": {
            "model": {"uri": "hf://a/b", "name": "chatty"},
            "storageInitializer": {"enabled": false},
            "template": {"containers": [main]},
        },
    });
    cluster.apply(&llm.to_string());

    let mut session = Transcript::on(&cluster);
    session
        .env("AWS_ENDPOINT_URL", &format!("http://{}", minio.endpoint))
        .env("AWS_ACCESS_KEY_ID", Minio::ACCESS_KEY)
        .env("AWS_SECRET_ACCESS_KEY", Minio::SECRET_KEY)
        .file("iris/.env", "A_SECRET=1")
        .file(
            "rows.csv",
            "flower,a,b,c,d\nfirst,6.8,2.8,4.8,1.4\nsecond,5.0,3.4,1.5,0.2\n",
        );
    // MLServer finds no model of that name.
    for (name, copy) in [
        ("model.joblib", "flowers.joblib"),
        ("requirements.txt", "requirements.txt"),
    ] {
        fs::copy(
            repo("examples/iris").join(name),
            session.path("iris").join(copy),
        )
        .unwrap();
    }
    let deploy = "deploy iris --to s3://models/team --runtime kserve-mlserver";
    let as_tenant = format!("{deploy} --service-account models --context edit");
    session
        .run(&format!("{deploy} --context view"))
        .run(&as_tenant)
        .run(&as_tenant);
    let text = session.take();
    assert!(text.contains("Loading the model...\n"), "{text}");
    assert_snapshot!("deploy", steady(&text));
    let stored = minio.curl("models?list-type=2").run();
    assert_eq!(stored.matches("<Key>").count(), 2, "{stored}");

    let printed = text.lines().find_map(|line| line.strip_prefix("salver "));
    session
        .run(&printed.unwrap().replace('\'', ""))
        .run("predict iris rows.csv --columns a,b,c,d --probabilities --context edit")
        .run(&format!("predict iris {ROW} -n team"))
        .run(&format!("predict iris {ROW} --context view"))
        .run(&format!("predict iris {ROW} --context edit -n default"))
        .run(&format!("predict lost {ROW} --context edit"))
        .run("chat iris Hello --context edit");
    let decimals = Regex::new(r"(\.\d\d)\d{6,}").unwrap();
    assert_snapshot!("awake", decimals.replace_all(&session.take(), "$1"));

    kubectl("wait -nteam --for=condition=Ready llmisvc/chatty --timeout=120s");
    await_selector(&cluster, "service/chatty-kserve-workload-svc");
    let key = cluster
        .command(SALVER)
        .args(["key", "create", "own", "-nteam"])
        .run();
    session
        .run("chat chatty Hello --context edit")
        .run("chat chatty Hello -n team")
        .run("chat chatty Hello --context view")
        .note("With a key.")
        .env("SALVER_API_KEY", key.trim())
        .run("chat chatty Hello --context edit")
        .run("chat chatty Hello --context view")
        .note("With a wrong key.")
        .env("SALVER_API_KEY", "slv_wrong")
        .run("chat chatty Hello --context edit")
        .env("SALVER_API_KEY", "");
    assert_snapshot!("protected", session.take());
    // Every user may reach that listener, which alone opens nothing.
    let url =
        "/api/v1/namespaces/kserve/services/salver-gateway-pass:80/proxy/team/iris/v2/models/iris";
    let refusal = cluster
        .try_kubectl(&["get", "--context=view", "--raw", url])
        .unwrap_err();
    assert!(refusal.contains("credentials"), "{refusal}");

    let (host, port) = (cluster.address(), free_port().to_string());
    let mut files = cluster.command("python3");
    let mut files = Background::start("a slow store", files.args(["-c", &script, &host, &port]));
    files.wait_for_log("listening");
    let mut slow = cluster.command(SALVER);
    slow.args(["deploy", &format!("http://{host}:{port}/slow.joblib")])
        .args([
            "--format=sklearn",
            "--runtime=kserve-mlserver",
            "--timeout=25",
            "--context=edit",
        ]);
    let mut slow = Background::start("salver deploy", &mut slow);

    kubectl("annotate -nteam isvc/iris salver.dev/idle-seconds=5");
    kubectl(r#"patch -nteam isvc/iris --type=merge -p{"spec":{"predictor":{"minReplicas":0}}}"#);
    add_language_model(&mut session, 0);
    minio.put("llama/config.json", &session.path("llama/config.json"));
    fs::write(session.path("llama/model.safetensors"), vec![0; 1 << 20]).unwrap();
    minio.put(
        "llama/model.safetensors",
        &session.path("llama/model.safetensors"),
    );
    let first = "deploy pvc://a/churn.joblib --format sklearn --timeout 0 --context edit";
    cluster
        .command(SALVER)
        .args(first.split(' '))
        .output()
        .unwrap();
    session
        .note("Someone has changed its spec with kubectl.")
        .run(&as_tenant)
        .run("deploy s3://models/llama --name iris --context edit")
        .run("deploy s3://models/llama --print")
        .note("Two models would get the same name.")
        .run("deploy pvc://b/churn.joblib --format sklearn --context edit")
        .note("Its pods cannot read the bucket.");
    kubectl(r#"patch -nteam secret/minio -p{"stringData":{"AWS_SECRET_ACCESS_KEY":"wrong"}}"#);
    session.run(&format!("{as_tenant} --name denied"));
    assert_snapshot!("deploy_errors", steady(&session.take()));
    grant_access(&cluster, "team", &minio);
    assert_eq!(slow.wait().code(), Some(1));
    let downloading = r"Downloading the model\.\.\.\n  .+B of 100.00 MiB, .+B/s\n(?s:.*)not ready after 25 seconds";
    assert!(
        Regex::new(downloading).unwrap().is_match(&slow.log()),
        "{}",
        slow.log()
    );
    kubectl("delete -nteam isvc/denied isvc/slow");

    await_selector(&cluster, "service/iris-predictor");
    eventually("the model to sleep", || {
        let replicas = kubectl("get -nteam deployment/iris-predictor -ojsonpath={.spec.replicas}");
        ensure(replicas == "0", replicas)
    });
    session
        .run(&format!("predict iris {ROW} --context edit"))
        .run("compare iris iris --requests rows.csv --columns a,b,c,d --min-agreement 0 --context edit");
    let text = session.take();
    assert!(
        text.contains(r#"{"predictions":[1]}"#) && text.contains("Agreement: 100%"),
        "{text}"
    );

    session.run(&format!("{as_tenant} --overwrite --memory 1Gi"));
    assert_snapshot!("overwritten", steady(&session.take()));
    let kept =
        "-ojsonpath={.spec.predictor.minReplicas},{.spec.predictor.model.resources.limits.memory}";
    assert_eq!(kubectl(&format!("get -nteam isvc/iris {kept}")), "0,1Gi");
    assert_eq!(
        kubectl("get -nteam apikeys -oname").trim(),
        "apikey.salver.dev/own"
    );

    // Another service of the same name may be another model.
    let unfinished = "predict iris unfinished.csv --output-file out.csv --context edit";
    session
        .file("unfinished.csv", "a,b,c,d\n1,1,1,1\n1,,1,1\n")
        .run(unfinished);
    let text = session.take();
    assert!(text.contains("has the first results: 1."), "{text}");
    kubectl("delete -nteam isvc/iris --cascade=foreground");
    let text = session.run(&as_tenant).run(unfinished).take();
    assert!(text.contains("begun with another model"), "{text}");
}
