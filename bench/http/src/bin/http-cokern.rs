cokern::stack_pool!(STACKS, count = 10_240, size = 32 * 1024);

fn main() -> std::io::Result<()> {
    let listener = cokern::net::TcpListener::from(http_bench::listen()?);
    cokern::run(|| {
        loop {
            let task = STACKS.reserve()?;
            let (stream, _) = listener.accept()?;
            task.spawn(|| http_bench::converse(stream))?.detach();
        }
    })
}
