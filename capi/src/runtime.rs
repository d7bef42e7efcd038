//! A thread's coroutines, and the run of the kernel that they are tasks of.

use crate::stacks;
use cokern::{Builder, Error, JoinHandle, TaskLocal};
use cokern_hooks::boundary::{Outcome, code_of, count_parked, suspend};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What C knows of a task. The thread itself has one too, with the id 0.
pub struct Record {
    pub id: u64,
    /// Empty until the kernel runs.
    pub handle: OnceCell<JoinHandle<()>>,
    pub result: Cell<*mut c_void>,
    pub is_detached: Cell<bool>,
    pub is_cancelled: Cell<bool>,
    pub has_joiner: Cell<bool>,
    /// By key: the key's generation, and the value.
    pub values: RefCell<Vec<(u32, *mut c_void)>>,
}

impl Record {
    fn new(id: u64, is_detached: bool) -> Rc<Self> {
        Rc::new(Self {
            id,
            handle: OnceCell::new(),
            result: Cell::new(ptr::null_mut()),
            is_detached: Cell::new(is_detached),
            is_cancelled: Cell::new(false),
            has_joiner: Cell::new(false),
            values: RefCell::default(),
        })
    }

    pub fn is_finished(&self) -> bool {
        self.handle.get().is_some_and(JoinHandle::is_finished)
    }
}

struct Runtime {
    /// Those that are running, or wait to be joined.
    records: RefCell<BTreeMap<u64, Rc<Record>>>,
    /// Those created while the kernel is not running.
    queued: RefCell<Vec<Box<dyn FnOnce()>>>,
    own: Rc<Record>,
    has_deadlocked: Cell<bool>,
}

static CURRENT: TaskLocal<Rc<Record>> = TaskLocal::new();

thread_local!(static RUNTIME: Cell<Option<&'static Runtime>> = const { Cell::new(None) });

/// The thread's runtime. It lasts until the thread ends.
fn runtime() -> &'static Runtime {
    RUNTIME.get().unwrap_or_else(|| {
        let runtime = Box::into_raw(Box::new(Runtime {
            records: RefCell::default(),
            queued: RefCell::default(),
            own: Record::new(0, true),
            has_deadlocked: Cell::new(false),
        }));
        drop_with_thread(runtime);
        // SAFETY: it is new, and is freed only between the thread's calls.
        let runtime = unsafe { &*runtime };
        RUNTIME.set(Some(runtime));
        runtime
    })
}

/// Unlike a thread-local's destructor, a key's does not run at `exit`, whose handlers may need it.
fn drop_with_thread(runtime: *mut Runtime) {
    unsafe extern "C" fn destroy(runtime: *mut c_void) {
        // A thread that ends inside a coroutine leaves the kernel running.
        if cokern::current().is_none() {
            RUNTIME.set(None);
            // SAFETY: it is the box that `runtime` made, and no call is using it.
            drop(unsafe { Box::from_raw(runtime.cast::<Runtime>()) });
        }
    }
    static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: the pointer is valid.
        (unsafe { libc::pthread_key_create(&mut key, Some(destroy)) } == 0).then_some(key)
    });
    if let Some(key) = *KEY {
        // SAFETY: the key is valid.
        unsafe { libc::pthread_setspecific(key, runtime.cast()) };
    }
}

/// Looks at the caller's record.
#[inline]
pub fn with_current<T>(look: impl FnOnce(&Record) -> T) -> T {
    CURRENT.with(|record| look(record.unwrap_or_else(|| &runtime().own)))
}

pub fn find(id: u64) -> Outcome<Rc<Record>> {
    runtime().records.borrow().get(&id).cloned().ok_or(libc::ESRCH)
}

/// Ends an id's validity. The stack goes back once the task has ended.
pub fn forget(id: u64) {
    runtime().records.borrow_mut().remove(&id);
}

/// Queues `body` as a task, and returns its id.
pub fn create(
    stack_size: usize,
    is_detached: bool,
    body: impl FnOnce(&Record) + 'static,
) -> Outcome<u64> {
    // Ids are never used again, on any thread, so a stale one finds nothing.
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let stack = stacks::reserve(stack_size).map_err(code_of)?;
    let id = NEXT_ID.fetch_add(1, Relaxed);
    let record = Record::new(id, is_detached);
    runtime().records.borrow_mut().insert(id, record.clone());
    match cokern::current() {
        Some(_) => launch(stack, record, body),
        None => runtime().queued.borrow_mut().push(Box::new(|| launch(stack, record, body))),
    }
    Ok(id)
}

fn launch(stack: Builder, record: Rc<Record>, body: impl FnOnce(&Record) + 'static) {
    let own = record.clone();
    let task = move || {
        CURRENT.set(own.clone(), || body(&own));
        if own.is_detached.get() {
            forget(own.id);
        }
        count_parked(-1);
    };
    count_parked(1);
    let handle = stack.name("coroutine").spawn(task).expect("the smallest stack has room");
    if record.is_cancelled.get() {
        handle.cancel();
    }
    record.handle.get_or_init(|| handle);
}

/// Runs the queued coroutines to their ends, beside `first`. Also says if there was a deadlock.
pub fn run<T>(first: impl FnOnce() -> T) -> (T, bool) {
    let runtime = runtime();
    let result = suspend(|| {
        // Of the coroutines counted, one is the running one.
        count_parked(-1);
        let result = cokern::run(|| {
            runtime.queued.take().into_iter().for_each(|launch| launch());
            first()
        });
        count_parked(1);
        result
    });
    (result, runtime.has_deadlocked.take())
}

/// Makes a blocking call of the kernel's. Outside a coroutine, that runs the queued ones.
#[inline]
pub fn block<T>(call: impl FnOnce() -> cokern::Result<T>) -> Outcome<T> {
    let result = match cokern::current() {
        Some(_) => suspend(call),
        None => run(call).0,
    };
    result.map_err(|error| {
        if error == Error::Deadlock && cokern::current().is_some() {
            runtime().has_deadlocked.set(true);
        }
        code_of(error)
    })
}
