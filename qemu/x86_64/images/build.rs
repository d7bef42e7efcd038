//! Links each image with the runtime's script.
fn main() {
    println!("cargo::rustc-link-arg=-Tcokern-x86.x");
}
