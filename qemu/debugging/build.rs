//! Names the linker scripts that the runtime has put on the search path.

fn main() {
    let is_x86 = std::env::var("TARGET").is_ok_and(|target| target.starts_with("x86_64"));
    let scripts: &[&str] = if is_x86 { &["cokern-x86.x"] } else { &["link.x", "defmt.x"] };
    for script in scripts {
        println!("cargo::rustc-link-arg=-T{script}");
    }
}
