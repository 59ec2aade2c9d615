//! `salver render`: prints the objects that the operator would settle on.

use miette::Result;
use salver_api::convert::ToJson;
use salver_api::manifest;
use salver_plan::Installation;
use serde_json::json;

use crate::inputs::{self, Inputs};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// JSON is one List
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Format,
    /// Add a Pod for each workload, with its storage and sidecars injected
    #[arg(long)]
    pods: bool,
    /// Salver's image, which is the storage initializer
    #[arg(long, value_name = "REF", default_value_t = Installation::default().image)]
    image: String,
    /// As on a cluster that has no Salver gateway
    #[arg(long)]
    no_gateway: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub fn run(args: &Args) -> Result<()> {
    let world = args.inputs.load(Installation {
        image: args.image.clone(),
        has_gateway: !args.no_gateway,
        ..Installation::default()
    })?;
    let mut objects = Vec::new();
    for (input, rendered) in inputs::render(&world)? {
        for child in &rendered.children {
            let object = child.to_json();
            if !child.shared || !objects.contains(&object) {
                objects.push(object);
            }
        }
        if args.pods {
            let pods = world
                .pods(&rendered)
                .map_err(|failure| inputs::explain(input, &failure))?;
            objects.extend(pods.iter().map(ToJson::to_json));
        }
    }
    if world.services.is_empty() {
        eprintln!("warning: there is no service among the manifests");
    }
    output::print(&match args.output {
        Format::Yaml => manifest::to_yaml(&objects),
        Format::Json => format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "List", "items": objects})
        ),
    })
}
