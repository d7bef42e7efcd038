//! Has the kernel use shuttle's threads and atomics.

fn main() {
    println!("cargo::rustc-cfg=shuttle");
}
