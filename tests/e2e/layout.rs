//! The shape of the source: no crate has a cycle between its top-level modules.
//!
//! A crate's root is not counted as a module, since it has to name them all. A name that the root
//! re-exports counts as the module that it comes from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::iter::Peekable;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::repo;

/// For each top-level module, those that it uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_crate_has_a_cycle_between_its_top_level_modules() {
    let mut cycles = Vec::new();
    for folder in entries(&repo("crates")) {
        let graph = graph(&folder.join("src"));
        let edges = edges_in_cycles(&graph);
        if !edges.is_empty() {
            cycles.push(format!("{}: {}", folder.display(), edges.join(", ")));
        }
    }
    assert!(cycles.is_empty(), "cycles:\n{}", cycles.join("\n"));
}

#[test]
fn a_cycle_is_found_through_groups_super_and_re_exports() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("b")).unwrap();
    for (file, text) in [
        (
            "lib.rs",
            "mod a; mod b; mod c; mod d; pub use a::{One, Two as Other};",
        ),
        ("a.rs", "use crate::{b::{self, X}, d};"),
        ("b/mod.rs", "mod inner; // crate::a"),
        (
            "b/inner.rs",
            "use super::d; fn f() { super::super::c::g() }",
        ),
        ("c.rs", "use crate::Other;"),
        ("d.rs", "#[cfg(test)]\nmod tests { use crate::a; }"),
    ] {
        fs::write(source.path().join(file), text).unwrap();
    }
    let edges = edges_in_cycles(&graph(source.path()));
    assert_eq!(edges, ["a -> b", "b -> c", "c -> a"]);
}

fn edges_in_cycles(graph: &Graph) -> Vec<String> {
    let mut edges = Vec::new();
    for (from, used) in graph {
        let back = used.iter().filter(|to| reaches(graph, to, from));
        edges.extend(back.map(|to| format!("{from} -> {to}")));
    }
    edges
}

fn reaches(graph: &Graph, start: &str, goal: &str) -> bool {
    let mut seen = BTreeSet::new();
    let mut next = vec![start];
    while let Some(module) = next.pop() {
        if seen.insert(module) {
            next.extend(graph[module].iter().map(String::as_str));
        }
    }
    seen.contains(goal)
}

fn graph(source: &Path) -> Graph {
    let is_root = |path: &PathBuf| path.ends_with("lib.rs") || path.ends_with("main.rs");
    let (roots, modules): (Vec<_>, Vec<_>) = entries(source).into_iter().partition(is_root);
    let stem = |path: &Path| path.file_stem().unwrap().to_str().unwrap().to_owned();
    let mut origins = BTreeMap::from_iter(modules.iter().map(|path| (stem(path), stem(path))));
    for path in roots.iter().flat_map(|root| paths(root)) {
        let path = path.strip_prefix(&["crate".to_owned()]).unwrap_or(&path);
        if let [module, .., name] = path
            && modules.iter().any(|path| stem(path) == *module)
        {
            origins.entry(name.clone()).or_insert(module.clone());
        }
    }
    let mut graph = Graph::new();
    for module in &modules {
        let used = graph.entry(stem(module)).or_default();
        for (file, depth) in files(module, 1) {
            for path in paths(&file) {
                let supers = path.iter().take_while(|part| *part == "super").count();
                let in_root = match path[0].as_str() {
                    "crate" => path.get(1),
                    _ => path.get(supers).filter(|_| supers == depth),
                };
                used.extend(in_root.and_then(|name| origins.get(name)).cloned());
            }
        }
        used.remove(&stem(module));
    }
    graph
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The Rust files of a module but for its tests, each with its depth below the crate's root.
fn files(path: &Path, depth: usize) -> Vec<(PathBuf, usize)> {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        Vec::new()
    } else if path.is_dir() {
        let inner = |entry: PathBuf| files(&entry, depth + usize::from(!entry.ends_with("mod.rs")));
        entries(path).into_iter().flat_map(inner).collect()
    } else if path.extension().is_some_and(|ending| ending == "rs") {
        vec![(path.to_owned(), depth)]
    } else {
        Vec::new()
    }
}

/// Every path in a file, outside its comments and its module of tests.
fn paths(file: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(file).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    thread_local!(static TOKEN: Regex = Regex::new(r"//.*|\w+|::|\S").unwrap());
    let tokens = TOKEN.with(|token| Vec::from_iter(token.find_iter(code).map(|it| it.as_str())));
    let mut tokens = tokens
        .into_iter()
        .filter(|it| !it.starts_with("//"))
        .peekable();
    let mut found = Vec::new();
    while tokens.peek().is_some() {
        read_tree(&mut tokens, Vec::new(), &mut found);
    }
    found
}

/// Reads `a::b`, `a::b as c` or `a::{…}`, or else skips one token. An alias ends its path.
fn read_tree<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
    mut path: Vec<String>,
    found: &mut Vec<Vec<String>>,
) {
    path.extend(tokens.next().map(str::to_owned));
    if tokens.next_if_eq(&"::").is_none() {
        if path.len() > 1 {
            let alias = tokens.next_if_eq(&"as").and_then(|_| tokens.peek());
            path.extend(alias.map(ToString::to_string));
            found.push(path);
        }
    } else if tokens.next_if_eq(&"{").is_some() {
        while tokens.next_if_eq(&"}").is_none() && tokens.peek().is_some() {
            read_tree(tokens, path.clone(), found);
            tokens.next_if_eq(&",");
        }
    } else {
        read_tree(tokens, path, found);
    }
}
