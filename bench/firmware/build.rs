//! Gives the linker the memory map of the target's board.

use std::{env, fs, path::PathBuf};

fn main() {
    let is_arm = env::var("CARGO_CFG_TARGET_ARCH").unwrap() == "arm";
    let script = if is_arm { "../../linker/mps2.x" } else { "../../linker/virt.x" };
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    fs::copy(script, out.join("memory.x")).unwrap();
    println!("cargo::rerun-if-changed={script}");
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rustc-link-arg=-Tlink.x");
}
