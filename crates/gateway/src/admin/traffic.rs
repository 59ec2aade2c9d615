//! Each service's requests and tokens, in a form that needs no Prometheus.

use salver_api::traffic::Counters;

use crate::state::Shared;
use crate::table::Destination;

/// An empty `namespace` stands for all.
pub(crate) fn counters(shared: &Shared, namespace: &str) -> Vec<Counters> {
    let table = shared.table.read();
    let services = table.services.values();
    let chosen = services.filter(|it| ["", &it.spec.id.namespace].contains(&namespace));
    chosen.filter_map(|it| of(&it.entry()?)).collect()
}

/// A request for a transformer leads to one for its predictor, so only the first component counts.
fn of(entry: &Destination) -> Option<Counters> {
    let counted = entry.pool().counters()?;
    let id = &entry.service.spec.id;
    let mut counters = Counters {
        kind: id.kind.of_api().name().to_owned(),
        namespace: id.namespace.clone(),
        name: id.name.clone(),
        ..counted
    };
    for series in entry
        .pool()
        .tokens
        .all()
        .values()
        .flat_map(|it| it.values())
    {
        counters.input_tokens += series.totals[0].get();
        counters.output_tokens += series.totals[1].get();
    }
    Some(counters)
}
