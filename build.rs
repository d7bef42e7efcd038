//! Sets what stable Rust offers no `cfg` for: the Cortex-M profile, and `tiny` at opt-level "z".

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!(r#"cargo::rustc-check-cfg=cfg(cortex_m, values("baseline", "v7", "v8"))"#);
    println!("cargo::rustc-check-cfg=cfg(tiny)");
    if std::env::var("OPT_LEVEL").is_ok_and(|level| level == "z") {
        println!("cargo::rustc-cfg=tiny");
    }
    let target = std::env::var("TARGET").expect("Cargo names the target");
    let profile = match target.split('-').next() {
        Some("thumbv6m" | "thumbv8m.base") => "baseline",
        Some("thumbv7m" | "thumbv7em") => "v7",
        Some("thumbv8m.main") => "v8",
        _ => return,
    };
    println!(r#"cargo::rustc-cfg=cortex_m="{profile}""#);
}
