//! The C library and its hooks.

use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::area::{Area, Crate, HOST};
use rig::paths::target_dir;

const SONAME: &str = "libcokern.so.0";

pub const AREA: Area = Area {
    name: "capi",
    packages: &[
        "g++",
        "pkgconf",
        "strace",
        "redis-server",
        "postgresql",
        "libhiredis-dev",
        "libpq-dev",
        "libcurl4-openssl-dev",
    ],
    bench_packages: &["libboost-fiber-dev"],
    crates: &[
        Crate { dir: "capi", features: &["", "hooks"], ..Crate::DEFAULT },
        Crate {
            dir: "capi/hooks",
            targets: &[HOST, "aarch64-unknown-linux-gnu"],
            ..Crate::DEFAULT
        },
        Crate { dir: "capi/tests", ..Crate::DEFAULT },
        Crate { dir: "bench/c", ..Crate::DEFAULT },
    ],
    test: Some(test),
    bench: Some(bench),
    ..Area::EMPTY
};

fn test(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo test --package cokern-hooks --package cokern-c-tests").run()?)
}

fn bench(sh: &Shell, args: &[String]) -> Result<()> {
    let options = ["--quiet", "--release", "--manifest-path", "bench/c/Cargo.toml"];
    // `run` alone would not put the meter's shared library beside the program.
    cmd!(sh, "cargo build {options...}").run()?;
    Ok(cmd!(sh, "cargo run {options...} -- {args...}").run()?)
}

/// `cargo xtask capi`.
pub fn command(sh: &Shell, args: &[String]) -> Result<()> {
    let mut args = pico_args::Arguments::from_vec(args.iter().map(Into::into).collect());
    let prefix: PathBuf = args.value_from_str("--prefix").context("usage: capi --prefix DIR")?;
    let rest = args.finish();
    ensure!(rest.is_empty(), "unexpected argument {:?}; usage: capi --prefix DIR", rest[0]);
    install(sh, &path::absolute(prefix).context("the prefix is not a path")?)
}

fn install(sh: &Shell, prefix: &Path) -> Result<()> {
    let description = pkg_config_file(sh, prefix)?;
    let (lib, built) = (prefix.join("lib"), target_dir().join("capi"));
    // `install` unlinks first, so a program that has the old library mapped runs on.
    let put = |from: &Path, to: &Path| cmd!(sh, "install -D -m 644 {from} {to}").quiet().run();
    put(Path::new("capi/include/cokern.h"), &prefix.join("include/cokern.h"))?;

    let build = || cmd!(sh, "cargo rustc --quiet --package cokern-c --profile capi").quiet();
    build().args(["--crate-type", "staticlib"]).run()?;
    put(&built.join("libcokern_c.a"), &lib.join("libcokern.a"))?;

    // Signal handlers and threads lead into the library, so it must never be unloaded.
    let linking = format!("-Clink-arg=-Wl,-soname,{SONAME},-z,nodelete");
    build().args(["--crate-type", "cdylib", "--features", "hooks", "--", &linking]).run()?;
    put(&built.join("libcokern_c.so"), &lib.join(SONAME))?;
    let link = lib.join("libcokern.so");
    _ = std::fs::remove_file(&link);
    symlink(SONAME, &link).with_context(|| format!("cannot make {}", link.display()))?;

    sh.write_file(lib.join("pkgconfig/cokern.pc"), description)?;
    eprintln!("Installed. pkg-config finds it with PKG_CONFIG_PATH={}/pkgconfig", lib.display());
    Ok(())
}

fn pkg_config_file(sh: &Shell, prefix: &Path) -> Result<String> {
    let is_special = |letter: char| letter.is_control() || ",:$#\\\"'".contains(letter);
    let prefix = prefix.to_str().filter(|text| !text.contains(is_special));
    let prefix =
        prefix.context("pkg-config cannot pass on a prefix with any of , : $ # \\ \" '")?;
    let package = cmd!(sh, "cargo pkgid --package cokern-c").quiet().read()?;
    let version = package.rsplit(['@', '#']).next().unwrap_or_default();
    let template = sh.read_file("capi/cokern.pc.in")?;
    Ok(template.replace("@VERSION@", version).replace("@PREFIX@", &prefix.replace(' ', "\\ ")))
}
