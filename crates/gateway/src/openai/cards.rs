//! The entries of `/v1/models`: the table's names, with what each engine says of its own models.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::path::MODELS;
use crate::probe;
use crate::spec::Model;
use crate::table::{Audience, Destination, ServiceEntry, Table};

/// A listing waits this long for engines, and then goes by what they said before.
const ENGINES_TIMEOUT: Duration = Duration::from_secs(3);
const AT_ONCE: usize = 64;

/// Each model that the audience can reach, under the shortest name that reaches it.
pub(crate) async fn cards_of_all(table: &RwLock<Table>, audience: Audience) -> Vec<Value> {
    let services = Vec::from_iter(table.read().services.values().filter_map(|service| {
        let is_listed = !service.spec.models.is_empty() && !service.is_stopped();
        (is_listed && audience.sees(service)).then(|| Arc::clone(service))
    }));
    ask_engines(&services).await;
    let (table, mut cards) = (table.read(), BTreeMap::new());
    for service in &services {
        for model in &service.spec.models {
            let is_own = table
                .names
                .leads_to(&model.name, &service.spec.id.namespace);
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
    #[derive(Deserialize)]
    struct List {
        data: Vec<Value>,
    }
    if let Ok(Some(member)) = engine.pool().any_member() {
        let response = probe::get(member.upstream(engine.port_for(false)), MODELS).await;
        let list = response.and_then(|(_, body)| serde_json::from_slice::<List>(&body).ok());
        engine
            .pool()
            .remembered
            .set_cards(list.map(|list| list.data));
    }
}
