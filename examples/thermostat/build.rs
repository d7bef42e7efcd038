//! Gives cortex-m-rt the board's memory map.

use std::{env, fs, path::PathBuf};

const MEMORY: &str = "../../linker/mps2.x";

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    fs::copy(MEMORY, out.join("memory.x")).unwrap();
    println!("cargo::rerun-if-changed={MEMORY}");
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rustc-link-arg-bins=-Tlink.x");
}
