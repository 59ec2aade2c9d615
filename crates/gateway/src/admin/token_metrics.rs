//! The metrics of language models, under OpenTelemetry's names for generative AI.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;

use crate::table::Table;
use crate::usage::Series;

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub(super) struct TokenSnapshot(Vec<(Labels, Arc<Series>)>);

impl TokenSnapshot {
    pub fn of(table: &Table) -> Self {
        let mut all = Vec::new();
        for destination in table.destinations() {
            let id = &destination.service.spec.id;
            for (operation, models) in destination.pool().tokens.all() {
                all.extend(models.into_iter().map(|(model, series)| {
                    let labels = vec![
                        ("namespace", id.namespace.clone()),
                        ("service", id.name.clone()),
                        ("component", destination.component().name.clone()),
                        ("gen_ai_operation_name", operation.to_owned()),
                        ("gen_ai_request_model", escaped(&model)),
                    ];
                    (labels, series)
                }));
            }
        }
        Self(all)
    }

    fn encode_each(
        &self,
        page: &mut DescriptorEncoder,
        (name, kind, help): (&str, MetricType, &str),
        part: fn(&Series) -> &dyn EncodeMetric,
    ) -> fmt::Result {
        let mut metric = page.encode_descriptor(name, help, None, kind)?;
        let mut all = self.0.iter();
        all.try_for_each(|(labels, series)| part(series).encode(metric.encode_family(labels)?))
    }
}

/// The encoder writes a label's value as it is, and a tenant chooses its model's name.
pub(super) fn escaped(text: &str) -> String {
    let text = text.replace('\\', r"\\");
    text.replace('"', r#"\""#).replace('\n', r"\n")
}

impl Collector for TokenSnapshot {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let (name, help) = (
            "gen_ai_client_token_usage",
            "The tokens of a request, by gen_ai_token_type: input, output, or cached_input, which \
             is part of input",
        );
        let mut metric = page.encode_descriptor(name, help, None, MetricType::Histogram)?;
        for (labels, series) in &self.0 {
            for (kind, tokens) in [
                ("input", &series.input),
                ("cached_input", &series.cached),
                ("output", &series.output),
            ] {
                let labels = [&labels[..], &[("gen_ai_token_type", kind.to_owned())]].concat();
                tokens.encode(metric.encode_family(&labels)?)?;
            }
        }
        let first = (
            "gen_ai_server_time_to_first_token_seconds",
            MetricType::Histogram,
            "From a whole request to its stream's first token, with any wait for a pod",
        );
        self.encode_each(&mut page, first, |it| &it.time_to_first_token)?;
        let each = (
            "gen_ai_server_time_per_output_token_seconds",
            MetricType::Histogram,
            "A stream's mean time for each token after its first",
        );
        self.encode_each(&mut page, each, |it| &it.time_per_token)?;
        let estimated = (
            "salver_gateway_estimated_usage",
            MetricType::Counter,
            "Requests with tokens that the engine did not report",
        );
        self.encode_each(&mut page, estimated, |it| &it.estimated)
    }
}
