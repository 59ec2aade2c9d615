//! What each kind of path finds is compared with KServe's router in tests/parity/router.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::json;

const DOCUMENT: &str =
    r#" { "a" : [1, {"a": "é\"]", "é": [[], null]}, "[1, 2]", -2e3], "é\u0061": {"a": true} } "#;

fn try_holds(condition: &str, document: &str) -> Result<bool, TooMuch> {
    holds(&Path::parse(condition).unwrap(), document)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_condition_is_refused_or_finds_json(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..9)) {
        if let Ok(path) = Path::parse(&pieces.concat()) {
            let found = Search { allowance: MIN_ALLOWANCE }.find(&path.0, DOCUMENT.trim()).unwrap();
            prop_assert!(found.is_empty() || json::is_valid(found.as_bytes()), "{found}");
        }
    }
}

const PIECES: &[&str] = &[
    "a.",
    "a|",
    "a",
    "é",
    "1",
    ".",
    "..",
    "|",
    "#",
    "#.",
    "#(",
    ")",
    ")#",
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    "\"",
    "\\",
    "*",
    "?",
    "!",
    "==",
    "%",
    "<",
    "~true",
    "@this.",
    "@dig:",
    "@keys|",
    "@values|",
    "@flatten|",
    "@join|",
    "@group|",
    "@reverse|",
    "@tostr|",
    "@fromstr|",
];

#[test]
fn no_document_and_no_condition_makes_a_search_endless() {
    let deep = "[".repeat(200_000) + &"]".repeat(200_000);
    assert!(try_holds("0.0.0.#", &deep).unwrap());
    assert!(try_holds("@dig:a", &deep).is_err());
    assert!(try_holds(r#"@flatten:{"deep":true}"#, &deep).is_err());
    assert!(try_holds(&["[@this,@this]"; 60].join("|"), "{}").is_err());
    let long = format!(r#"["{}"]"#, "a".repeat(20_000));
    assert!(!try_holds(r#"#(%"*a*a*a*a*a*a*b")"#, &long).unwrap());
    assert!(try_holds(&("[".repeat(255) + "@this" + &"]".repeat(255)), "{}").unwrap());
    assert_eq!(
        Path::parse(&("[".repeat(256) + &"]".repeat(256))).unwrap_err(),
        "it has more than 256 parts"
    );
}
