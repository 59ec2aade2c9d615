//! The entries of `/v1/models`: the table's names, with what each engine says of its own models.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::path::MODELS;
use crate::caller::Caller;
use crate::probe;
use crate::spec::Model;
use crate::table::{Destination, ServiceEntry, Table};

/// A listing waits this long for engines, and then goes by what they said before.
const ENGINES_TIMEOUT: Duration = Duration::from_secs(3);
const AT_ONCE: usize = 32;
const LARGEST_CARD: usize = 4 << 10;

/// Each model of `services`, under the shortest name by which the caller reaches it.
pub(crate) async fn cards_of_all(
    table: &RwLock<Table>,
    services: &[Arc<ServiceEntry>],
    caller: &Caller,
) -> Vec<Value> {
    ask_engines(services).await;
    let (table, mut cards) = (table.read(), BTreeMap::new());
    for service in services {
        for model in &service.spec.models {
            let is_own = table
                .names
                .leads_to(caller, &model.name, &service.spec.id.namespace);
            let name = if is_own {
                &model.name
            } else {
                &model.qualified_name
            };
            cards.insert(name, card(service, model, name));
        }
    }
    cards.into_values().collect()
}

pub(crate) async fn cards_of_service(service: &Arc<ServiceEntry>) -> Vec<Value> {
    ask_engines(std::slice::from_ref(service)).await;
    service
        .spec
        .models
        .iter()
        .map(|model| card(service, model, &model.name))
        .collect()
}

fn card(service: &Arc<ServiceEntry>, model: &Model, name: &str) -> Value {
    let alias = service
        .spec
        .engine
        .as_ref()
        .and_then(|it| it.alias.as_ref());
    let cards = service
        .entry()
        .map(|it| it.pool().remembered.cards())
        .unwrap_or_default();
    let own = cards
        .iter()
        .find(|card| card["id"] == *alias.unwrap_or(&model.name));
    let mut card = own
        .cloned()
        .unwrap_or_else(|| json!({"object": "model", "created": 0}));
    card["id"] = json!(name);
    card["owned_by"] = json!(service.spec.id.namespace);
    card
}

/// Only those that are awake, and have not been asked lately.
async fn ask_engines(services: &[Arc<ServiceEntry>]) {
    let engines = services.iter().filter_map(ServiceEntry::entry);
    let due = engines.filter(|engine| engine.pool().remembered.are_cards_due());
    let requests = stream::iter(Vec::from_iter(due)).for_each_concurrent(AT_ONCE, ask_engine);
    let _ = timeout(ENGINES_TIMEOUT, requests).await;
}

async fn ask_engine(engine: Destination) {
    let remembered = &engine.pool().remembered;
    let _asking = remembered.asking.lock().await;
    if let (true, Ok(Some(member))) = (remembered.are_cards_due(), engine.pool().any_member()) {
        let response = probe::get(member.upstream(engine.port_for(false)), MODELS).await;
        remembered.set_cards(response.and_then(|(_, body)| own_cards(&engine.service, &body)));
    }
}

/// An engine is a tenant's, so what is kept of its list is bounded by what its service declares.
fn own_cards(service: &ServiceEntry, list: &[u8]) -> Option<Vec<Value>> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        data: Vec<&'a RawValue>,
    }
    let alias = service
        .spec
        .engine
        .as_ref()
        .and_then(|it| it.alias.as_deref());
    let is_own = |id: &str| service.model(id).is_some_and(|it| it.name == id) || alias == Some(id);
    let small = serde_json::from_slice::<List>(list)
        .ok()?
        .data
        .into_iter()
        .filter(|it| it.get().len() <= LARGEST_CARD);
    let cards = small.filter_map(|card| serde_json::from_str::<Value>(card.get()).ok());
    let own = cards.filter(|card| card["id"].as_str().is_some_and(is_own));
    Some(own.take(service.spec.models.len()).collect())
}
