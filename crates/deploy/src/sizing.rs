//! Proposes memory and GPUs for a language model under vLLM, and finds a node that could hold it.

use indicatif::HumanBytes;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use salver_api::Kind;
use salver_api::quantity::Amount;
use salver_cluster::{Client, Collection};
use serde_json::Value;

pub(crate) const GPU: &str = "nvidia.com/gpu";
/// NVIDIA's label for the MiB of each GPU of a node.
pub(crate) const GPU_MEMORY: &str = "nvidia.com/gpu.memory";

const GIB: u64 = 1 << 30;
const USUAL_GPU: u64 = 24 * GIB;
/// vLLM takes this share of a GPU, and needs some of that for itself.
const USABLE: f64 = 0.9;
const ENGINE_ON_GPU: f64 = 2.0 * GIB as f64;
const ENGINE_ON_HOST: u64 = 4 * GIB;
const COUNTS: [u32; 4] = [1, 2, 4, 8];

/// What a node has in all, whether or not other pods use it now.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub memory: u64,
    pub gpus: u32,
    /// The value of its label.
    pub gpu_memory: Option<String>,
}

/// Those that take pods. `None` for a user who may not list them.
pub async fn nodes(client: &Client) -> Option<Vec<Node>> {
    let all: Vec<core::Node> = client.list(&Collection::of(Kind::Node, "")).await.ok()?;
    let open = all.into_iter().filter(|node| {
        node.spec
            .as_ref()
            .is_none_or(|it| it.unschedulable != Some(true))
    });
    let node = |node: core::Node| {
        let has = node
            .status
            .and_then(|it| it.allocatable)
            .unwrap_or_default();
        let amount = |name: &str| has.get(name).map_or(0, bytes);
        Node {
            memory: amount("memory"),
            gpus: amount(GPU).try_into().unwrap_or(u32::MAX),
            gpu_memory: node
                .metadata
                .labels
                .and_then(|mut all| all.remove(GPU_MEMORY)),
        }
    };
    Some(open.map(node).collect())
}

fn bytes(quantity: &Quantity) -> u64 {
    Amount::of(quantity).ceil().try_into().unwrap_or(0)
}

#[derive(Default)]
pub(crate) struct Given {
    pub memory: Option<String>,
    pub gpus: Option<u32>,
    pub gpu_memory: Option<u64>,
}

pub(crate) struct Size {
    pub gpus: u32,
    pub memory: String,
    /// Set where some nodes have GPUs that are too small.
    pub only_gpu_memory: Option<String>,
    pub notes: Vec<String>,
    pub warning: Option<String>,
}

/// What the engine must hold.
struct Needs {
    weights: u64,
    /// The cache of one request of the longest context, without which vLLM does not start.
    cache: u64,
    context: u64,
    heads: Option<u64>,
}

impl Needs {
    fn of(weights: u64, config: &Value) -> Self {
        let text = config.get("text_config").unwrap_or(config);
        let number = |names: &[&str]| names.iter().find_map(|name| text[name].as_u64());
        let heads = number(&["num_attention_heads", "n_head"]);
        let width = number(&["head_dim"])
            .or_else(|| number(&["hidden_size", "n_embd"])?.checked_div(heads?));
        // Latent attention keeps one compressed vector for keys and values together.
        let latent = number(&["kv_lora_rank"])
            .map(|rank| rank.saturating_add(number(&["qk_rope_head_dim"]).unwrap_or(0)));
        let plain = || {
            number(&["num_key_value_heads"])
                .or(heads)?
                .checked_mul(width?)?
                .checked_mul(2)
        };
        let context = number(&["max_position_embeddings", "n_positions"]).unwrap_or(0);
        let layers = number(&["num_hidden_layers", "n_layer"]).unwrap_or(0);
        let factors = [latent.or_else(plain).unwrap_or(0), layers, context];
        // vLLM computes in 16 bits, and loads weights of 32 as such.
        let is_wide = ["torch_dtype", "dtype"]
            .iter()
            .any(|it| config[it] == "float32");
        Self {
            weights: weights >> u8::from(is_wide),
            cache: factors.into_iter().fold(2, u64::saturating_mul),
            context,
            heads,
        }
    }

    fn fits(&self, gpus: u32, each: u64) -> bool {
        let room = f64::from(gpus) * (each as f64 * USABLE - ENGINE_ON_GPU);
        let divides = self.heads.is_none_or(|it| it.is_multiple_of(gpus.into()));
        gpus == 0 || (divides && self.weights as f64 + self.cache as f64 <= room)
    }

    fn host_memory(&self, gpus: u32) -> String {
        let cache = if gpus == 0 { self.cache } else { 0 };
        let engines = ENGINE_ON_HOST * u64::from(gpus.max(1));
        let all = self.weights.saturating_add(cache).saturating_add(engines);
        format!("{}Gi", all.div_ceil(GIB))
    }

    fn describe(&self) -> String {
        let weights = format!("The weights take {}", HumanBytes(self.weights));
        match self.cache {
            0 => format!("{weights}; the size of a context is unknown."),
            cache => format!(
                "{weights}, and a context of {} tokens {}.",
                self.context,
                HumanBytes(cache)
            ),
        }
    }
}

pub(crate) fn propose(
    weights: Option<u64>,
    config: Option<&Value>,
    given: Given,
    nodes: Option<&[Node]>,
) -> Size {
    let needs = Needs::of(weights.unwrap_or(0), config.unwrap_or(&Value::Null));
    let assumed = given.gpu_memory.unwrap_or(USUAL_GPU);
    let labelled = |node: &Node| {
        node.gpu_memory
            .as_ref()?
            .parse::<u64>()
            .ok()?
            .checked_mul(1 << 20)
    };
    let each = |node: &Node| labelled(node).unwrap_or(assumed);
    let memory = |gpus| {
        given
            .memory
            .clone()
            .unwrap_or_else(|| needs.host_memory(gpus))
    };
    let admits =
        |node: &Node, gpus| node.gpus >= gpus && node.memory >= bytes(&Quantity(memory(gpus)));
    let all = nodes.unwrap_or_default();
    let counts = given.gpus.map_or(COUNTS.to_vec(), |gpus| vec![gpus]);
    let holder = counts.iter().find_map(|&gpus| {
        let holders = all
            .iter()
            .filter(|it| admits(it, gpus) && needs.fits(gpus, each(it)));
        Some((gpus, holders.min_by_key(|it| each(it))?))
    });
    let largest = all
        .iter()
        .filter(|it| it.gpus > 0)
        .max_by_key(|it| (each(it), it.gpus));
    let basis = holder.map(|(_, node)| node).or(largest);
    let size = basis.map_or(assumed, each);
    let enough = counts.iter().copied().find(|gpus| needs.fits(*gpus, size));
    let gpus = holder
        .map(|(gpus, _)| gpus)
        .or(enough)
        .unwrap_or(counts[counts.len() - 1]);

    let mut notes = vec![match weights {
        Some(_) => needs.describe(),
        None => "The size of the weights is unknown, so check --gpus and --memory.".to_owned(),
    }];
    let asked = format!(
        "{} of memory and {}",
        memory(gpus),
        describe_gpus(gpus, size)
    );
    notes.push(format!("It asks for {asked}."));
    if gpus > 0 && given.gpu_memory.is_none() && basis.and_then(labelled).is_none() {
        notes.push("That size of GPU is assumed; --gpu-memory sets it.".to_owned());
    }
    if nodes.is_none() {
        notes.push("The nodes cannot be listed, so none was checked.".to_owned());
    }
    let less = "try a smaller or quantized model, or `--max-model-len` in the container's args";
    let warning = match (holder, enough, largest) {
        (Some(_), ..) => None,
        (_, None, _) => Some(format!(
            "it does not fit {}; {less}",
            describe_gpus(gpus, size)
        )),
        _ if nodes.is_none() => None,
        (.., None) if gpus > 0 => Some(format!(
            "no node can hold it: none has {GPU}; it waits until one is added"
        )),
        _ => Some(format!(
            "no node can hold it: none has {asked}; add one, or {less}"
        )),
    };
    let has_smaller = all
        .iter()
        .any(|it| admits(it, gpus) && !needs.fits(gpus, each(it)));
    Size {
        gpus,
        memory: memory(gpus),
        only_gpu_memory: holder
            .filter(|_| has_smaller)
            .and_then(|(_, node)| node.gpu_memory.clone()),
        notes,
        warning,
    }
}

fn describe_gpus(count: u32, each: u64) -> String {
    let each = each.div_ceil(GIB);
    match count {
        0 => "no GPU".to_owned(),
        1 => format!("1 GPU of {each} GiB"),
        _ => format!("{count} GPUs of {each} GiB"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(gpus: u32, mebibytes: u32) -> Node {
        Node {
            memory: 256 * GIB,
            gpus,
            gpu_memory: Some(mebibytes.to_string()),
        }
    }

    /// Its cache is 128 KiB a token.
    fn llama(context: u64) -> Value {
        json!({
            "hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8,
            "num_hidden_layers": 32, "max_position_embeddings": context,
        })
    }

    #[test]
    fn the_fewest_gpus_that_a_node_has_hold_the_weights_and_one_context() {
        let (small, large) = (node(4, 24_000), node(1, 81_000));
        for (context, nodes, wanted) in [
            (8192, vec![small.clone()], (1, "19Gi", None)),
            (131_072, vec![small.clone()], (2, "23Gi", None)),
            (8192, vec![large.clone(), small.clone()], (1, "19Gi", None)),
            (131_072, vec![small, large], (1, "19Gi", Some("81000"))),
        ] {
            let size = propose(
                Some(15 * GIB),
                Some(&llama(context)),
                Given::default(),
                Some(&nodes),
            );
            assert_eq!(
                (size.gpus, &*size.memory, size.only_gpu_memory.as_deref()),
                wanted
            );
            assert_eq!(size.warning, None);
        }
    }

    #[test]
    fn it_says_when_no_node_can_hold_the_model() {
        let warning = |weights, nodes: Option<&[Node]>| {
            let size = propose(
                Some(weights * GIB),
                Some(&llama(8192)),
                Given::default(),
                nodes,
            );
            size.warning.unwrap_or_default()
        };
        let starved = Node {
            memory: 16 * GIB,
            ..node(1, 24_000)
        };
        assert!(warning(15, Some(&[node(0, 0)])).contains("none has nvidia.com/gpu"));
        assert!(warning(15, Some(&[starved])).contains("none has 19Gi of memory and 1 GPU"));
        assert!(warning(60, Some(&[node(2, 24_000)])).contains("4 GPUs of 24 GiB"));
        assert!(warning(700, None).contains("does not fit 8 GPUs"));
        assert_eq!(warning(15, None), "");
    }

    #[test]
    fn no_config_overflows() {
        for number in [0, 1, u64::MAX] {
            let mut config = llama(number);
            config
                .as_object_mut()
                .unwrap()
                .values_mut()
                .for_each(|it| *it = json!(number));
            let size = propose(Some(number), Some(&config), Given::default(), None);
            assert!(COUNTS.contains(&size.gpus));
        }
    }
}
