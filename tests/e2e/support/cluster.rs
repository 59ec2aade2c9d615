//! A real Kubernetes for one test, from `tests/testcluster`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use super::{Run, leave_out, provided, repo, tail};

/// Goes down when dropped, and first shows its state if the test is failing.
///
/// Each constructor returns `None` where this machine cannot run that cluster:
/// `let Some(cluster) = Cluster::bare() else { return };`
pub struct Cluster {
    dir: TempDir,
    /// Two nodes at once starve each other's pods, whose probes then fail.
    _only_node: Option<MutexGuard<'static, ()>>,
}

static NODE: Mutex<()> = Mutex::new(());

impl Cluster {
    /// etcd and the API server. Nothing collects garbage or makes `default` service accounts.
    pub fn bare() -> Option<Self> {
        Self::up(&["--bare"])
    }

    /// With kube-controller-manager too. Pods are created, and stay pending.
    pub fn with_controllers() -> Option<Self> {
        Self::up(&[])
    }

    /// With a node that runs pods, Services and DNS. Pods have no way out but to [`Self::address`].
    pub fn with_node() -> Option<Self> {
        Self::up(&["--node"])
    }

    /// Starts one with any options of `testcluster up`.
    pub fn up(options: &[&str]) -> Option<Self> {
        if let Err(reason) = Command::new(repo("tests/testcluster"))
            .arg("check")
            .args(options)
            .try_run()
        {
            return leave_out(reason.trim().trim_start_matches("testcluster: "));
        }
        // Not $TMPDIR, which can be too long for the kubelet's sockets.
        let cluster = Self {
            dir: TempDir::with_prefix_in("salver-", "/tmp").unwrap(),
            _only_node: (options.contains(&"--node"))
                .then(|| NODE.lock().unwrap_or_else(PoisonError::into_inner)),
        };
        cluster
            .script("up")
            .args(options)
            .args(["--owner", &std::process::id().to_string()])
            .run();
        Some(cluster)
    }

    /// For a test that is itself a client of the API server. Outside a cluster's network, this
    /// starts a bare one, runs the calling test again inside it, and returns false.
    pub fn enter_bare() -> bool {
        const INSIDE: &str = "SALVER_TEST_INSIDE_CLUSTER";
        if env::var_os(INSIDE).is_some() {
            return true;
        }
        if let Some(cluster) = Self::bare() {
            let test = thread::current().name().unwrap().to_owned();
            let mut command = cluster.command(env::current_exe().unwrap());
            command.args(["--exact", "--nocapture", &test]);
            assert!(command.env(INSIDE, "1").run().contains("1 passed"));
        }
        false
    }

    pub(super) fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(repo("tests/testcluster"));
        command.arg(verb).arg(self.dir.path());
        command
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// A folder for a test's own files, removed with the cluster.
    pub fn folder(&self, name: &str) -> PathBuf {
        let folder = self.dir.path().join("files").join(name);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    /// The IP at which the API server and pods reach a server that [`Self::command`] started.
    pub fn address(&self) -> String {
        fs::read_to_string(self.dir.path().join("address"))
            .unwrap()
            .trim()
            .to_owned()
    }

    /// A command that runs on the cluster's network, with `KUBECONFIG` set to an administrator's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.script("exec");
        command.arg(program);
        command
    }

    /// The output of a kubectl command, which must succeed.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.command("kubectl").args(args).run()
    }

    pub fn try_kubectl(&self, args: &[&str]) -> Result<String, String> {
        self.command("kubectl").args(args).try_run()
    }

    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        self.try_apply(yaml).expect("the manifest was refused");
    }

    pub fn try_apply(&self, yaml: &str) -> Result<String, String> {
        self.command("kubectl")
            .args(["apply", "--filename=-"])
            .input(yaml)
            .try_run()
    }

    /// An object of the default namespace, which must exist.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.try_get(kind, name).unwrap()
    }

    pub fn try_get(&self, kind: &str, name: &str) -> Result<Value, String> {
        let json = self.try_kubectl(&["get", kind, name, "--output=json"])?;
        Ok(serde_json::from_str(&json).unwrap())
    }

    /// Installs other projects' CRDs: the files of `$SALVER_ADDON_CRDS` whose names start with
    /// `prefix`.
    #[must_use]
    pub fn install_crds(&self, prefix: &str) -> Option<()> {
        let files: Vec<_> = fs::read_dir(provided("SALVER_ADDON_CRDS")?)
            .unwrap()
            .map(Result::unwrap)
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
            .map(|entry| format!("--filename={}", entry.path().display()))
            .collect();
        if files.is_empty() {
            return leave_out(&format!("SALVER_ADDON_CRDS has no {prefix}* file"));
        }
        self.command("kubectl")
            .args(["apply", "--server-side"])
            .args(&files)
            .run();
        super::eventually("the CRDs to be served", || {
            self.try_kubectl(&[
                "wait",
                "--for=condition=Established",
                "--timeout=5s",
                "crd",
                "--all",
            ])
        });
        Some(())
    }

    fn show_state(&self) {
        let show =
            |title: &str, text: &str, lines| eprintln!("--- {title} ---\n{}", tail(text, lines));
        let ask = |args: &[&str]| {
            let response = self
                .command("kubectl")
                .arg("--request-timeout=5s")
                .args(args)
                .try_run();
            response.unwrap_or_else(|error| error)
        };
        show(
            "pods",
            &ask(&["get", "pods", "--all-namespaces", "--output=wide"]),
            30,
        );
        show("events", &ask(&["events", "--all-namespaces"]), 30);

        // The kubelet's layout: NAMESPACE_POD_UID/CONTAINER/RESTART.log.
        let children = |folder: PathBuf| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        let pod_logs = self.dir.path().join("node/pod-logs");
        for log in children(pod_logs.clone())
            .flat_map(children)
            .flat_map(children)
        {
            let title = log
                .strip_prefix(&pod_logs)
                .unwrap_or(&log)
                .display()
                .to_string();
            show(&title, &fs::read_to_string(&log).unwrap_or_default(), 25);
        }
        for server in fs::read_to_string(self.dir.path().join("died"))
            .unwrap_or_default()
            .lines()
        {
            let log =
                fs::read_to_string(self.dir.path().join("log").join(server)).unwrap_or_default();
            show(&format!("{server}, which exited"), &log, 25);
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.show_state();
        }
        if let Err(error) = self.script("down").try_run() {
            eprintln!("cannot take the cluster down: {error}");
        }
    }
}
