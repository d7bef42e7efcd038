//! Handlers for devices' interrupts.
use crate::{
    Error,
    apic::{FIRST_LINE_VECTOR, LINES, MASKED, Pin},
    global::Global,
};

/// How a device signals on its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, defmt::Format)]
pub enum Trigger {
    /// With a rising edge, as ISA devices do.
    Edge,
    /// By holding it high until it is served.
    High,
    /// By holding it low until it is served.
    Low,
}

#[derive(Clone, Copy)]
struct Route {
    handler: fn(),
    pin: Pin,
    entry: u32,
}

const ACTIVE_LOW: u32 = 1 << 13;
const LEVEL: u32 = 1 << 15;

static ROUTES: Global<[Option<Route>; LINES]> = Global::new([None; LINES]);

/// An interrupt line with a handler. Dropping it masks the line and frees it.
///
/// A driver is a task, and its handler need only wake it:
///
/// ```ignore
/// static READY: Signal = Signal::new();
///
/// let interrupt = Interrupt::register(11, Trigger::High, || READY.raise())?;
/// loop {
///     READY.wait()?;
///     serve_the_device();
///     interrupt.rearm();
/// }
/// ```
#[derive(Debug)]
#[must_use = "dropping it unregisters the handler"]
pub struct Interrupt {
    line: usize,
}

impl Interrupt {
    /// Calls `handler` for each interrupt on `line`, a global system interrupt number.
    ///
    /// The handler runs on the handlers' own stack with interrupts masked. It may use
    /// `cokern::remote` and defmt; a blocking call there panics. A level-triggered line is
    /// masked each time it fires, until [`rearm`](Self::rearm), so that tasks can run while
    /// the device still holds it.
    pub fn register(line: usize, trigger: Trigger, handler: fn()) -> Result<Self, Error> {
        let mode = match trigger {
            Trigger::Edge => 0,
            Trigger::High => LEVEL,
            Trigger::Low => LEVEL | ACTIVE_LOW,
        };
        ROUTES.with(|routes| {
            let route = routes.get_mut(line).ok_or(Error::NotFound)?;
            if route.is_some() {
                return Err(Error::InUse);
            }
            let (pin, entry) = (Pin::of(line)?, mode | (FIRST_LINE_VECTOR + line) as u32);
            *route = Some(Route { handler, pin, entry });
            pin.redirect(entry);
            Ok(Self { line })
        })
    }

    /// Lets a level-triggered line fire again, which it does at once if it is still held.
    pub fn rearm(&self) {
        ROUTES.with(|routes| {
            if let Some(route) = routes[self.line] {
                route.pin.update(route.entry);
            }
        });
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        ROUTES.with(|routes| {
            if let Some(route) = routes[self.line].take() {
                route.pin.update(route.entry | MASKED);
            }
        });
    }
}

#[inline]
pub fn dispatch(line: usize) {
    // An interrupt can already be on its way when its line is freed.
    if let Some(route) = ROUTES.with(|routes| routes[line]) {
        if route.entry & LEVEL != 0 {
            route.pin.update(route.entry | MASKED);
        }
        (route.handler)();
    }
}
