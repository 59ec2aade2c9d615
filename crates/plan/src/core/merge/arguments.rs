//! A service's arguments over its runtime's.

use std::collections::HashMap;

/// Triton's flags that add to a list each time, so that a runtime's and a service's both count.
const REPEATABLE: [&str; 7] = [
    "--backend-config",
    "--cache-config",
    "--host-policy",
    "--load-model",
    "--metrics-config",
    "--model-repository",
    "--trace-config",
];

fn flag(argument: &str) -> Option<&str> {
    argument
        .split('=')
        .next()
        .filter(|name| name.starts_with("--") && name.len() > 2 && !name.contains(' '))
}

/// `base` without the flags that `own` sets, and then `own`. Some servers refuse a flag that is
/// given twice.
pub(crate) fn arguments(base: &[String], own: &[String]) -> Vec<String> {
    let has_value = |all: &[String], at: usize| {
        all[at].contains('=') || all.get(at + 1).is_some_and(|next| !next.starts_with("--"))
    };
    let set = HashMap::<_, _>::from_iter(
        (0..own.len()).filter_map(|at| Some((flag(&own[at])?, has_value(own, at)))),
    );
    let mut uses = HashMap::<_, usize>::new();
    base.iter()
        .filter_map(|argument| flag(argument))
        .for_each(|name| *uses.entry(name).or_default() += 1);
    let (mut merged, mut at) = (Vec::new(), 0);
    while at < base.len() {
        let is_single = |name: &&str| uses[name] == 1 && !REPEATABLE.contains(name);
        match flag(&base[at])
            .filter(is_single)
            .and_then(|name| set.get(name))
        {
            // A flag that takes no value does not consume the next argument.
            Some(takes_value) => {
                at += usize::from(*takes_value && has_value(base, at) && !base[at].contains('='))
            }
            None => merged.push(base[at].clone()),
        }
        at += 1;
    }
    merged.extend_from_slice(own);
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_of_the_service_replaces_the_runtimes_in_either_form() {
        for (base, own, merged) in [
            ("--port=3000 --a=1", "--port=4000", "--a=1 --port=4000"),
            ("--port 3000 --a 1", "--port=4000", "--a 1 --port=4000"),
            ("--port=3000 serve", "--port 4000", "serve --port 4000"),
            ("--verbose serve", "--verbose", "serve --verbose"),
            (
                "--portal=1 -c --",
                "--port=2 -c --",
                "--portal=1 -c -- --port=2 -c --",
            ),
            ("--tag=a --tag=b", "--tag=c", "--tag=a --tag=b --tag=c"),
            (
                "--load-model=a",
                "--load-model=b",
                "--load-model=a --load-model=b",
            ),
        ] {
            let words = |line: &str| Vec::from_iter(line.split(' ').map(str::to_owned));
            assert_eq!(arguments(&words(base), &words(own)), words(merged));
        }
    }
}
