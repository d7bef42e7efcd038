//! The commands.

use crate::{PULSE_TICKS, State};
use cokern::hal::Delay;
use cokern::{Duration, sleep};
use core::ops::{ControlFlow, RangeInclusive};
use eeprom24x::{Eeprom24x, SlaveAddr, addr_size, page_size, unique_serial};
use embedded_hal::delay::DelayNs;
use embedded_hal::i2c::I2c;
use embedded_io::{Read, Write, WriteFmtError};

const HELP: &str = "commands: status, set DEGREES, save, load, dump, wait MILLISECONDS, quit";
const NO_EEPROM: &str = "the EEPROM does not answer";
const TARGETS: RangeInclusive<f32> = 5.0..=35.0;
const DEFAULT_TARGET: f32 = 20.0;
const LONGEST_LINE: usize = 32;
/// After a write, the EEPROM does not answer for this long.
const WRITE_CYCLE_MILLIS: u32 = 5;

type Eeprom<Bus> = Eeprom24x<Bus, page_size::B32, addr_size::TwoBytes, unique_serial::No>;
type Written<Output> = Result<(), WriteFmtError<<Output as embedded_io::ErrorType>::Error>>;

pub struct Console<'a, Bus, Output> {
    state: &'a State,
    eeprom: Eeprom<Bus>,
    output: Output,
}

impl<'a, Bus: I2c, Output: Write> Console<'a, Bus, Output> {
    pub fn new(state: &'a State, bus: Bus, output: Output) -> Self {
        state.target.set(DEFAULT_TARGET);
        let eeprom = Eeprom24x::new_24x32(bus, SlaveAddr::default());
        Self { state, eeprom, output }
    }

    /// Obeys commands until `quit`, or until either stream ends.
    pub fn serve(&mut self, mut input: impl Read) {
        if self.load().and_then(|()| self.say(HELP)).is_err() {
            return;
        }
        let mut line = heapless::Vec::<u8, LONGEST_LINE>::new();
        let mut fits = true;
        let mut byte = [0];
        while input.read_exact(&mut byte).is_ok() {
            match byte[0] {
                b'\r' | b'\n' => {
                    let text = str::from_utf8(&line).ok().filter(|_| fits);
                    if self.obey(text.unwrap_or("help")).is_break() {
                        return;
                    }
                    line.clear();
                    fits = true;
                }
                0x08 | 0x7f => _ = line.pop(),
                byte => fits &= line.push(byte.to_ascii_lowercase()).is_ok(),
            }
        }
    }

    fn obey(&mut self, line: &str) -> ControlFlow<()> {
        let mut words = line.split_whitespace();
        let written = match (words.next(), words.next(), words.next()) {
            (None, ..) => Ok(()),
            (Some("quit"), None, _) => return ControlFlow::Break(()),
            (Some("status"), None, _) => self.status(),
            (Some("set"), Some(degrees), None) => self.set(degrees.parse().ok()),
            (Some("save"), None, _) => self.save(),
            (Some("load"), None, _) => self.load(),
            (Some("dump"), None, _) => self.dump(),
            (Some("wait"), Some(millis), None) => match millis.parse() {
                Ok(millis) if sleep(Duration::from_millis(millis)).is_ok() => Ok(()),
                Ok(_) => return ControlFlow::Break(()),
                Err(_) => self.say(HELP),
            },
            _ => self.say(HELP),
        };
        written.map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }

    fn say(&mut self, text: impl core::fmt::Display) -> Written<Output> {
        write!(self.output, "{text}\r\n")
    }

    fn status(&mut self) -> Written<Output> {
        let state = self.state;
        match state.temperature.get() {
            Some(degrees) => write!(self.output, "{degrees:.1} C")?,
            None => write!(self.output, "no reading")?,
        }
        self.say(format_args!(
            ", target {:.1} C, heater {}%, {} ticks, {} missed",
            state.target.get(),
            state.power() * 100 / PULSE_TICKS,
            state.ticks.get(),
            state.missed_ticks.get(),
        ))
    }

    fn set(&mut self, degrees: Option<f32>) -> Written<Output> {
        let Some(degrees) = degrees.filter(|degrees| TARGETS.contains(degrees)) else {
            let (least, most) = TARGETS.into_inner();
            return self.say(format_args!("a target is from {least} to {most} C"));
        };
        self.state.target.set(degrees);
        self.say(format_args!("target {degrees:.1} C"))
    }

    fn save(&mut self) -> Written<Output> {
        let written = self.eeprom.write_page(0, &self.state.target.get().to_le_bytes());
        Delay.delay_ms(WRITE_CYCLE_MILLIS);
        self.say(if written.is_ok() { "saved" } else { NO_EEPROM })
    }

    fn load(&mut self) -> Written<Output> {
        let mut bytes = [0; 4];
        let read = self.eeprom.read_data(0, &mut bytes);
        match read.map(|()| f32::from_le_bytes(bytes)) {
            Ok(degrees) if TARGETS.contains(&degrees) => self.set(Some(degrees)),
            Ok(_) => self.say("no target is saved"),
            Err(_) => self.say(NO_EEPROM),
        }
    }

    fn dump(&mut self) -> Written<Output> {
        let mut bytes = [0; 128];
        if self.eeprom.read_data(0, &mut bytes).is_err() {
            return self.say(NO_EEPROM);
        }
        let mut rows = bytes.chunks(16);
        rows.try_for_each(|row| self.say(format_args!("{row:02x?}")))
    }
}
