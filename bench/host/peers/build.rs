//! Compiles the Boost.Fiber workloads, which only the `host-boost` program links.

fn main() {
    let source = "src/boost.cpp";
    println!("cargo::rerun-if-changed={source}");
    let objects = cc::Build::new()
        .cpp(true)
        .std("c++17")
        .define("NDEBUG", None)
        .file(source)
        .compile_intermediates();
    println!("cargo::rustc-link-arg-bin=host-boost={}", objects[0].display());
    // Static archives spare Boost the indirect calls and slower thread-locals of a shared library.
    for library in [":libboost_fiber.a", ":libboost_context.a", "stdc++", "gcc_s", "c"] {
        println!("cargo::rustc-link-arg-bin=host-boost=-l{library}");
    }
}
