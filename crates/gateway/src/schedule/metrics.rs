//! What vLLM, SGLang and llama.cpp say of their load, from their Prometheus pages.

use super::prefix::name_hash;

/// An engine's owner writes its page, so no count is taken at its word beyond this.
const MOST_REQUESTS: f64 = 1e6;

/// Summed over the ranks of an engine that has several.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sample {
    pub running: u32,
    pub waiting: u32,
    /// On each rank, more than a few requests wait for lack of room.
    pub is_full: bool,
    /// The part of the KV cache that running requests take.
    pub cache_use: f64,
    /// The tokens that the KV cache holds.
    pub capacity: Option<f64>,
    /// Changes with each token that is made.
    pub generated: f64,
    /// The base model and the running adapters, each by [`name_hash`].
    pub model: Option<u64>,
    pub adapters: Vec<u64>,
    pub most_adapters: Option<usize>,
}

impl Sample {
    /// `None` for a page of any other server.
    pub fn parse(page: &str) -> Option<Self> {
        let mut sample = Self::default();
        let (mut running, mut waiting, mut ranks, mut capacity) = (None, 0.0, 0.0f64, 0.0);
        let (mut newest_adapters, mut has_idle_queue, mut deferred) = (0.0, false, 0.0);
        for line in page.lines() {
            let (name, rest) = line.split_at(line.find(['{', ' ']).unwrap_or(0));
            let value = || number(rest.rsplit('}').next()?.split_whitespace().next()?);
            let count = || value().unwrap_or(0.0);
            let setting = |name| number(label(rest, name)?);
            match name {
                "vllm:num_requests_running"
                | "sglang:num_running_reqs"
                | "llamacpp:requests_processing"
                    if is_total(rest) =>
                {
                    *running.get_or_insert(0.0) += count();
                    sample.model = label(rest, "model_name").map(name_hash);
                }
                "vllm:num_requests_waiting"
                | "sglang:num_queue_reqs"
                | "llamacpp:requests_deferred"
                    if is_total(rest) =>
                {
                    waiting += count();
                    has_idle_queue |= count() == 0.0;
                }
                // Such as those whose cache is on its way from a prefill pod.
                "vllm:num_requests_waiting_by_reason"
                    if label(rest, "reason") == Some("deferred") =>
                {
                    deferred += count();
                }
                "vllm:kv_cache_usage_perc" | "vllm:gpu_cache_usage_perc" | "sglang:token_usage" => {
                    sample.cache_use += count().min(1.0);
                    ranks += 1.0;
                }
                "vllm:cache_config_info" => {
                    let sizes = setting("num_gpu_blocks").zip(setting("block_size"));
                    capacity += sizes.map_or(0.0, |(blocks, size)| blocks * size);
                }
                // A server that has had no request yet may have no other gauge.
                "sglang:max_total_num_tokens" => {
                    capacity += count();
                    running.get_or_insert(0.0);
                }
                "vllm:generation_tokens_total"
                | "sglang:generation_tokens_total"
                | "sglang:gen_throughput"
                | "llamacpp:n_decode_total" => sample.generated += count(),
                // Each state that it has had stays as a series, whose value is its time.
                "vllm:lora_requests_info" if count() >= newest_adapters => {
                    newest_adapters = count();
                    let names = label(rest, "running_lora_adapters").unwrap_or_default();
                    let names = names.split(',').map(str::trim).filter(|it| !it.is_empty());
                    sample.adapters = names.map(name_hash).collect();
                    let most = setting("max_lora").filter(|most| *most >= 1.0);
                    sample.most_adapters = most.map(|most| most as usize);
                }
                _ => {}
            }
        }
        Some(Self {
            running: f64::min(running?, MOST_REQUESTS) as u32,
            waiting: waiting.min(MOST_REQUESTS) as u32,
            is_full: !has_idle_queue && waiting - deferred > running? / 32.0,
            cache_use: sample.cache_use / ranks.max(1.0),
            capacity: (capacity >= 1.0 && capacity.is_finite()).then_some(capacity),
            ..sample
        })
    }
}

fn number(text: &str) -> Option<f64> {
    (text.parse().ok()).filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

/// SGLang may repeat a count for each priority.
fn is_total(labels: &str) -> bool {
    label(labels, "priority").is_none_or(str::is_empty)
}

/// No value that is read here has a quote in it.
fn label<'a>(labels: &'a str, name: &str) -> Option<&'a str> {
    let value = labels.match_indices(name).find_map(|(at, _)| {
        let is_whole = labels[..at].ends_with(['{', ',', ' ']);
        labels[at + name.len()..]
            .strip_prefix("=\"")
            .filter(|_| is_whole)
    });
    value?.split('"').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    const VLLM: &str = r#"# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="qwen"} 3.0
vllm:num_requests_running{engine="1",model_name="qwen"} 4.0
vllm:num_requests_waiting{engine="0",model_name="qwen"} 2.0 1800000000000
vllm:num_requests_waiting_by_reason{engine="0",model_name="qwen",reason="capacity"} 2.0
vllm:kv_cache_usage_perc{engine="0",model_name="qwen"} 0.25
vllm:kv_cache_usage_perc{engine="1",model_name="qwen"} 0.75
vllm:cache_config_info{mamba_block_size="None",block_size="16",num_gpu_blocks="100"} 1.0
vllm:generation_tokens_total{engine="0",model_name="qwen"} 1.5e+06
vllm:lora_requests_info{max_lora="2",running_lora_adapters="sql,law",waiting_lora_adapters=""} 1.8e+09
vllm:lora_requests_info{max_lora="2",running_lora_adapters="old",waiting_lora_adapters=""} 1.7e+09
"#;

    #[test]
    fn the_pages_of_vllm_and_sglang_are_read() {
        let wanted = Sample {
            running: 7,
            waiting: 2,
            is_full: true,
            cache_use: 0.5,
            capacity: Some(1600.0),
            generated: 1.5e6,
            model: Some(name_hash("qwen")),
            adapters: vec![name_hash("sql"), name_hash("law")],
            most_adapters: Some(2),
        };
        assert_eq!(Sample::parse(VLLM).unwrap(), wanted);
        let sglang = r#"sglang:num_running_reqs{model_name="qwen",priority=""} 7.0
sglang:num_running_reqs{model_name="qwen",priority="1"} 5.0
sglang:num_queue_reqs{model_name="qwen"} 2.0
sglang:token_usage{model_name="qwen"} 0.5
sglang:max_total_num_tokens{model_name="qwen"} 1600.0
sglang:generation_tokens_total{model_name="qwen"} 1500000"#;
        let without_adapters = Sample {
            adapters: Vec::new(),
            most_adapters: None,
            ..wanted
        };
        assert_eq!(Sample::parse(sglang).unwrap(), without_adapters);
        for reason in [
            r#"vllm:num_requests_waiting{engine="1"} 0"#,
            r#"vllm:num_requests_waiting_by_reason{reason="deferred"} 2"#,
        ] {
            assert!(!Sample::parse(&format!("{VLLM}{reason}")).unwrap().is_full);
        }
        assert_eq!(Sample::parse("python_gc_collections_total 3"), None);
    }

    #[test]
    fn no_page_gives_a_number_that_arithmetic_would_trip_on() {
        let mut random = fastrand::Rng::with_seed(1);
        let oddities = [
            "", "NaN", "-", "1e308", "+Inf", "\"", "}", "\u{e9}", "\n", "0",
        ];
        for _ in 0..3000 {
            let mut page = VLLM.to_owned();
            for _ in 0..random.usize(1..8) {
                let start = page.floor_char_boundary(random.usize(..page.len()));
                let end = page.floor_char_boundary(start + random.usize(..5));
                page.replace_range(start..end, random.choice(oddities).unwrap());
            }
            let sample = Sample::parse(&page).unwrap_or_default();
            assert!((0.0..=1.0).contains(&sample.cache_use), "{page}");
            assert!(sample.capacity.is_none_or(|it| it.is_normal() && it > 0.0));
            assert!(
                sample.running + sample.waiting <= 2_000_000 && sample.most_adapters != Some(0)
            );
        }
    }
}
