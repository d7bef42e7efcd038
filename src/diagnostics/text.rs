//! Tasks as text. A name is always quoted and escaped, so it cannot pass for anything else.

use super::{TaskInfo, TaskState, Tasks};
use core::fmt::{self, Display, Formatter, Write};

impl Display for TaskState {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => formatter.pad("running"),
            Self::Ready => formatter.pad("ready"),
            Self::Waiting(reason) => Column(format_args!("waiting: {reason}")).fmt(formatter),
            Self::Finished => formatter.pad("finished"),
        }
    }
}

impl TaskInfo {
    /// The bytes used, and the size.
    fn stack_figures(&self) -> Option<(usize, usize)> {
        Some((self.stack_used()?, self.pool()?.stack_size()))
    }
}

impl Display for TaskInfo {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let Self { id, name, priority, state, .. } = self;
        write!(formatter, "task {id} {name:?}: {priority:?}, {state}, age {:.1?}", self.age())?;
        if let Some((used, size)) = self.stack_figures() {
            write!(formatter, ", stack {used}/{size}")?;
        }
        #[cfg(feature = "trace")]
        write!(formatter, ", ran {:.1?}, longest turn {:.1?}", self.total_time, self.longest_turn)?;
        Ok(())
    }
}

impl Display for Tasks {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("  ID  PRIORITY  STATE                      AGE          STACK")?;
        #[cfg(feature = "trace")]
        formatter.write_str("      TOTAL    LONGEST")?;
        formatter.write_str("  NAME")?;
        for task in self.clone() {
            write!(formatter, "\n{:4}  ", task.id)?;
            write!(formatter, "{:10}", Column(format_args!("{:?}", task.priority)))?;
            write!(formatter, "{:19} {:>10.1?} ", task.state, task.age())?;
            match task.stack_figures() {
                Some((used, size)) => {
                    write!(formatter, "{:>14}", Column(format_args!("{used}/{size}")))?
                }
                None => write!(formatter, "{:>14}", "-")?,
            }
            #[cfg(feature = "trace")]
            write!(formatter, " {:>10.1?} {:>10.1?}", task.total_time, task.longest_turn)?;
            write!(formatter, "  {:?}", task.name)?;
        }
        Ok(())
    }
}

/// Pads short text that is made of several parts.
struct Column<'a>(fmt::Arguments<'a>);

impl Display for Column<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let mut text = heapless::String::<48>::new();
        text.write_fmt(self.0)?;
        formatter.pad(&text)
    }
}

#[cfg(feature = "defmt")]
mod log {
    use super::{TaskInfo, Tasks};
    use defmt::{Format, Formatter, write};

    impl Format for TaskInfo {
        fn format(&self, formatter: Formatter<'_>) {
            let Self { id, name, priority, state, .. } = *self;
            write!(formatter, "task {} {=str:?}: {}, {}", usize::from(id), name, priority, state);
            write!(formatter, ", age {=u64:us}s", self.age().as_micros() as u64);
            if let Some((used, size)) = self.stack_figures() {
                write!(formatter, ", stack {}/{}", used, size);
            }
            #[cfg(feature = "trace")]
            write!(
                formatter,
                ", ran {=u64:us}s, longest turn {=u64:us}s",
                self.total_time.as_micros() as u64,
                self.longest_turn.as_micros() as u64
            );
        }
    }

    impl Format for Tasks {
        fn format(&self, formatter: Formatter<'_>) {
            write!(formatter, "tasks:");
            self.clone().for_each(|task| write!(formatter, "\n  {}", task));
        }
    }
}
