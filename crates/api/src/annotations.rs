//! The annotations that users write on a service or a graph. Admission accepts no other key under
//! `salver.dev/`, and the manual's list is generated from this one.

use crate::{gateway, keys, release};

/// Each key with its meaning, in Markdown. Links start at `docs/reference`.
pub const SALVERS: [(&str, &str); 17] = [
    (
        release::ABORT,
        "The revision of a [release](../guides/release-automatically.md#steer-a-release) to roll back. `salver rollout abort` sets it.",
    ),
    (
        gateway::ALLOWED_GROUPS,
        "The groups, separated by commas, whose members may call it with an [OpenID Connect token](authentication.md#openid-connect).",
    ),
    (
        gateway::AUTH,
        "`required` [protects it](../guides/publish-a-model.md): every caller must authenticate. `none` opens it, whatever the default is.",
    ),
    (
        keys::EXAMPLE_REQUEST,
        "The body of the curl line that `salver serve` prints.",
    ),
    (
        gateway::ENABLED,
        "`\"true\"` lets [the gateway](../guides/reach-a-service.md#choose-what-is-public) serve a service that was adopted, or that a NetworkPolicy protects. `\"false\"` keeps the gateway away from any service.",
    ),
    (
        gateway::EXPLAIN_PICKS,
        "`\"true\"` adds the header `x-salver-pick` to each response, which says why its pod was chosen.",
    ),
    (
        gateway::EXPOSE,
        "Whether the gateway's [public listener](../guides/reach-a-service.md#choose-what-is-public) serves it. By default it does if KServe would give the service a route.",
    ),
    (
        gateway::EXPOSE_CONTROL_PATHS,
        "`\"true\"` lets callers from outside use its server's [control paths](gateway.md#control-paths).",
    ),
    (
        gateway::FALLBACK,
        "The name of a service of the same namespace and kind, which [responds in its place](../guides/scale-to-zero.md#fall-back-to-another-service) while it is waking or down.",
    ),
    (
        gateway::IDLE_SECONDS,
        "The seconds with no request before it [sleeps](../guides/scale-to-zero.md).",
    ),
    (
        gateway::MAX_REPLICAS,
        "Lets an LLM [scale on its load](../guides/scale-to-zero.md#scale-an-llm), up to this many replicas.",
    ),
    (
        release::PROMOTE,
        "The revision of a release to promote, whatever its evidence. `salver rollout promote` sets it.",
    ),
    (
        release::ROLLOUT,
        "`auto`, or the name of a RolloutPolicy. Each edit then [runs beside the stable version](../guides/release-automatically.md), until it is promoted or rolled back.",
    ),
    (gateway::SCALE_TO_ZERO, "`\"true\"` lets an LLM sleep."),
    (
        gateway::SCHEDULER,
        "Who [picks an LLM's pods](../guides/deploy-an-llm.md#choose-the-scheduler): `gateway` or `llm-d`.",
    ),
    (
        gateway::TARGET_CONCURRENCY,
        "For an LLM: the requests that each pod should have under way. It then scales on those, and not on how full its engines are.",
    ),
    (
        gateway::WAIT_SECONDS,
        "The seconds for which a request may wait for a pod.",
    ),
];

/// The same for KServe's keys that Salver reads.
pub const KSERVES: [(&str, &str); 20] = [
    (
        gateway::ENABLE_AUTH,
        "Open Data Hub's key. `\"true\"` means `salver.dev/auth: required`. Unlike that, it is copied to the pods, so adding it restarts them.",
    ),
    (
        keys::DEPLOYMENT_MODE,
        "The [mode](../guides/deploy-a-model.md#modes): `Standard`, `Knative` or `ModelMesh`.",
    ),
    (
        keys::AUTOSCALER_CLASS,
        "Who [sets the replica count](../guides/deploy-a-model.md#scale-it): `hpa`, `keda`, `external` or `none`.",
    ),
    (keys::STOP, "`\"true\"` removes its workloads and routes."),
    (
        keys::DISABLE_AUTO_UPDATE,
        "`\"true\"` keeps every change from its pods while it is ready.",
    ),
    (
        "serving.kserve.io/storageSecretName",
        "The Secret with its [storage credentials](../guides/deploy-a-model.md#give-it-access-to-the-model). The configuration can rename this key.",
    ),
    (
        "serving.kserve.io/storage-initializer-uid",
        "The user that the storage initializer runs as.",
    ),
    (
        "storage.kserve.io/readonly",
        "`\"false\"` mounts the model writable.",
    ),
    (
        keys::NODE_GROUP,
        "The node group of the [model cache](../guides/cache-models.md#use-a-cache) that it uses.",
    ),
    (keys::DISABLE_CACHE, "It uses no model cache."),
    (
        keys::GPU_RESOURCE_TYPES,
        "More resources that count as GPUs in a multi-node predictor.",
    ),
    (
        "serving.kserve.io/gke-accelerator",
        "The node selector for a pod with GPUs on GKE.",
    ),
    (
        "serving.kserve.io/enable-metric-aggregation",
        "Overrides the configuration's `metricsAggregator`.",
    ),
    (
        "serving.kserve.io/enable-prometheus-scraping",
        "Overrides the configuration's `metricsAggregator`.",
    ),
    (
        "serving.kserve.io/enable-tag-routing",
        "Gives the latest and the previous Knative revision a tag.",
    ),
    (
        keys::MODEL_ROUTING,
        "Whether an LLM's route [matches its model's name](../guides/deploy-an-llm.md#routes) in a header.",
    ),
    (
        "serving.kserve.io/exp-dra-device-class",
        "Gives an LLM's pods a claim for devices of this class.",
    ),
    (
        "serving.kserve.io/exp-dra-device-count",
        "How many devices that claim asks for.",
    ),
    (
        "serving.kserve.io/exp-dra-cel-selector",
        "CEL expressions that those devices must satisfy.",
    ),
    (
        "serving.kserve.io/exp-dra-container-name",
        "The container that gets those devices.",
    ),
];
