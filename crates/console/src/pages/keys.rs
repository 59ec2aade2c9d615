//! Keys with their use and budgets, and the forms that create and revoke one.

use axum::Form;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use maud::{Markup, html};
use salver_admin::amounts::{self, grouped};
use salver_admin::keys::{self, NewKey};
use salver_api::api_key::{ApiKeySpec, Period};
use salver_inspect::Error;
use serde::Deserialize;

use super::Shared;
use crate::app::App;
use crate::layout::{
    Section, checked_name, confirmation, failure, or_problem, page, problem, table, with_query,
};

/// As a person has typed them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    namespace: String,
    name: String,
    services: String,
    expires: String,
    requests: String,
    tokens: String,
    budget: String,
}

impl Fields {
    fn namespace<'a>(&'a self, app: &'a App) -> Result<&'a str, Error> {
        match checked_name(self.namespace.trim())? {
            "" => Ok(app.source.namespace()),
            given => Ok(given),
        }
    }

    fn back(&self) -> String {
        with_query("keys", &[("namespace", &self.namespace)])
    }

    fn spec(&self) -> Result<ApiKeySpec, Error> {
        fn given<T>(
            label: &str,
            text: &str,
            parse: fn(&str) -> Result<T, String>,
        ) -> Result<Option<T>, Error> {
            let parsed = Some(text.trim()).filter(|it| !it.is_empty()).map(parse);
            (parsed.transpose()).map_err(|rule| Error::Input(format!("{label}: {rule}")))
        }
        let services = self.services.split([',', ' ']).filter(|it| !it.is_empty());
        Ok(ApiKeySpec {
            services: Some(Vec::from_iter(services.map(str::to_owned))).filter(|it| !it.is_empty()),
            expires: given("expires", &self.expires, amounts::expiry)?.map(|it| it.to_string()),
            requests_per_minute: given("requests a minute", &self.requests, amounts::count)?,
            tokens_per_minute: given("tokens a minute", &self.tokens, amounts::count)?,
            budget: given("budget", &self.budget, amounts::budget)?,
            ..ApiKeySpec::default()
        })
    }
}

pub(super) async fn list(State(app): Shared, Query(fields): Query<Fields>) -> Response {
    show(&app, &fields, html! {}).await
}

/// `outcome` is that of the form.
async fn show(app: &App, fields: &Fields, outcome: Markup) -> Response {
    let namespace = fields.namespace(app).unwrap_or_default();
    let field = |label: &str, name: &str, value: &str, example: &str| {
        html! { label { (label) input name=(name) value=(value) placeholder=(example) required[name == "name"]; } }
    };
    let content = html! {
        h1 { "Keys" }
        form.filter action="keys" { (field("Namespace", "namespace", namespace, "")) button { "Show" } }
        (outcome)
        div #keys data-live { (or_problem(rows(app, fields).await)) }
        h2 { "Create a key" }
        form.card.grid method="post" action=(fields.back()) {
            input type="hidden" name="namespace" value=(namespace);
            (field("Name", "name", &fields.name, "search-team"))
            (field("Services", "services", &fields.services, "All, or chat, iris"))
            (field("Expires", "expires", &fields.expires, "Never, or 90d"))
            (field("Requests a minute", "requests", &fields.requests, "Any, or 600"))
            (field("Tokens a minute", "tokens", &fields.tokens, "Any, or 200k"))
            (field("Budget", "budget", &fields.budget, "None, or 50M/month"))
            p.actions { button.primary { "Create" } }
        }
    };
    page(app, Section::Keys, "Keys", content)
}

async fn rows(app: &App, fields: &Fields) -> Result<Markup, Error> {
    let keys = keys::list(app.cluster()?, fields.namespace(app)?).await?;
    let now = Timestamp::now().as_second();
    let limit = |it: Option<i64>| it.map_or("any".to_owned(), |it| grouped(it.unsigned_abs()));
    let head = [
        "Name",
        "Services",
        "Requests a minute",
        "Tokens a minute",
        "Tokens this month",
        "Budget",
        "Expires",
        "Action",
    ];
    Ok(html! {
        @if keys.is_empty() {
            p.empty { "This namespace has no keys." }
        } @else {
            (table(&head, html! {
                @for (key, ledger) in &keys {
                    tr {
                        th scope="row" { (key.name()) }
                        td { (key.spec.services.as_ref().map_or("all".to_owned(), |all| all.join(", "))) }
                        td { (limit(key.spec.requests_per_minute)) }
                        td { (limit(key.spec.tokens_per_minute)) }
                        td { (grouped(ledger.spent(Period::Month, now))) }
                        td {
                            @if let Some(budget) = &key.spec.budget {
                                @let spent = ledger.spent(budget.period, now);
                                meter max=(budget.tokens) value=(spent) aria-hidden="true" {}
                                " " (grouped(spent)) " of " (limit(Some(budget.tokens))) " a " (budget.period.noun())
                            } @else { "none" }
                        }
                        td { (key.spec.expires.as_deref().unwrap_or("never")) }
                        td {
                            a href=(with_query("keys/revoke", &[("namespace", key.namespace()), ("name", key.name())]))
                                aria-label={"Revoke " (key.name())} { "Revoke" }
                        }
                    }
                }
            }))
        }
    })
}

pub(super) async fn create(State(app): Shared, Form(fields): Form<Fields>) -> Response {
    let creating = async {
        let key = NewKey::new(checked_name(fields.name.trim())?, fields.spec()?)?;
        key.create(app.cluster()?, fields.namespace(&app)?).await?;
        Ok::<_, Error>(key.secret)
    };
    match creating.await {
        Err(error) => show(&app, &fields, problem(&error)).await,
        Ok(secret) => {
            let made = html! {
                section.notice.good role="status" {
                    p { "The secret of " b { (fields.name) } " is stored nowhere, and is not shown again." }
                    pre #secret { (secret) }
                }
            };
            let empty = Fields {
                namespace: fields.namespace,
                ..Fields::default()
            };
            show(&app, &empty, made).await
        }
    }
}

pub(super) async fn ask(State(app): Shared, Query(fields): Query<Fields>) -> Response {
    let question = format!("Revoke the key {}/{}?", fields.namespace, fields.name);
    let effect = "Its callers are refused from then on, and the record of its usage is deleted.";
    page(
        &app,
        Section::Keys,
        "Revoke",
        confirmation(&question, effect, "Revoke", &fields.back()),
    )
}

pub(super) async fn revoke(State(app): Shared, Query(fields): Query<Fields>) -> Response {
    let revoking = async {
        keys::revoke(
            app.cluster()?,
            fields.namespace(&app)?,
            checked_name(&fields.name)?,
        )
        .await
    };
    match revoking.await {
        Ok(()) => app.redirect(&fields.back()).into_response(),
        Err(error) => failure(&app, Section::Keys, &fields.back(), &error),
    }
}
