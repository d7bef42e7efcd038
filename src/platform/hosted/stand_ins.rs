//! The private pools that stand in for a program's own during a simulation.

use super::background::with_lock;
use super::{catch, resume};
use crate::pool::StackPool;
use core::cell::{Cell, RefCell};
use core::ptr;
use std::sync::Mutex;
use std::vec::Vec;

/// A debug build on the host takes many times the stack that the same code does on an MCU.
const SIMULATED_SIZE: usize = 256 * 1024;

#[derive(Clone, Copy)]
struct StandIn {
    original: &'static StackPool,
    pool: &'static StackPool,
}

/// Stand-ins that no simulation is using. Pools cannot be freed, so later ones reuse them.
static IDLE: Mutex<Vec<StandIn>> = Mutex::new(Vec::new());

std::thread_local! {
    static ACTIVE: Cell<*const RefCell<Vec<StandIn>>> = const { Cell::new(ptr::null()) };
}

/// The pool that serves for `pool` on this thread.
#[inline(always)]
pub fn stand_in(pool: &'static StackPool) -> &'static StackPool {
    // SAFETY: it is set only while `with_stand_ins` borrows it.
    match unsafe { ACTIVE.try_with(Cell::get).unwrap_or(ptr::null()).as_ref() } {
        None => pool,
        Some(active) => find_or_make(active, pool),
    }
}

#[cold]
fn find_or_make(
    active: &RefCell<Vec<StandIn>>,
    original: &'static StackPool,
) -> &'static StackPool {
    let mut active = active.borrow_mut();
    let serves = |stand_in: &StandIn| ptr::eq(stand_in.original, original);
    // `TaskInfo::pool` gives out the stand-in itself.
    if let Some(stand_in) = active.iter().find(|it| serves(it) || ptr::eq(it.pool, original)) {
        return stand_in.pool;
    }
    let idle = with_lock(&IDLE, |idle| idle.extract_if(.., |stand_in| serves(stand_in)).next());
    let size = original.stack_size().max(SIMULATED_SIZE);
    let mapped = || StackPool::map(original.name(), original.count(), size).ok();
    // If there is no address space for another, the pool itself is the next best.
    let Some(pool) = idle.map(|stand_in| stand_in.pool).or_else(mapped) else {
        return original;
    };
    active.push(StandIn { original, pool });
    pool
}

/// Runs `action` with a private, roomier pool standing in for each one that this thread uses.
pub fn with_stand_ins<T>(action: impl FnOnce() -> T) -> T {
    let active = RefCell::new(Vec::<StandIn>::new());
    let outer = ACTIVE.replace(&active);
    let result = catch(action);
    ACTIVE.set(outer);
    // A handle that outlives the simulation keeps its stack, and so its pool, out of later ones.
    let is_whole = |stand_in: &StandIn| !stand_in.pool.slots().any(|slot| slot.is_taken());
    with_lock(&IDLE, |idle| idle.extend(active.take().into_iter().filter(is_whole)));
    result.unwrap_or_else(|panic| resume(panic))
}
