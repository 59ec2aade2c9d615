//! The paths by which model servers are administered: loading and unloading, adapters, sleep,
//! profiling, logging and shared memory.
//!
//! Servers put them on the port that serves predictions, and mostly without authentication. This is
//! a list of what is closed, since a custom server may have any path for its predictions.

use http::Method;
use percent_encoding::percent_decode_str;

/// Segments that may come before a server's own paths.
const PREFIXES: [&str; 5] = ["openai", "v1", "v2", "v3", "api"];

/// First segments below which everything is closed.
const CLOSED: &[&str] = &[
    // The Open Inference Protocol's extensions, in Triton, MLServer and KServe's servers
    "repository",
    "systemsharedmemory",
    "cudasharedmemory",
    "trace",
    "logging",
    // vLLM
    "load_lora_adapter",
    "unload_lora_adapter",
    "adapters",
    "sleep",
    "wake_up",
    "pause",
    "resume",
    "start_profile",
    "stop_profile",
    "collective_rpc",
    "scale_elastic_ep",
    "server_info",
    "abort_requests",
    // SGLang
    "flush_cache",
    "configure_logging",
    "abort_request",
    "slow_down",
    "freeze_gc",
    "pause_generation",
    "continue_generation",
    "release_memory_occupation",
    "resume_memory_occupation",
    "set_internal_state",
    "get_server_info",
    "get_weights_by_name",
    "load_lora_adapter_from_tensors",
    "hicache",
    "clear_hicache_storage_backend",
    // llama.cpp, whose slots show other callers' prompts, and transformers
    "slots",
    "load_model",
];

/// Families of first segments, in vLLM and SGLang.
const CLOSED_PREFIXES: &[&str] = &[
    "reset_prefix_cache",
    "reset_mm_cache",
    "reset_encoder_cache",
    "update_weight",
    "init_weight",
    "destroy_weight",
    "send_weights",
    "start_weight",
    "finish_weight",
    "start_expert_",
    "stop_expert_",
    "dump_expert_",
];

/// First segments that only report on a GET: llama.cpp's, OpenVINO's and Ollama's.
const CLOSED_TO_WRITES: &[&str] = &[
    "lora-adapters",
    "props",
    "config",
    "pull",
    "push",
    "create",
    "copy",
    "delete",
    "blobs",
];

/// Beginnings of gRPC methods, in the same servers and TensorFlow Serving.
const CLOSED_METHODS: &[&str] = &[
    "repositorymodel",
    "systemsharedmemory",
    "cudasharedmemory",
    "tracesetting",
    "logsettings",
    "handlereloadconfigrequest",
];
const CLOSED_SERVICES: &[&str] = &[
    "tensorflow.profilerservice",
    "org.pytorch.serve.grpc.management.",
];

pub(in crate::stages) fn is_control_path(method: &Method, path: &str) -> bool {
    // Nearly every path can be read in one way only.
    if path
        .bytes()
        .all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'/' | b':' | b'-' | b'_'))
    {
        return is_closed(method, &segments(path));
    }
    let path = percent_decode_str(path)
        .decode_utf8_lossy()
        .to_ascii_lowercase();
    // The path is forwarded as it came, and servers differ in how they read it.
    is_closed(method, &normalized(&path)) || is_closed(method, &segments(&path))
}

fn segments(path: &str) -> Vec<&str> {
    path.split(['/']).filter(|it| !it.is_empty()).collect()
}

fn is_closed(method: &Method, segments: &[&str]) -> bool {
    let own = segments
        .iter()
        .position(|it| !PREFIXES.contains(it))
        .unwrap_or(segments.len());
    let is_write = !matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS);
    let starts_with_any = |text: &str, all: &[&str]| all.iter().any(|it| text.starts_with(it));
    match segments[own..] {
        // It only lists.
        ["repository", "index"] => false,
        ["models", _, "trace", ..] | ["models", _, .., "trace", "setting"] => true,
        // llama.cpp's router
        ["models", "load" | "unload"] => is_write,
        [service, call] if service.contains('.') => {
            starts_with_any(call, CLOSED_METHODS) || starts_with_any(service, CLOSED_SERVICES)
        }
        [first, ..] => {
            CLOSED.contains(&first)
                || starts_with_any(first, CLOSED_PREFIXES)
                || (is_write && CLOSED_TO_WRITES.contains(&first))
        }
        [] => false,
    }
}

/// The segments as the most lenient server would read them.
fn normalized(path: &str) -> Vec<&str> {
    let mut segments = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment
            .split([';', '?', '#', '\0'])
            .next()
            .unwrap_or_default()
            .trim()
        {
            "" | "." => {}
            ".." => drop(segments.pop()),
            segment => segments.push(segment),
        }
    }
    segments
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const CONTROL: [&str; 13] = [
        "/v2/repository/models/m/unload",
        "/v2/systemsharedmemory/region/r/register",
        "/v2/models/m/trace/setting",
        "/v2/models/m/versions/1/trace/setting",
        "/v1/load_lora_adapter",
        "/openai/v1/unload_lora_adapter",
        "/sleep",
        "/start_profile",
        "/update_weights_from_disk",
        "/lora-adapters",
        "/v1/config/reload",
        "/inference.GRPCInferenceService/RepositoryModelUnload",
        "/tensorflow.serving.ModelService/HandleReloadConfigRequest",
    ];

    #[test]
    fn predictions_are_open_whatever_their_model_is_called() {
        for path in [
            "/",
            "/v1/models/sleep:predict",
            "/v2/models/repository/infer",
            "/v2/models/load/infer",
            "/v2/repository/index",
            "/v1/chat/completions",
            "/predict",
            "/inference.GRPCInferenceService/ModelInfer",
        ] {
            assert!(!is_control_path(&Method::POST, path), "{path}");
        }
        assert!(!is_control_path(&Method::GET, "/props"));
    }

    #[test]
    fn dots_do_not_hide_a_path_from_a_server_that_takes_them_for_a_name() {
        assert!(is_control_path(
            &Method::POST,
            r"/v2/systemsharedmemory/region/..\..\x/register"
        ));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(12),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_control_path_is_closed_however_it_is_spelled(
            path in prop::sample::select(&CONTROL[..]),
            spellings in prop::collection::vec(0..6u8, 64),
        ) {
            let spell = |(letter, spelling): (char, u8)| match (letter, spelling) {
                (_, 0) => format!("%{:02x}", u32::from(letter)),
                ('/', 1) => "//".to_owned(),
                ('/', 2) => "/./".to_owned(),
                ('/', 3) => "/x/../".to_owned(),
                (_, 4) => letter.to_uppercase().to_string(),
                _ => letter.to_string(),
            };
            let spelled = String::from_iter(path.chars().zip(spellings).map(spell));
            prop_assert!(is_control_path(&Method::POST, &spelled), "{spelled}");
        }
    }
}
