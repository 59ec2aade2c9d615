//! What each key has used at this gateway. A key has no series until its first request.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::token_metrics::escaped;
use crate::keys::Keys;
use crate::ledger::Row;

#[derive(Debug)]
pub(super) struct KeySnapshot(Vec<(Arc<str>, Row)>);

impl KeySnapshot {
    pub fn of(keys: &Keys) -> Self {
        let mut all = Vec::new();
        for key in keys.all() {
            for mut row in key.lifetime() {
                row.model = escaped(&row.model);
                all.push((Arc::clone(&key.spec.name), row));
            }
        }
        Self(all)
    }

    fn rows(&self) -> impl Iterator<Item = ([(&'static str, &str); 4], &Row)> {
        self.0.iter().map(|(key, row)| {
            let (namespace, key) = key.split_once('/').unwrap_or_default();
            let labels = [
                ("namespace", namespace),
                ("key", key),
                ("service", &row.service),
                ("model", &row.model),
            ];
            (labels, row)
        })
    }
}

impl Collector for KeySnapshot {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let help = "Requests that were admitted, by key and model";
        let mut metric = page.encode_descriptor("key_requests", help, None, MetricType::Counter)?;
        for (labels, row) in self.rows() {
            let mut series = metric.encode_family(&labels)?;
            series.encode_counter::<NoLabelSet, _, u64>(&row.counts.requests, None)?;
        }
        let help =
            "Tokens by key, model and type: input, output, or cached_input, which is part of input";
        let mut metric = page.encode_descriptor("key_tokens", help, None, MetricType::Counter)?;
        for (labels, Row { counts, .. }) in self.rows().filter(|it| it.1.counts.tokens() > 0) {
            for (kind, tokens) in [
                ("input", counts.input),
                ("cached_input", counts.cached),
                ("output", counts.output),
            ] {
                let labels = [&labels[..], &[("type", kind)]].concat();
                let mut series = metric.encode_family(&labels)?;
                series.encode_counter::<NoLabelSet, _, u64>(&tokens, None)?;
            }
        }
        Ok(())
    }
}
