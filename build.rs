//! Refuses a target that cokern has no code for, and sets what stable Rust offers no `cfg` for:
//! the Cortex-M profile, `apx`, `compact` at opt-levels "s" and "z", and `tiny` at "z".

use std::process::Command;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

/// Whether the compiler keeps values in APX's r16 to r31 across assembly that clobbers all else.
/// Stable Rust can neither name those registers nor test for the feature, so this compiles a probe.
fn uses_apx() -> bool {
    const PROBE: &str = r#"#![no_std] #[unsafe(no_mangle)] pub unsafe fn probe(value: u64) -> u64 {
        core::arch::asm!("", out("r12") _, out("r13") _, out("r14") _, out("r15") _, clobber_abi("C"));
        value
    }"#;
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    if !flags.contains("target-cpu") && !flags.contains("target-feature") {
        return false;
    }
    let source = std::path::Path::new(&variable("OUT_DIR")).join("probe.rs");
    std::fs::write(&source, PROBE).expect("the build folder is writable");
    let output = Command::new(variable("RUSTC"))
        .args(flags.split('\x1f'))
        .args(["--crate-type=lib", "--cap-lints=allow", "--emit=asm=-", "-Copt-level=2"])
        .args(["--target", &variable("TARGET")])
        .arg(source)
        .output();
    // In doubt, take the way that is right on any processor.
    !output.is_ok_and(|out| {
        out.status.success() && !String::from_utf8_lossy(&out.stdout).contains("r16")
    })
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!(r#"cargo::rustc-check-cfg=cfg(cortex_m, values("baseline", "v7", "v8"))"#);
    println!("cargo::rustc-check-cfg=cfg(tiny, compact, apx, shuttle)");
    if ["s", "z"].contains(&&*variable("OPT_LEVEL")) {
        println!("cargo::rustc-cfg=compact");
    }
    if variable("OPT_LEVEL") == "z" {
        println!("cargo::rustc-cfg=tiny");
    }

    let target = variable("TARGET");
    let cortex_m = match target.split('-').next() {
        Some("thumbv6m" | "thumbv8m.base") => Some("baseline"),
        Some("thumbv7m" | "thumbv7em") => Some("v7"),
        Some("thumbv8m.main") => Some("v8"),
        _ => None,
    };
    if let Some(profile) = cortex_m {
        println!(r#"cargo::rustc-cfg=cortex_m="{profile}""#);
    }

    let (cpu, os) = (variable("CARGO_CFG_TARGET_ARCH"), variable("CARGO_CFG_TARGET_OS"));
    if cpu == "x86_64" && uses_apx() {
        println!("cargo::rustc-cfg=apx");
    }
    let (hosted, bare) = match (cpu.as_str(), os.as_str()) {
        ("x86_64" | "aarch64", "linux") => (true, false),
        ("x86_64" | "riscv32" | "riscv64", _) => (false, true),
        _ => (false, cortex_m.is_some()),
    };
    if !hosted && !bare {
        println!(
            "cargo::error=cokern does not support {target}: it runs on Linux (x86_64, AArch64) \
             and on bare metal (x86_64, Cortex-M, RISC-V)"
        );
    } else if bare && !variable("CARGO_FEATURE_STD").is_empty() {
        println!(
            "cargo::error=cokern's `std` feature needs Linux, not {target}: for tests, turn it on \
             under [dev-dependencies] and run them on the host"
        );
    }
}
