//! Keeps a tenant's own rules on the shared Gateway from matching other namespaces' requests.
//!
//! Salver writes the route with its own rights. A tenant who may write an HTTPRoute can name that
//! in `http.refs`.

use salver_api::config::Ingress;
use salver_api::llm::{Match, PathMatch, Rule};
use salver_api::{Kind, Reason};

use super::live;
use crate::core::{Key, PlanFailure, Tag};
use crate::llm::Context;

/// The first segments of paths that every service serves.
const SHARED: [&str; 4] = ["v1", "v2", "openai", "publishers"];

/// Removes such matches from the spec, so that a live route which has them loses them too. Returns
/// the failure to report, if any was removed.
pub(in crate::llm) fn confine(cx: &mut Context) -> Option<PlanFailure> {
    let (namespace, name) = cx
        .has_tenant_rules
        .then(|| cx.view.config::<Ingress>().gateway())?;
    let (shared, route) = (
        Key::new(Kind::Gateway, namespace, name),
        cx.spec().route_spec()?,
    );
    live::gateways(route, cx.namespace()).find(|gateway| *gateway == shared)?;
    let is_anothers = |host: &String| {
        cx.view
            .tagged(Tag::Host(host.clone()))
            .iter()
            .any(|it| it.key.namespace != cx.namespace())
    };
    let has_foreign_host = route.hostnames.iter().flatten().any(is_anothers);

    let (mut rules, mut foreign) = (route.rules().to_vec(), None);
    rules.retain_mut(|rule| {
        let matches = rule.matches.get_or_insert_default();
        matches.extend(matches.is_empty().then(Match::default));
        let is_foreign =
            |it: &mut Match| !is_own(it, cx) && (has_foreign_host || may_be_anothers(it, cx));
        let taken = Vec::from_iter(matches.extract_if(.., is_foreign));
        foreign = foreign
            .take()
            .or(taken.first().map(|it| path(it).1.to_owned()));
        !matches.is_empty()
    });
    let (foreign, own) = (foreign?, format!("/{}/", cx.namespace()));
    if rules.is_empty() {
        // A route with no rule would match every path.
        let path = PathMatch {
            r#type: Some("Exact".to_owned()),
            value: Some(own.clone()),
        };
        rules.push(Rule {
            matches: Some(vec![Match {
                path: Some(path),
                ..Match::default()
            }]),
            ..Rule::default()
        });
    }
    cx.service
        .spec
        .router
        .as_mut()?
        .route
        .as_mut()?
        .http
        .as_mut()?
        .spec
        .as_mut()?
        .rules = Some(rules);
    let message = format!(
        "on the shared Gateway {namespace}/{name}, the path {foreign:.100} can match another \
         namespace's requests; start it with {own}, name another Gateway in gateway.refs, or make \
         the HTTPRoute yourself and name it in http.refs"
    );
    Some(PlanFailure::new(Reason::ForeignRouteMatch, message))
}

fn path(found: &Match) -> (&str, &str) {
    let path = found.path.as_ref();
    (
        path.and_then(|it| it.r#type.as_deref())
            .unwrap_or("PathPrefix"),
        path.and_then(|it| it.value.as_deref()).unwrap_or("/"),
    )
}

/// Whether it names the service's namespace, in the path or in the model's header.
fn is_own(found: &Match, cx: &Context) -> bool {
    let (header, published) = (
        &cx.view.config::<Ingress>().model_based_routing_header_name,
        format!("publishers/{}", cx.namespace()),
    );
    let is_under = |prefix: &str| match path(found) {
        ("RegularExpression", pattern) => (pattern
            .trim_start_matches('^')
            .strip_prefix(&format!("/{prefix}/")))
        .is_some_and(|rest| !rest.starts_with(['?', '*', '{']) && !rest.contains('|')),
        (_, literal) => format!("{literal}/").starts_with(&format!("/{prefix}/")),
    };
    // Of several matches on one header, a Gateway heeds the first.
    let model = found
        .headers
        .iter()
        .flatten()
        .find(|it| it.name.eq_ignore_ascii_case(header));
    (is_under(cx.namespace()) && !SHARED.contains(&cx.namespace()))
        || is_under(&published)
        || model.is_some_and(|it| {
            it.r#type.as_deref() != Some("RegularExpression")
                && it.value.starts_with(&format!("{published}/"))
        })
}

fn may_be_anothers(found: &Match, cx: &Context) -> bool {
    let (kind, path) = path(found);
    let mut segments = path.split('/').filter(|segment| !segment.is_empty());
    let Some(first) = segments.next().filter(|_| kind != "RegularExpression") else {
        return true;
    };
    let has_form_of_service = segments
        .next()
        .is_some_and(|second| !SHARED.contains(&second));
    SHARED.contains(&first)
        || has_form_of_service
        || cx
            .view
            .names(Kind::LlmService)
            .any(|it| it.namespace == first)
}
