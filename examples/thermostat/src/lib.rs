//! A thermostat in three tasks of plain blocking code, which know nothing of the board.
//!
//! - The control loop drives the heater, every 5 ms.
//! - The sensor task reads a TMP105, with the `lm75` crate.
//! - The console takes commands, and keeps the target in an EEPROM, with the `eeprom24x` crate.
//!
//! The two chips share a bus, and one transaction may outlast several ticks of the loop.
#![no_std]

mod console;

use cokern::hal::I2cDevice;
use cokern::sync::Mutex;
use cokern::{Duration, Priority, Result, StackPool, Ticker, scope, timeout};
use core::cell::Cell;
use embedded_hal::digital::OutputPin;
use embedded_hal::i2c::I2c;
use embedded_io::{Read, Write};
use lm75::Lm75;

/// How often the control loop runs.
pub const TICK: Duration = Duration::from_millis(5);
const SAMPLE_PERIOD: Duration = Duration::from_millis(100);
/// The heater is pulsed over this many ticks.
const PULSE_TICKS: u32 = 20;
/// The heater is fully on at this many degrees below the target.
const PROPORTIONAL_BAND: f32 = 2.0;

/// What the tasks share. They take turns, so cells are enough.
#[derive(Debug, Default)]
pub struct State {
    /// In degrees Celsius.
    pub target: Cell<f32>,
    /// `None` while the sensor does not answer.
    pub temperature: Cell<Option<f32>>,
    pub ticks: Cell<u32>,
    pub missed_ticks: Cell<u32>,
}

impl State {
    /// For how many ticks of a pulse the heater is on. With no reading, it stays off.
    fn power(&self) -> u32 {
        let shortfall = self.temperature.get().map_or(0.0, |now| self.target.get() - now);
        ((shortfall / PROPORTIONAL_BAND).clamp(0.0, 1.0) * PULSE_TICKS as f32) as u32
    }
}

/// Runs the thermostat until the console says `quit` or ends. Needs two stacks.
pub fn run(
    stacks: &'static StackPool,
    bus: impl I2c,
    heater: impl OutputPin,
    input: impl Read,
    output: impl Write,
) -> Result<State> {
    let bus = Mutex::new(bus);
    let state = State::default();
    let mut console = console::Console::new(&state, I2cDevice::new(&bus), output);
    scope(|scope| -> Result<()> {
        let urgent = stacks.try_reserve()?.name("control").priority(Priority::High);
        urgent.spawn_scoped(scope, || control(&state, heater))?;
        let sensor = stacks.try_reserve()?.name("sensor");
        sensor.spawn_scoped(scope, || sample(&state, I2cDevice::new(&bus)))?;
        console.serve(input);
        scope.cancel();
        Ok(())
    })?;
    Ok(state)
}

fn control(state: &State, mut heater: impl OutputPin) -> Result<()> {
    let mut ticker = Ticker::new(TICK);
    loop {
        let tick = ticker.tick();
        // However the loop ends, it leaves the heater off.
        let is_on = tick.is_ok() && state.ticks.get() % PULSE_TICKS < state.power();
        heater.set_state(is_on.into()).expect("the heater's pin works");
        state.missed_ticks.set(state.missed_ticks.get().saturating_add(tick?));
        state.ticks.set(state.ticks.get().wrapping_add(1));
    }
}

fn sample(state: &State, bus: impl I2c) -> Result<()> {
    let mut sensor = Lm75::new(bus, lm75::Address::default());
    let mut ticker = Ticker::new(SAMPLE_PERIOD);
    loop {
        // The timeout reaches through the driver, to its wait for the bus.
        let reading = timeout(SAMPLE_PERIOD, || sensor.read_temperature());
        state.temperature.set(reading.ok());
        ticker.tick()?;
    }
}
