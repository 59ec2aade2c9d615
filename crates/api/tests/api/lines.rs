//! A field is traced to the line on which it was written.

use salver_api::field::Path;
use salver_api::manifest::read;

use crate::support::{HEAD, utf16, we_read};

/// The line of `field` in each object.
fn lines(bytes: impl AsRef<[u8]>, field: &Path) -> Vec<u64> {
    read("in.yaml", bytes.as_ref())
        .unwrap()
        .iter()
        .map(|document| document.origin.line(field).unwrap())
        .collect()
}

#[test]
fn in_every_encoding_and_after_empty_documents() {
    let text = format!(
        "---\n---\n{HEAD}a:\n  - é\n  - b: 1\n---\nnull\n---\n# none\n---\n{HEAD}a: [0,\n  {{b: \
         1}}]\n"
    );
    let field = Path::of("a").index(1).key("b");
    for bytes in [
        text.clone().into_bytes(),
        text.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{text}").into_bytes(),
        utf16(&text, u16::to_le_bytes),
    ] {
        assert_eq!(lines(bytes, &field), [7, 16]);
    }
}

#[test]
fn an_absent_field_gets_the_nearest_line_above() {
    let text = format!("# comment\n{HEAD}a:\n  b: 1\n");
    assert_eq!(lines(&text, &Path::of("a.c.d")), [4]);
    assert_eq!(lines(&text, &Path::of("z")), [2]);
}

#[test]
fn in_lists() {
    let text = "apiVersion: test/v1\nkind: ThingList\nitems:\n- a: 1\n- b: 1\n  a: 1\n";
    assert_eq!(lines(text, &Path::of("a")), [4, 6]);
}

#[test]
fn in_json_streams() {
    let object = "{\n\t\"apiVersion\": \"test/v1\", \"kind\": \"Thing\",\n\t\"a\": {\n\t\t\"b\": \
                  \"\\ud83d\\ude00\"}}";
    assert_eq!(
        lines(format!("{object}\n\n{object}{object}"), &Path::of("a.b")),
        [4, 9, 12]
    );
}

#[test]
fn through_anchors_duplicates_and_odd_keys() {
    let text = format!(
        "{HEAD}a: &x\n  b: 0644\n  c: 1e3\nd:\n  <<: *x\n  c: yes\ne: *x\nf: 1\nf: 2\n0x10: \
         2001-12-14\non: 1\n"
    );
    for (field, line) in [
        ("d.b", 4),
        ("d.c", 8),
        ("e", 9),
        ("e.c", 5),
        ("f", 11),
        ("16", 12),
        ("true", 13),
    ] {
        assert_eq!(lines(&text, &Path::of(field)), [line], "{field}");
    }
}

#[test]
fn errors_name_their_line_and_quote_no_value() {
    let error = we_read(format!("{HEAD}---\n{HEAD}password: hunter2: x\n").as_bytes()).unwrap_err();
    assert!(
        error.starts_with("in.yaml:6: invalid YAML: ") && !error.contains("hunter2"),
        "{error}"
    );
    let error = we_read(format!("{HEAD}---\n\nkind: Thing\n").as_bytes()).unwrap_err();
    assert!(
        error.starts_with("in.yaml:5: this is no Kubernetes object"),
        "{error}"
    );
}
