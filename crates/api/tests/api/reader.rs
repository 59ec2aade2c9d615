//! The reader finds the same values as kubectl, and refuses what it refuses.

use crate::support::{HEAD, have, kubectl_reads, repo, utf16, we_read};

const JSON: &str =
    r#"{"apiVersion": "test/v1", "kind": "Thing", "a": [1.0, 1e3, 2.5, "\u00e9"], "b": 1, "b": 2}"#;

#[track_caller]
fn agrees(bytes: impl AsRef<[u8]>, count: usize) {
    let ours = we_read(bytes.as_ref()).unwrap();
    assert_eq!(ours.len(), count);
    if have("kubectl") {
        assert_eq!(ours, kubectl_reads(bytes.as_ref()).unwrap());
    }
}

/// Compares an object for each of `bodies`, and lists all that differ.
#[track_caller]
fn agrees_on_each<'a>(bodies: impl IntoIterator<Item = &'a str>, wrap: fn(&str) -> String) {
    if !have("kubectl") {
        return;
    }
    let differing = bodies.into_iter().filter_map(|body| {
        let text = format!("{HEAD}{}\n", wrap(body));
        let (ours, theirs) = (we_read(text.as_bytes()), kubectl_reads(text.as_bytes()));
        (ours.as_ref().ok() != theirs.as_ref().ok())
            .then(|| format!("{body:?}: {ours:?}, but kubectl {theirs:?}"))
    });
    assert_eq!(differing.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn many_documents_and_empty_ones() {
    agrees(
        format!(
            "---\n# none\n---\n{HEAD}a: 1\n--- # next\n\n---\nnull\n---\n{HEAD}a: 2\n...\n---\n"
        ),
        2,
    );
    assert_eq!(we_read(b"# nothing\n"), Ok(vec![]));
}

#[test]
fn lists() {
    agrees(
        format!("apiVersion: v1\nkind: List\nitems:\n- {JSON}\n- {JSON}\n---\n{HEAD}"),
        3,
    );
    agrees(
        "apiVersion: test/v1\nkind: ThingList\nitems: [{a: 1}, {a: 2}]\n",
        2,
    );
    agrees(
        format!("apiVersion: v1\nkind: List\nitems: []\n---\n{HEAD}"),
        1,
    );
}

#[test]
fn json() {
    agrees(JSON, 1);
    agrees(format!("\n{JSON}{JSON}\n\t{JSON}\n"), 3);
    agrees(format!("{JSON}\n---\n{HEAD}"), 2);
    agrees("{apiVersion: test/v1, kind: Thing}", 1);
}

#[test]
fn encodings() {
    let text = format!("{HEAD}a: |\n  é\n  😀\n---\n{HEAD}");
    agrees(text.replace('\n', "\r\n"), 2);
    agrees(format!("\u{feff}{text}"), 2);
    agrees(format!("\u{feff}{JSON}"), 1);
    agrees(utf16(&text, u16::to_le_bytes), 2);
    agrees(utf16(&text, u16::to_be_bytes), 2);
    assert_eq!(
        we_read(b"a: \xff").unwrap_err(),
        "in.yaml: the file is neither UTF-8 nor UTF-16 text"
    );
}

#[test]
fn scalars() {
    let scalars = "0644 0o644 -017 089 0x1F 0X1f 0b101 1_000 1_0.5 _1 +1 -0 00 1.0 1. .5 -.5 1.50 \
                   1e3 1E+3 1e-3 1.5e3 12e03 1e999 0.1.2 1:30 9223372036854775807 .inf .nan inf \
                   nan Infinity yes Yes YES yEs no on On off OFF oN y Y n N true True tRUE null \
                   Null nULL ~ = << 2001-12-14 2001-12-14T21:59:43.10-05:00 '1' \"yes\" 500m";
    let tagged = [
        "!!str 1",
        "!!int '1'",
        "!!float 1",
        "!!binary aGk=",
        "!custom x",
        "!custom 1",
        "! 1",
        "",
    ];
    agrees_on_each(scalars.split(' ').chain(tagged), |scalar| {
        format!("a: {scalar}")
    });
}

#[test]
fn keys_that_are_not_strings() {
    let keys = "1 0x10 0644 1.5 1.0 true yes n off 'y' null 2001-12-14 [a] {a:b} '<<'";
    agrees_on_each(keys.split(' '), |key| format!("a:\n  {key}: x"));
}

#[test]
fn duplicates_anchors_and_merge_keys() {
    let bodies = [
        "a: {b: 1}\na: {c: 2}",
        "a: &x [1, {b: 2}]\nb: *x\nc: &x 3\nd: *x",
        "a: &x {b: 1, c: 1}\nd: {<<: *x, c: 2}",
        "a: &x {b: 1, c: 1}\nd: {c: 2, <<: *x}",
        "a: &x {b: 1}\nc: &z {b: 2, d: 2}\ne: {<<: [*x, *z]}",
        "a: &x {b: 1}\nc: &z {b: 2, d: 2}\ne: {<<: *x, <<: *z}",
        "a: {<<: &x {<<: {b: 1}, c: 2}}\nd: *x",
        "a: &x k\n*x : 1",
        "a: {<<: 1}",
        "a: *nowhere",
        "a: &x [*x]",
    ];
    agrees_on_each(bodies, str::to_owned);
}

#[test]
fn layout() {
    let bodies = [
        "a: >\n  b\n  c\n\n  d\ne: |+\n  f\n\ng: |-\n  h",
        "a:\n  b: [\n  1,\n  2\n  ]",
        "a:\n  b: {\n    c: 1\n}",
        "a:\n  b: \"c\n  d\"",
        "a: {b: c:d, e: http://f:80/g}",
        "a:\tb",
        "a:\n\tb: 1",
        "a: b: c",
        "a: [1",
    ];
    agrees_on_each(bodies, str::to_owned);
}

#[test]
fn the_catalogue() {
    agrees(std::fs::read(repo("catalog/runtimes.yaml")).unwrap(), 15);
}
