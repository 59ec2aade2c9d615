//! Every environment variable that Salver reads, or sets for its own use.
//!
//! The variables that a plan gives a model server are that server's interface, and stand beside the
//! code that plans its pod. One name is not fixed: `HOST_headers` has the headers, as a JSON object,
//! for a pull from the web server `HOST`.

pub struct Variable {
    /// What it is for, as a heading.
    pub group: &'static str,
    pub name: &'static str,
    /// In Markdown.
    pub description: &'static str,
}

/// Defines a constant for each name, and [`ALL`].
macro_rules! variables {
    ($($group:literal { $($(#[doc = $doc:literal])+ $constant:ident = $name:literal;)+ })+) => {
        $($($(#[doc = $doc])+ pub const $constant: &str = $name;)+)+

        pub const ALL: &[Variable] = &[$($(Variable {
            group: $group,
            name: $name,
            description: concat!($($doc),+).trim_ascii(),
        },)+)+];
    };
}

variables! {
    "Every command" {
        /// Which logs to write, as `--log`.
        LOG = "SALVER_LOG";
        /// The kubeconfig files, separated as in `PATH`. `--kubeconfig` overrides it.
        KUBECONFIG = "KUBECONFIG";
        /// Where `~/` leads, and where the default credentials files are.
        HOME = "HOME";
        /// The parent of the default caches of `serve` and of the Hugging Face token.
        XDG_CACHE_HOME = "XDG_CACHE_HOME";
    }

    "`salver predict`, `chat`, `compare` and `deploy`" {
        /// The key or token for a model that needs one.
        API_KEY = "SALVER_API_KEY";
    }

    "Proxies and certificates" {
        /// The proxy for plain HTTP, to stores and to the API server.
        HTTP_PROXY = "HTTP_PROXY";
        /// The same as `HTTP_PROXY`. A pull prefers it, and the API client the other.
        HTTP_PROXY_LOWER = "http_proxy";
        /// The proxy for HTTPS, to stores and to the API server.
        HTTPS_PROXY = "HTTPS_PROXY";
        /// The same as `HTTPS_PROXY`.
        HTTPS_PROXY_LOWER = "https_proxy";
        /// The proxy of a pull for which neither of those is set.
        ALL_PROXY = "ALL_PROXY";
        /// The same as `ALL_PROXY`.
        ALL_PROXY_LOWER = "all_proxy";
        /// The hosts to reach with no proxy.
        NO_PROXY = "NO_PROXY";
        /// The same as `NO_PROXY`.
        NO_PROXY_LOWER = "no_proxy";
        /// The authorities to trust in place of the system's.
        SSL_CERT_FILE = "SSL_CERT_FILE";
        /// More authorities for a pull to trust.
        REQUESTS_CA_BUNDLE = "REQUESTS_CA_BUNDLE";
        /// Set by the pod webhook when it mounts the cluster's CA bundle.
        CA_BUNDLE_CONFIGMAP_NAME = "CA_BUNDLE_CONFIGMAP_NAME";
        /// The folder of that bundle's `cabundle.crt`.
        CA_BUNDLE_VOLUME_MOUNT_POINT = "CA_BUNDLE_VOLUME_MOUNT_POINT";
    }

    "The operator" {
        /// The start of a replica's identity in the Lease. Kubernetes sets it to the pod's name.
        HOSTNAME = "HOSTNAME";
        /// The operator's namespace, as `--namespace`.
        POD_NAMESPACE = "POD_NAMESPACE";
        /// Where Knative Serving runs, as `--knative-namespace`.
        KNATIVE_NAMESPACE = "SYSTEM_NAMESPACE";
        /// What the names of LLM presets start with, as `--preset-prefix`.
        PRESET_PREFIX = "LLM_INFERENCE_SERVICE_CONFIG_PREFIX";
        /// Whether a service keeps the presets that it first had, as `--pin-presets`.
        PIN_PRESETS = "LLM_INFERENCE_SERVICE_VERSIONED_CONFIG";
        /// Whether the deletion of a preset is rejected, as `--protect-presets`.
        PROTECT_PRESETS = "PREVENT_WELL_KNOWN_CONFIG_DELETION";
    }

    "The node agent and the sidecar" {
        /// The node agent's node, as `--node`. Its DaemonSet sets it.
        NODE_NAME = "NODE_NAME";
        /// The version that the sidecar names in its records. The pod webhook sets it to the pod's
        /// ReplicaSet.
        MODEL_VERSION = "SALVER_MODEL_VERSION";
        /// By this the sidecar knows a copy of a request, which it does not log. The pod webhook sets
        /// it.
        POD_UID = "SALVER_POD_UID";
        /// The model server's readiness probe in JSON, for the sidecar to run.
        SERVING_READINESS_PROBE = "SERVING_READINESS_PROBE";
        /// Set by Knative. It changes the sidecar's default time to drain.
        QUEUE_SERVING_PORT = "QUEUE_SERVING_PORT";
    }

    "`salver serve`" {
        /// Where to listen, as `--listen`.
        LISTEN = "SALVER_LISTEN";
        /// Where downloaded models are kept, as `--cache-dir`.
        CACHE_DIR = "SALVER_CACHE_DIR";
        /// The Python that has the runtimes, as `--python`.
        PYTHON = "SALVER_PYTHON";
        /// Where a container's command is looked for.
        PATH = "PATH";
        /// Set for a Python server: the local ports that replace those of its pod.
        PORTS = "SALVER_PORTS";
        /// Extended for a Python server, so that it loads Salver's modules.
        PYTHONPATH = "PYTHONPATH";
    }

    "Every pull" {
        /// Requests in flight, at most 255. The default is 32.
        PULL_CONNECTIONS = "SALVER_PULL_CONNECTIONS";
        /// Tries in a row that may bring no new byte. The default is 7.
        PULL_ATTEMPTS = "SALVER_PULL_ATTEMPTS";
        /// How long a connection may stay silent. The default is 30.
        PULL_STALL_SECONDS = "SALVER_PULL_STALL_SECONDS";
        /// The bytes that an archive may unpack to.
        PULL_UNPACK_LIMIT = "SALVER_PULL_UNPACK_LIMIT";
        /// With `false`, no checksum is checked but an image's digests.
        PULL_VERIFY = "SALVER_PULL_VERIFY";
        /// With `true`, any user may change the files that `salver pull` writes. The pod webhook sets it
        /// for a model with `storage.kserve.io/readonly: "false"`.
        PULL_WRITABLE = "SALVER_PULL_WRITABLE";
        /// The only files to download, as a JSON list or a list with commas.
        STORAGE_ALLOW_PATTERNS = "STORAGE_ALLOW_PATTERNS";
        /// The files to leave out, in the same form.
        STORAGE_IGNORE_PATTERNS = "STORAGE_IGNORE_PATTERNS";
        /// An entry of the Secret `storage-config`, as a JSON object.
        STORAGE_CONFIG = "STORAGE_CONFIG";
        /// A service's `storage.parameters`, which override that entry.
        STORAGE_OVERRIDE_CONFIG = "STORAGE_OVERRIDE_CONFIG";
        /// With `true`, the model's encrypted files are decrypted.
        CONFIDENTIAL_ENABLED = "CONFIDENTIAL_ENABLED";
        /// The decryption key, as `kbs:///REPOSITORY/TYPE/TAG`.
        CONFIDENTIAL_RESOURCE_ID = "CONFIDENTIAL_RESOURCE_ID";
        /// The Confidential Data Hub that has that key.
        CDH_ADDR = "CDH_ADDR";
    }

    "S3" {
        /// The ID of an access key.
        AWS_ACCESS_KEY_ID = "AWS_ACCESS_KEY_ID";
        /// The secret of that key.
        AWS_SECRET_ACCESS_KEY = "AWS_SECRET_ACCESS_KEY";
        /// The token of a temporary key.
        AWS_SESSION_TOKEN = "AWS_SESSION_TOKEN";
        /// With `true`, requests are not signed.
        AWS_ANONYMOUS = "awsAnonymousCredential";
        /// The role to assume with a web identity token.
        AWS_ROLE_ARN = "AWS_ROLE_ARN";
        /// The name of that role's session.
        AWS_ROLE_SESSION_NAME = "AWS_ROLE_SESSION_NAME";
        /// The file with that token.
        AWS_WEB_IDENTITY_TOKEN_FILE = "AWS_WEB_IDENTITY_TOKEN_FILE";
        /// The profile to use.
        AWS_PROFILE = "AWS_PROFILE";
        /// The same, if `AWS_PROFILE` is not set.
        AWS_DEFAULT_PROFILE = "AWS_DEFAULT_PROFILE";
        /// The file of profiles, in place of `~/.aws/config`.
        AWS_CONFIG_FILE = "AWS_CONFIG_FILE";
        /// The file of their keys, in place of `~/.aws/credentials`.
        AWS_SHARED_CREDENTIALS_FILE = "AWS_SHARED_CREDENTIALS_FILE";
        /// An endpoint that issues credentials, as in EKS Pod Identity.
        AWS_CONTAINER_CREDENTIALS_FULL_URI = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
        /// The path of such an endpoint in ECS.
        AWS_CONTAINER_CREDENTIALS_RELATIVE_URI = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
        /// The token for that endpoint.
        AWS_CONTAINER_AUTHORIZATION_TOKEN = "AWS_CONTAINER_AUTHORIZATION_TOKEN";
        /// The file with that token.
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";
        /// With `true`, the instance's role is not used.
        AWS_EC2_METADATA_DISABLED = "AWS_EC2_METADATA_DISABLED";
        /// Another address for the instance metadata service.
        AWS_EC2_METADATA_SERVICE_ENDPOINT = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
        /// The region.
        AWS_DEFAULT_REGION = "AWS_DEFAULT_REGION";
        /// The region, as the SDKs name it.
        AWS_REGION = "AWS_REGION";
        /// The URL of a store other than Amazon's.
        AWS_ENDPOINT_URL = "AWS_ENDPOINT_URL";
        /// The same, if `AWS_ENDPOINT_URL` is not set.
        AWS_ENDPOINT_URL_S3 = "AWS_ENDPOINT_URL_S3";
        /// Another address for STS.
        AWS_ENDPOINT_URL_STS = "AWS_ENDPOINT_URL_STS";
        /// Another address for IAM Identity Center.
        AWS_ENDPOINT_URL_SSO = "AWS_ENDPOINT_URL_SSO";
        /// More authorities to trust for S3.
        AWS_CA_BUNDLE = "AWS_CA_BUNDLE";
        /// The host of a store, if no URL is set.
        S3_ENDPOINT = "S3_ENDPOINT";
        /// With `0`, `S3_ENDPOINT` is reached by plain HTTP.
        S3_USE_HTTPS = "S3_USE_HTTPS";
        /// With `0`, the store's certificate is not verified.
        S3_VERIFY_SSL = "S3_VERIFY_SSL";
        /// Whether the bucket is named in the host, and not in the path.
        S3_USER_VIRTUAL_BUCKET = "S3_USER_VIRTUAL_BUCKET";
        /// With `true`, S3 Transfer Acceleration is used.
        S3_USE_ACCELERATE = "S3_USE_ACCELERATE";
        /// Files in flight.
        S3_MAX_FILE_CONCURRENCY = "S3_MAX_FILE_CONCURRENCY";
        /// Overrides `SALVER_PULL_ATTEMPTS` for S3.
        S3_MAX_ATTEMPTS = "S3_MAX_ATTEMPTS";
        /// The seconds that connecting may take.
        S3_CONNECT_TIMEOUT = "S3_CONNECT_TIMEOUT";
        /// Overrides `SALVER_PULL_STALL_SECONDS` for S3.
        S3_READ_TIMEOUT = "S3_READ_TIMEOUT";
    }

    "Google Cloud Storage" {
        /// A credentials file.
        GOOGLE_APPLICATION_CREDENTIALS = "GOOGLE_APPLICATION_CREDENTIALS";
        /// gcloud's folder, which has its application default credentials.
        CLOUDSDK_CONFIG = "CLOUDSDK_CONFIG";
        /// Another address for the store.
        STORAGE_EMULATOR_HOST = "STORAGE_EMULATOR_HOST";
        /// Set in every pod. Only there is Workload Identity tried.
        KUBERNETES_SERVICE_HOST = "KUBERNETES_SERVICE_HOST";
        /// With `1`, a credentials file may name a program that prints a token.
        GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES";
        /// Set for that program: the token's audience.
        GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE = "GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE";
        /// Set for that program: the token's type.
        GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE = "GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE";
        /// Set for that program, to `0`.
        GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE = "GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE";
    }

    "Azure" {
        /// The tenant of a service principal or a workload identity.
        AZURE_TENANT_ID = "AZURE_TENANT_ID";
        /// Its client ID. Alone, it names a managed identity.
        AZURE_CLIENT_ID = "AZURE_CLIENT_ID";
        /// The service principal's secret.
        AZURE_CLIENT_SECRET = "AZURE_CLIENT_SECRET";
        /// The same as `AZURE_TENANT_ID`.
        AZ_TENANT_ID = "AZ_TENANT_ID";
        /// The same as `AZURE_CLIENT_ID`.
        AZ_CLIENT_ID = "AZ_CLIENT_ID";
        /// The same as `AZURE_CLIENT_SECRET`.
        AZ_CLIENT_SECRET = "AZ_CLIENT_SECRET";
        /// The token of a workload identity.
        AZURE_FEDERATED_TOKEN_FILE = "AZURE_FEDERATED_TOKEN_FILE";
        /// Another address for Microsoft Entra ID.
        AZURE_AUTHORITY_HOST = "AZURE_AUTHORITY_HOST";
        /// A bearer token.
        AZURE_ACCESS_TOKEN = "AZURE_ACCESS_TOKEN";
        /// The storage account's key.
        AZURE_STORAGE_ACCESS_KEY = "AZURE_STORAGE_ACCESS_KEY";
        /// Another address for the store.
        AZURE_SERVICE_URL = "AZURE_SERVICE_URL";
        /// The account at that address.
        AZURE_ACCOUNT_NAME = "AZURE_ACCOUNT_NAME";
    }

    "Model hubs" {
        /// A Hugging Face token.
        HF_TOKEN = "HF_TOKEN";
        /// The same, if `HF_TOKEN` is not set.
        HUGGING_FACE_HUB_TOKEN = "HUGGING_FACE_HUB_TOKEN";
        /// The file in which `hf auth login` has stored a token.
        HF_TOKEN_PATH = "HF_TOKEN_PATH";
        /// The folder of that file.
        HF_HOME = "HF_HOME";
        /// With `true`, that stored token is not used.
        HF_HUB_DISABLE_IMPLICIT_TOKEN = "HF_HUB_DISABLE_IMPLICIT_TOKEN";
        /// Another address for the Hugging Face Hub.
        HF_ENDPOINT = "HF_ENDPOINT";
        /// A ModelScope token.
        MODELSCOPE_API_TOKEN = "MODELSCOPE_API_TOKEN";
        /// Another address for ModelScope.
        MODELSCOPE_ENDPOINT = "MODELSCOPE_ENDPOINT";
    }

    "Registries, git and HDFS" {
        /// The Docker configuration with a registry's credentials.
        KSERVE_OCI_DOCKER_CONFIG = "KSERVE_OCI_DOCKER_CONFIG";
        /// The folder of such a configuration, in place of `~/.docker`.
        DOCKER_CONFIG = "DOCKER_CONFIG";
        /// With `true`, any certificate and plain HTTP are allowed.
        KSERVE_OCI_INSECURE_REGISTRY = "KSERVE_OCI_INSECURE_REGISTRY";
        /// The user for a git repository, if its URL names none.
        GIT_USERNAME = "GIT_USERNAME";
        /// That user's password or token.
        GIT_PASSWORD = "GIT_PASSWORD";
        /// The folder in which the HDFS Secret is mounted.
        HDFS_SECRET_DIR = "HDFS_SECRET_DIR";
    }
}
