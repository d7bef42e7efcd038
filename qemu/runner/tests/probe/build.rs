fn main() {
    let origin = match std::env::var("CARGO_CFG_TARGET_ARCH").unwrap().as_str() {
        "x86_64" => {
            println!("cargo::rustc-link-arg=--no-pie");
            0x10_0000_u32
        }
        "arm" => 0,
        _ => 0x8000_0000,
    };
    let dir = env!("CARGO_MANIFEST_DIR");
    println!("cargo::rustc-link-arg=--defsym=origin={origin}");
    println!("cargo::rustc-link-arg=-T{dir}/probe.ld");
    println!("cargo::rerun-if-changed=probe.ld");
    // The x86 probe is plain assembly, and stands for an image without defmt.
    if origin != 0x10_0000 {
        println!("cargo::rustc-link-arg=-Tdefmt.x");
    }
}
