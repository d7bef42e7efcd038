//! The same scenarios on threads with plain libc, and as coroutines with hooks.

use cokern_c_tests::{Linking, Program, prefix, root};
use std::fs;
use std::sync::LazyLock;

fn build(linking: Linking) -> Program {
    let names = ["main", "reading", "writing", "messages", "connections", "polling", "locks"];
    let sources = names.map(|name| format!("capi/tests/c/differential/{name}.c"));
    Program::build(&sources.each_ref().map(String::as_str), linking, &["-O0"])
}

static ON_THREADS: LazyLock<Program> = LazyLock::new(|| build(Linking::Threads));
static HOOKED: LazyLock<Program> = LazyLock::new(|| build(Linking::Shared));

fn compare(scenario: &str) {
    let (plain, hooked) = (ON_THREADS.run(&[scenario]), HOOKED.run(&[scenario]));
    let differences: Vec<_> = std::iter::zip(plain.lines(), hooked.lines())
        .filter(|(plain, hooked)| plain != hooked)
        .map(|(plain, hooked)| format!("libc:   {plain}\nhooked: {hooked}\n"))
        .collect();
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.concat());
    assert_eq!(plain.lines().count(), hooked.lines().count());
    assert!(plain.lines().count() > 10);
    println!("{scenario}: {} results are the same", plain.lines().count());
}

cases! {compare:
    reading,
    writing,
    messages,
    files,
    connections,
    polling,
    descriptors,
    sleeps_and_names,
    locks,
    signals,
}

#[test]
fn every_hook_is_compared_and_documented() {
    let exported = Program::symbols(&prefix().join("lib/libcokern.so"), "--defined-only");
    let called = Program::symbols(&HOOKED.path(), "--undefined-only");
    let manual = fs::read_to_string(root().join("docs/c.md")).unwrap();
    let hooks: Vec<_> = exported.iter().filter(|name| !name.starts_with("co_")).collect();
    assert!(hooks.len() > 50);
    for name in hooks {
        assert!(called.contains(name), "no scenario calls {name}");
        assert!(manual.contains(&format!("`{name}`")), "docs/c.md does not list {name}");
    }
}
