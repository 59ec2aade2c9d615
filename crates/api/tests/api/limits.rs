//! A file that would exhaust memory or the stack is refused, and the message names the limit.

use salver_api::manifest::{MAX_BYTES, MAX_DEPTH};

use crate::support::{HEAD, we_read};

#[track_caller]
fn refused(text: &str, cause: &str) {
    let error = we_read(text.as_bytes())
        .map(|objects| objects.len())
        .unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn size() {
    let json = r#"{"apiVersion": "test/v1", "kind": "Thing"}"#;
    let full = format!("{json}{}", " ".repeat(MAX_BYTES - json.len()));
    assert_eq!(we_read(full.as_bytes()).unwrap().len(), 1);
    refused(&(full + " "), "larger than the limit of 16 MiB");
}

#[test]
fn nesting() {
    let brackets = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let styles: [&dyn Fn(usize) -> String; 4] = [
        &|depth| format!("{HEAD}a: {}", brackets(depth - 1)),
        &|depth| format!("{HEAD}a:\n{}1", "- ".repeat(depth - 1)),
        &|depth| {
            format!(
                r#"{{"apiVersion": "test/v1", "kind": "Thing", "a": {}}}"#,
                brackets(depth - 1)
            )
        },
        &|depth| {
            format!(
                "{HEAD}a: &x {}\nb: {}*x{}",
                brackets(depth - 65),
                "[".repeat(64),
                "]".repeat(64)
            )
        },
    ];
    for style in styles {
        assert_eq!(we_read(style(MAX_DEPTH).as_bytes()).unwrap().len(), 1);
        for depth in [MAX_DEPTH + 1, 1_000_000] {
            refused(&style(depth), "deeper than the limit of 128 levels");
        }
    }
}

#[test]
fn alias_bombs() {
    let levels = |level: fn(usize) -> String| (1..40).map(level).collect::<String>();
    let lists = levels(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let merges = levels(|n| format!("a{n}: &a{n} {{<<: [*a{0}, *a{0}, *a{0}]}}\n", n - 1));
    let text = format!(
        "a0: &a0 {}\nb: [{}]",
        "x".repeat(1 << 20),
        "*a0,".repeat(10_000)
    );
    // Each document is within the limit; the file is not.
    let documents = format!(
        "a: &a [{}]\nb: [{}]\n---\n{HEAD}",
        "1,".repeat(500),
        "*a,".repeat(500)
    )
    .repeat(1000);
    for bomb in [
        format!("a0: &a0 [x]\n{lists}"),
        format!("a0: &a0 {{x: 1}}\n{merges}"),
        text,
        documents,
    ] {
        refused(
            &format!("{HEAD}{bomb}"),
            "its aliases expand past the limit",
        );
    }
}
