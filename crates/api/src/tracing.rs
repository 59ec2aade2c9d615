//! `spec.tracing`, which both kinds of service have.

use crate::objects::objects;

objects! {
    pub struct Tracing {
        pub exporter_endpoint: Option<String>,
        pub sampler: Option<String>,
        pub sampler_arg: Option<String>,
        pub exporter: Option<String>,
    }
}

impl Tracing {
    /// The values of `OTEL_TRACES_SAMPLER` that every OpenTelemetry SDK has.
    pub const SAMPLERS: [&str; 6] = [
        "always_on",
        "always_off",
        "traceidratio",
        "parentbased_always_on",
        "parentbased_always_off",
        "parentbased_traceidratio",
    ];

    /// For an InferenceService. An LLM's defaults are in a preset.
    pub fn fill_defaults(&mut self) {
        for (field, default) in [
            (&mut self.exporter_endpoint, "http://otel-collector:4317"),
            (&mut self.sampler, "parentbased_traceidratio"),
            (&mut self.sampler_arg, "0.05"),
            (&mut self.exporter, "otlp"),
        ] {
            field.get_or_insert_with(|| default.to_owned());
        }
    }
}
