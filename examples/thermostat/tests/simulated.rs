//! The thermostat's logic in virtual time, on a bus as slow as a real one.

use cokern::hal::Delay;
use cokern::{Duration, Instant, sim};
use embedded_hal::delay::DelayNs;
use embedded_hal::digital::{self, OutputPin};
use embedded_hal::i2c::{self, ErrorKind, I2c, NoAcknowledgeSource, Operation};
use std::convert::Infallible;
use thermostat::{State, TICK};

cokern::stack_pool!(STACKS, count = 16, size = 128 * 1024);

/// Nine clocks at 100 kHz.
const BYTE_MICROS: u32 = 90;
const SENSOR: u8 = 0x48;
const EEPROM: u8 = 0x50;

/// A TMP105 and an EEPROM.
struct Bus {
    degrees: Option<u8>,
    memory: [u8; 256],
    busy_until: Instant,
    longest: Duration,
}

impl i2c::ErrorType for Bus {
    type Error = ErrorKind;
}

impl I2c for Bus {
    fn transaction(&mut self, address: u8, operations: &mut [Operation]) -> Result<(), ErrorKind> {
        let start = Instant::now();
        for operation in operations.iter() {
            let length = match operation {
                Operation::Read(bytes) => bytes.len(),
                Operation::Write(bytes) => bytes.len(),
            };
            Delay.delay_us(BYTE_MICROS * (1 + length as u32));
        }
        self.longest = self.longest.max(start.elapsed());
        let is_awake = start >= self.busy_until;
        match (address, operations, self.degrees) {
            (SENSOR, [Operation::Write([0]), Operation::Read(bytes)], Some(degrees)) => {
                bytes.copy_from_slice(&[degrees, 0]);
            }
            (EEPROM, [Operation::Write([0, 0]), Operation::Read(bytes)], _) if is_awake => {
                bytes.copy_from_slice(&self.memory[..bytes.len()]);
            }
            (EEPROM, [Operation::Write([0, 0, bytes @ ..])], _) if is_awake => {
                self.memory[..bytes.len()].copy_from_slice(bytes);
                self.busy_until = Instant::now() + Duration::from_millis(5);
            }
            _ => return Err(ErrorKind::NoAcknowledge(NoAcknowledgeSource::Address)),
        }
        Ok(())
    }
}

/// Every setting of the heater's pin, with its time.
#[derive(Default)]
struct Heater(Vec<(Instant, bool)>);

impl digital::ErrorType for Heater {
    type Error = Infallible;
}

impl OutputPin for Heater {
    fn set_low(&mut self) -> Result<(), Infallible> {
        self.0.push((Instant::now(), false));
        Ok(())
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        self.0.push((Instant::now(), true));
        Ok(())
    }
}

struct Outcome {
    state: State,
    heater: Vec<(Instant, bool)>,
    longest_transaction: Duration,
    output: String,
}

fn session(seed: u64, degrees: Option<u8>, commands: &str) -> Outcome {
    sim::run_seeded(seed, || {
        let mut bus = Bus {
            degrees,
            memory: [0xFF; 256],
            busy_until: Instant::now(),
            longest: Duration::ZERO,
        };
        let (mut heater, mut output) = (Heater::default(), vec![0; 64 * 1024]);
        let input = commands.as_bytes();
        let state = thermostat::run(&STACKS, &mut bus, &mut heater, input, &mut output[..]);
        Outcome {
            state: state.unwrap(),
            heater: heater.0,
            longest_transaction: bus.longest,
            output: String::from_utf8(output).unwrap().replace('\0', ""),
        }
    })
}

#[test]
fn the_control_loop_misses_no_tick_while_the_bus_is_busy() {
    for seed in 0..20 {
        let outcome = session(seed, Some(19), &"dump\nsave\nload\n".repeat(60));
        assert!(outcome.longest_transaction > 2 * TICK);
        assert!(!outcome.output.contains("does not answer"));
        assert_eq!(outcome.state.missed_ticks.get(), 0);
        // The last setting turns the heater off, between two ticks.
        let ticks = &outcome.heater[..outcome.heater.len() - 1];
        assert!(ticks.len() > 200);
        assert!(ticks.windows(2).all(|pair| pair[1].0 - pair[0].0 == TICK));
    }
}

#[test]
fn the_heater_works_in_proportion_and_ends_up_off() {
    for (degrees, ticks_on) in [(Some(10), 20), (Some(19), 10), (Some(25), 0), (None, 0)] {
        let heater = session(0, degrees, "wait 300\n").heater;
        let pulse = heater[20..40].iter().filter(|(_, is_on)| *is_on);
        assert_eq!(pulse.count(), ticks_on, "at {degrees:?}");
        assert!(!heater.last().unwrap().1);
    }
}

#[test]
fn a_saved_target_comes_back() {
    let outcome = session(0, Some(19), "SET 23.5\r\nsave\r\n  set 10\rload\nquit\nset 6\n");
    assert_eq!(outcome.state.target.get(), 23.5);
}

#[test]
fn a_bad_command_is_answered_and_changes_nothing() {
    let too_long = format!("set 25{}x", " ".repeat(40));
    for command in ["set 99", "set nan", "set", "set 21 22", "wait x", &too_long] {
        let outcome = session(0, Some(19), &format!("{command}\n"));
        assert_eq!(outcome.state.target.get(), 20.0, "{command}");
        assert_eq!(outcome.output.lines().count(), 3, "{command}");
    }
}
