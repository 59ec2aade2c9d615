//! Why serving failed, and what to do about it.

use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// No message holds a variable's value or an argument, since either can be a secret.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("there is no service to serve")]
    #[diagnostic(help(
        "give a manifest that has one which is not stopped, such as examples/iris.yaml"
    ))]
    NothingToServe,

    #[error("two InferenceServices are named {0}")]
    #[diagnostic(help("one port has no namespaces; rename one, or serve it on another port"))]
    SameName(String),

    #[error("the graph {name} cannot run: {cause}")]
    Graph { name: String, cause: String },

    #[error("cannot listen on {address}: {cause}")]
    #[diagnostic(help(
        "choose another address, such as --listen 127.0.0.1:8081, or port 0 for any free one"
    ))]
    Listen {
        address: SocketAddr,
        cause: io::Error,
    },

    #[error(transparent)]
    #[diagnostic(help(
        "give each --tls-cert a PEM certificate, and the --tls-key in the same place its key"
    ))]
    Certificate(#[from] salver_http::CertificateError),

    #[error("the ports from {} to {} of 127.0.0.1 are all in use", .0.start, .0.end - 1)]
    #[diagnostic(help("each process takes four; serve fewer services at once"))]
    NoPort(Range<u16>),

    #[error("{label} cannot run without its image, {image}")]
    #[diagnostic(help(
        "sklearn, xgboost, lightgbm, mlflow, onnx and huggingface models run here on the built-in \
         runtimes, and so does a container with a `command` that this machine has; anything else \
         needs a cluster"
    ))]
    NeedsImage { label: String, image: String },

    #[error(
        "{label} cannot run without its image, {image}: this machine has no program {program:?}"
    )]
    #[diagnostic(help(
        "install it, or correct `command`; a relative path starts at the manifest's folder"
    ))]
    NoProgram {
        label: String,
        image: String,
        program: String,
    },

    #[error("{label} needs {what}, which only a cluster has")]
    #[diagnostic(help(
        "to serve it here, leave that out, and give the model as a path or a URI to download"
    ))]
    NeedsCluster { label: String, what: String },

    #[error("{label} needs {what}, which is not among the inputs")]
    #[diagnostic(help(
        "add the file that holds it to the command line, or mark the reference `optional`"
    ))]
    Missing { label: String, what: String },

    #[error("cannot pull {uri}")]
    Pull {
        uri: String,
        #[source]
        cause: salver_storage::Error,
        #[help]
        help: Option<String>,
    },

    #[error("{label} has no model to load: {problem}")]
    #[diagnostic(help(
        "set storageUri to the model's file, or to a folder that holds just one model"
    ))]
    NoModel { label: String, problem: String },

    #[error("{label} has no model to load: {problem}")]
    #[diagnostic(help("set model.uri to a model in the Hub's format, or to one GGUF file"))]
    NoLlm { label: String, problem: String },

    #[error("{0} is a GGUF model, and this machine has no llama-server")]
    #[diagnostic(help("install llama.cpp, and put its llama-server on PATH"))]
    NoLlamaServer(String),

    #[error("the arguments of {0} have a quote that is not closed")]
    #[diagnostic(help(
        "as on a cluster, `args` and VLLM_ADDITIONAL_ARGS are read as a shell would"
    ))]
    UnclosedQuote(String),

    #[error("found neither uv nor Python, and the model's server needs one of them")]
    #[diagnostic(help("install uv, which fetches Python by itself, or Python 3.9 to 3.12"))]
    NoPython,

    #[error("there is no program {0:?}")]
    #[diagnostic(help("--python takes a path, or a name on PATH such as python3.12"))]
    NoSuchPython(PathBuf),

    #[error("cannot {step} ({status})")]
    Setup {
        step: &'static str,
        status: ExitStatus,
        #[help]
        help: &'static str,
    },

    #[error("{label} ended {attempts} times without becoming ready ({cause})")]
    #[diagnostic(help("see its log above; {hint}"))]
    NeverReady {
        label: String,
        attempts: u32,
        cause: String,
        hint: String,
    },

    #[error("{label} cannot load its model: {cause}")]
    #[diagnostic(help("see its log above; {hint}"))]
    CannotLoad {
        label: String,
        cause: String,
        hint: String,
    },

    #[error("cannot install {0}, with which the model was trained")]
    #[diagnostic(help(
        "see the log above; to try another version, put a line such as scikit-learn>=1.5 in a \
         requirements.txt beside the model"
    ))]
    NoSklearn(String),

    #[error("cannot install {packages} into {}: the cache is read-only", folder.display())]
    #[diagnostic(help(
        "serve this model once while the cache can be written, or name another with --cache-dir"
    ))]
    ReadOnlyCache { packages: String, folder: PathBuf },

    #[error("cannot pull {0}: it changed during each of several downloads")]
    #[diagnostic(help("start again when its upload has finished"))]
    KeepsChanging(String),

    #[error("there is no home folder to keep a cache in")]
    #[diagnostic(help("name a folder with --cache-dir"))]
    NoCache,

    #[error("cannot follow edits: {0}")]
    #[diagnostic(help(
        "on Linux, raise fs.inotify.max_user_instances and max_user_watches; or pass --no-reload"
    ))]
    Watch(#[from] notify::Error),

    #[error("cannot {action}: {cause}")]
    #[diagnostic(help("check the path, its permissions and the free space"))]
    Io { action: String, cause: io::Error },
}

pub(crate) trait Doing<T> {
    /// Says what was being done, and to what, when this failed.
    fn doing(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io {
            action: format!("{verb} {}", path.as_ref().display()),
            cause,
        })
    }
}
