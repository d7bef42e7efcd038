//! Building, booting and questioning cokern's images and tools: for the tests beside this, and
//! for `cargo xtask`, which installs what they need.

pub mod board;
pub mod image;
pub mod output;
pub mod paths;
pub mod runner;
pub mod server;

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use xshell::Shell;

/// A shell in the repository's root.
pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(paths::root());
    // Absolute, so that projects copied out of the repository share it too.
    sh.set_var("CARGO_TARGET_DIR", paths::target_dir());
    Ok(sh)
}

/// Runs a test with the runner on its `PATH`. Tests take turns, since their builds replace each
/// other's files.
pub fn alone(test: impl FnOnce(&Shell) -> Result<()>) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let sh = shell()?;
    runner::install(&sh)?;
    test(&sh)
}

/// Makes a `#[test]` of each of these functions, which take a shell.
#[macro_export]
macro_rules! tests {
    ($($($module:ident)?::$name:ident),* $(,)?) => {
        mod test {$(
            #[test]
            fn $name() -> anyhow::Result<()> {
                $crate::alone(super::$($module::)?$name)
            }
        )*}
    };
}
