//! What `to_yaml` writes is read back unchanged.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use salver_api::manifest::to_yaml;
use serde_json::{Value, json};

use crate::support::{have, kubectl_reads, we_read};

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        "(?i-u)y|n|yes|no|on|off|true|null|~|<<|=|\\.inf|\\.nan|---|\\.\\.\\.|2001-12-14|1:30",
        "[-+]?(0[xob])?[0-9_.eE]{1,5}",
        "[-a \n\t#:?,\\[\\]{}&*!|>'\"%@`\\\\]{0,8}",
        "[a \n]{0,12}",
        "[a\n\r\0\u{7f}\u{85}\u{a0}\u{2028}\u{feff}\u{fffe}é😀]{0,4}",
        "[a ]{1020,1030}",
    ]
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<i16>().prop_map(|whole| Value::from(f64::from(whole) + 0.25)),
        12 => text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

#[test]
fn values_survive_a_round_trip() {
    let (mut runner, strategy) = (TestRunner::deterministic(), value());
    let mut draw = || strategy.new_tree(&mut runner).unwrap().current();
    // Deep values are laid out differently.
    let mut nested = |depth| (0..depth).fold(draw(), |inner, _| json!({"z": inner}));
    let objects = Vec::from_iter(
        (0..1500)
            .map(|n| json!({"apiVersion": "test/v1", "kind": "Thing", "z": nested(n % 2 * 12)})),
    );
    let yaml = to_yaml(&objects);
    let same = |reader: &str, read: Vec<Value>| {
        assert_eq!(read.len(), objects.len());
        for (read, written) in read.iter().zip(&objects) {
            assert_eq!(read, written, "{reader} misread:\n{}", to_yaml([written]));
        }
    };
    same("Salver", we_read(yaml.as_bytes()).unwrap());
    if have("kubectl") {
        let culprit = || {
            objects
                .iter()
                .map(|one| to_yaml([one]))
                .find(|one| kubectl_reads(one.as_bytes()).is_err())
        };
        same(
            "kubectl",
            kubectl_reads(yaml.as_bytes()).unwrap_or_else(|error| panic!("{error}{:?}", culprit())),
        );
    }
}

#[test]
fn the_layout_is_kubectls() {
    let value = json!({"a": [{"b": "--c=d", "e": []}, ["500m"]], "f": "g\nh\n", "i": {"j": "8080", "k": "l://m:1 n"}});
    let expected =
        "a:\n- b: --c=d\n  e: []\n- - 500m\nf: |\n  g\n  h\ni:\n  j: \"8080\"\n  k: l://m:1 n\n";
    assert_eq!(to_yaml([&value]), expected);
}
