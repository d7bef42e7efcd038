//! Puts the linker script where an image's `-Tcokern-x86.x` finds it.
use std::{env, fs, io, path::Path};

/// A link into `linker/`, which `cargo package` follows.
const SCRIPT: &str = "cokern-x86.x";

fn main() -> io::Result<()> {
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("TARGET") != "x86_64-unknown-none" {
        println!("cargo::error=an image is built with `--target x86_64-unknown-none`");
    } else if !variable("CARGO_ENCODED_RUSTFLAGS").contains("relocation-model=static") {
        println!(
            "cargo::error=an image is built with `-Crelocation-model=static`: put it in the \
             rustflags of .cargo/config.toml, or in RUSTFLAGS, which replaces those when it is set"
        );
    }
    let out = variable("OUT_DIR");
    fs::copy(SCRIPT, Path::new(&out).join(SCRIPT))?;
    println!("cargo::rustc-link-search={out}");
    println!("cargo::rerun-if-changed={SCRIPT}");
    Ok(())
}
