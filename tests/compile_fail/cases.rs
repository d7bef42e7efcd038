//! Programs that would be unsound. See `main.rs`.
#![allow(unused)]

use cokern::sync::*;
use cokern::*;
use std::cell::Cell;
use std::rc::Rc;

stack_pool!(STACKS, count = 1, size = 4096);

fn send<T: Send>() {}
fn sync<T: Sync>() {}

fn nothing_of_a_scheduler_leaves_its_thread() {
    send::<JoinHandle<u8>>(); //~ E0277
    sync::<JoinHandle<u8>>(); //~ E0277
    send::<Builder>(); //~ E0277
    send::<Coroutine<'static, (), (), ()>>(); //~ E0277
    sync::<Suspender<(), ()>>(); //~ E0277
    sync::<Scope<'static, 'static>>(); //~ E0277
    send::<Mutex<u8>>(); //~ E0277
    sync::<Mutex<u8>>(); //~ E0277
    send::<MutexGuard<'static, u8>>(); //~ E0277
    send::<RwLock<u8>>(); //~ E0277
    send::<RwLockReadGuard<'static, u8>>(); //~ E0277
    send::<Condvar>(); //~ E0277
    send::<Semaphore>(); //~ E0277
    send::<EventFlags>(); //~ E0277
    send::<Barrier>(); //~ E0277
    send::<Channel<u8, 1>>(); //~ E0277
    sync::<Channel<u8, 1>>(); //~ E0277
    sync::<remote::Channel<Rc<u8>, 1>>(); //~ E0277
}

fn a_spawned_task_cannot_borrow(local: u8) {
    spawn(&STACKS, || local + 1); //~ E0373
}

fn an_owned_coroutine_cannot_borrow(local: u8) {
    Coroutine::new(&STACKS, |_: &Suspender<(), ()>, ()| local + 1); //~ E0373
}

fn a_child_cannot_borrow_from_the_body() -> Result<()> {
    scope(|tasks| {
        let local = Cell::new(0);
        tasks.spawn(&STACKS, || Ok(local.set(1))) //~ E0373
    })
}

fn a_scope_cannot_escape() {
    scope(|tasks: &Scope| Ok(tasks)); //~ lifetime
}

fn a_suspender_cannot_escape() {
    Coroutine::new(&STACKS, |out: &Suspender<(), ()>, ()| out); //~ lifetime
}

fn a_scoped_coroutine_cannot_be_swapped_out(owned: Coroutine<'static, (), (), u8>) {
    let body = |_: &Suspender<(), ()>, ()| 1;
    Coroutine::scoped(&STACKS, body, |lent| drop(std::mem::replace(lent, owned))); //~ E0521
}

fn a_write_guard_is_invariant<'a>(
    guard: RwLockWriteGuard<'a, &'static u8>,
) -> RwLockWriteGuard<'a, &'a u8> {
    guard //~ lifetime
}

fn a_task_local_cannot_escape(key: &'static TaskLocal<u8>) {
    key.with(|value| value); //~ lifetime
}

fn a_channel_is_invariant<'a>(channel: &'a Channel<&'static u8, 1>) -> &'a Channel<&'a u8, 1> {
    channel //~ lifetime
}

fn a_guard_is_invariant<'a>(guard: MutexGuard<'a, &'static u8>) -> MutexGuard<'a, &'a u8> {
    guard //~ lifetime
}

fn a_coroutines_input_is_invariant<'a, 'b>(
    long: Coroutine<'b, &'static u8, (), ()>,
) -> Coroutine<'b, &'a u8, (), ()> {
    long //~ lifetime
}

fn an_event_cannot_be_waited_for_twice_over(semaphore: &Semaphore) {
    let event = semaphore.on_acquire();
    __private::wait_for_first((&event, (&event, ())), [(); 2]); //~ E0133
}

fn a_wait_that_never_began_cannot_be_ended(event: impl select::Event) {
    event.settle(false); //~ E0133
}

fn an_arm_is_not_an_unsafe_block(semaphore: &Semaphore, pointer: *const u8) {
    select! { () = (*pointer, semaphore.on_acquire()).1 => () }; //~ E0133
    select! { () = semaphore.on_acquire() => *pointer }; //~ E0133
}

fn the_name_of_another_threads_task_cannot_be_read(address: usize) {
    port::overflow_at(address); //~ E0133
}

fn a_pools_arguments_cannot_reach_its_slots() {
    stack_pool!(OPEN, count = size_of::<CokernSlots>() + 1, size = 4096); //~ E0425
}
