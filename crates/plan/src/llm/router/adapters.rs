//! Widens a route's matches on the model's name to the names of its adapters.

use salver_api::config::{Ingress, LoraRouting};
use salver_api::llm::{Match, RouteSpec, ValueMatch, published};

use crate::llm::Context;

/// The Gateway API's limits: on the matches of a rule and of a route, and on a header's value.
pub(super) const MAX_MATCHES: usize = 64;
const MAX_ROUTE_MATCHES: usize = 128;
const MAX_VALUE: usize = 4096;

pub(super) fn widen(spec: &mut RouteSpec, cx: &Context) {
    let mut adapters = Vec::from_iter(cx.service.model_names().skip(1));
    if adapters.is_empty() {
        return;
    }
    adapters.sort();
    let configured = &*cx.view.config::<Ingress>().lora_model_routing_strategy;
    let chosen = [cx.spec().lora_routing().unwrap_or_default(), configured]
        .into_iter()
        .find_map(|text| LoraRouting::parse(text).ok()?);
    let exact = (chosen != Some(LoraRouting::Regex)).then(|| by_name(spec.clone(), &adapters, cx));
    *spec = match exact {
        // Not every Gateway has regular expressions.
        Some(exact) if chosen.is_some() || fits(&exact) => exact,
        _ => by_pattern(spec.clone(), &adapters, cx),
    };
}

fn fits(spec: &RouteSpec) -> bool {
    let counts = || spec.rules().iter().map(|rule| rule.matches().len());
    counts().all(|count| count <= MAX_MATCHES) && counts().sum::<usize>() <= MAX_ROUTE_MATCHES
}

fn each_rule(spec: &mut RouteSpec) -> impl Iterator<Item = &mut Vec<Match>> {
    let rules = spec.rules.iter_mut().flatten();
    rules.filter_map(|rule| rule.matches.as_mut())
}

fn with_value(original: &Match, header: &str, change: impl Fn(&mut ValueMatch)) -> Match {
    let mut copy = original.clone();
    let headers = copy.headers.iter_mut().flatten();
    headers.filter(|it| it.name == header).for_each(change);
    copy
}

/// A copy of each match for each adapter.
fn by_name(mut spec: RouteSpec, adapters: &[&str], cx: &Context) -> RouteSpec {
    let header = &cx.view.config::<Ingress>().model_based_routing_header_name;
    for matches in each_rule(&mut spec) {
        for original in matches.clone().iter().filter(|it| it.has_header(header)) {
            matches.extend(adapters.iter().map(|adapter| {
                with_value(original, header, |it| {
                    it.value = published(cx.namespace(), adapter)
                })
            }));
        }
    }
    spec
}

/// A match on the model's own name becomes one on all the names.
fn by_pattern(mut spec: RouteSpec, adapters: &[&str], cx: &Context) -> RouteSpec {
    let header = &cx.view.config::<Ingress>().model_based_routing_header_name;
    let model = cx.service.model_name();
    let patterns = patterns(
        &published(cx.namespace(), ""),
        &[&[model], adapters].concat(),
    );
    let name = published(cx.namespace(), model);
    let widened = |original: Match| {
        let mut headers = original.headers.iter().flatten();
        if !headers.any(|it| it.name == *header && it.value == name) {
            return vec![original];
        }
        Vec::from_iter(patterns.iter().map(|pattern| {
            with_value(&original, header, |it| {
                (it.r#type, it.value) = (Some("RegularExpression".to_owned()), pattern.clone())
            })
        }))
    };
    for matches in each_rule(&mut spec) {
        *matches = matches.drain(..).flat_map(widened).collect();
    }
    spec
}

/// As few expressions as fit the limit, which together match `prefix` and then exactly one of
/// `names`.
fn patterns(prefix: &str, names: &[&str]) -> Vec<String> {
    let mut patterns = Vec::<String>::new();
    for name in names.iter().map(|name| literal(name)) {
        match patterns.last_mut() {
            Some(last) if last.len() + name.len() + "|)$".len() <= MAX_VALUE => {
                *last += &format!("|{name}")
            }
            _ => patterns.push(format!("^{}({name}", literal(prefix))),
        }
    }
    patterns.into_iter().map(|open| open + ")$").collect()
}

/// It escapes only what every dialect of regular expressions takes as syntax.
fn literal(text: &str) -> String {
    let escaped = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\');
    text.chars()
        .flat_map(|c| escaped(c).into_iter().chain([c]))
        .collect()
}
