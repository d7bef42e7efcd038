//! What a sanitizer might take for a bug. `cargo xtask test debug` runs this under one.

use cokern::{Coroutine, Duration, Error, StackPool, Suspender, scope, sim, sleep, spawn};
use std::hint::black_box;
use std::sync::LazyLock;

// Enough to get both kinds of guard.
cokern::stack_pool!(STACKS, count = 1100, size = 128 * 1024);

static GIVEN: LazyLock<&StackPool> = LazyLock::new(|| {
    let memory = Box::new_uninit_slice(StackPool::memory_needed(3, 128 * 1024));
    StackPool::from_memory("given", Box::leak(memory), 128 * 1024).unwrap()
});

/// Fills frames of several sizes, and calls `action` below them.
fn descend(depth: usize, action: &dyn Fn()) {
    let mut frame = [0u8; 200];
    black_box(&mut frame[depth..]).fill(1);
    if depth == 0 {
        action()
    } else {
        descend(depth - 1, action)
    }
    assert_eq!(black_box(frame)[depth], 1);
}

fn end_in_every_way(pool: &'static StackPool) {
    let nap = || sleep(Duration::from_micros(10)).unwrap();
    for depth in 0..20 {
        let panics = spawn(pool, move || descend(depth, &|| panic!("planned"))).unwrap();
        assert_eq!(panics.join(), Err(Error::Panicked));
        spawn(pool, move || descend(depth, &nap)).unwrap().detach();
        let child = || {
            descend(depth, &nap);
            Ok::<_, Error>(())
        };
        scope(|tasks| tasks.spawn(pool, child)).unwrap();
        let body = move |out: &Suspender<(), ()>, ()| descend(depth, &|| _ = out.suspend(()));
        Coroutine::scoped(pool, body, |it| it.resume(())).unwrap();
        while pool.available() < pool.count() {
            nap();
        }
    }
    assert!(pool.stack_used() > 20 * 8);
}

#[test]
fn stacks_in_statics_and_on_the_heap_are_reused_however_their_tasks_end() {
    cokern::run(|| [&STACKS, *GIVEN].map(end_in_every_way));
    sim::run(|| end_in_every_way(&STACKS));
    let all: Vec<_> = std::iter::from_fn(|| STACKS.try_reserve().ok()).collect();
    assert_eq!(all.len(), STACKS.count());
}
