fn main() {
    println!("cargo::rustc-link-arg=-Tcokern-x86.x");
}
