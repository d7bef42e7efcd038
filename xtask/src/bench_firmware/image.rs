//! Builds, runs and weighs one image.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::paths;

pub const DIRECTORY: &str = "bench/firmware";
pub const ARM: &str = "thumbv7m-none-eabi";
pub const RISCV: &str = "riscv32imac-unknown-none-elf";

pub struct Build {
    pub name: &'static str,
    pub profile: &'static str,
    pub target: &'static str,
}

/// A built program. The next build of the same program replaces its file.
pub struct Image<'a> {
    pub sh: &'a Shell,
    pub path: PathBuf,
    board: &'static str,
}

pub struct Symbol {
    pub address: u32,
    pub size: u32,
    /// As `nm` gives it.
    pub kind: String,
    pub name: String,
}

pub struct Sizes {
    pub flash: u32,
    pub ram: u32,
    pub block: u32,
}

impl<'a> Image<'a> {
    pub fn row(sh: &'a Shell, contender: &str, row: &str, build: &Build) -> Result<Self> {
        Self::build(sh, "rows", contender, row, build)
    }

    /// The two-task program.
    pub fn pair(sh: &'a Shell, contender: &str) -> Result<Self> {
        let build = Build { name: "smallest", profile: "smallest", target: ARM };
        Self::build(sh, "pair", contender, "size", &build)
    }

    fn build(sh: &'a Shell, kind: &str, contender: &str, row: &str, build: &Build) -> Result<Self> {
        let _directory = sh.push_dir(paths::root().join(DIRECTORY));
        let (Build { profile, target, .. }, contender) = (build, contender.to_lowercase());
        let program = format!("{kind}-{contender}");
        let mut flags = vec![format!("--cfg=row=\"{row}\"")];
        if contender == "freertos" {
            flags.push(format!("-Clink-arg={}", compile_freertos(sh, kind, row)?.display()));
        }
        cmd!(sh, "cargo rustc --quiet --profile={profile} --target={target}")
            .args(["--features", &contender, "--bin", &program, "--"])
            .args(flags)
            .quiet()
            .run()?;
        let path = paths::target_dir().join(target).join(profile).join(program);
        Ok(Self { sh, path, board: if *target == ARM { "mps2-an385" } else { "virt" } })
    }

    /// Runs it to a successful end, and returns what it printed.
    pub fn run(&self, qemu: &[&str]) -> Result<String> {
        let Self { sh, path, board } = self;
        let qemu = qemu.iter().flat_map(|argument| ["--qemu", argument]);
        let run =
            cmd!(sh, "cokern-runner --board {board} --icount 0 --timeout 60 {qemu...} {path}");
        let output = run.stdin("").ignore_status().output()?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "{} failed, {}\n{text}", path.display(), output.status);
        Ok(text)
    }

    /// Instructions in one round, with `load` times the usual tasks.
    pub fn round(&self, load: u32) -> Result<f64> {
        let text = self.run(&["-append", &load.to_string()])?;
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [spent, "instructions", "in", rounds, "rounds"] => {
                Ok(spent.parse::<f64>()? / rounds.parse::<f64>()?)
            }
            _ => anyhow::bail!("the image printed {text:?}"),
        }
    }

    pub fn symbols(&self) -> Result<Vec<Symbol>> {
        let Self { sh, path, .. } = self;
        let table = cmd!(sh, "nm --demangle --format=sysv --radix=d {path}").read()?;
        let symbol = |line: &str| {
            let fields: Vec<_> = line.rsplitn(7, '|').map(str::trim).collect();
            let [_, _, size, _, kind, address, name] = fields[..] else { return None };
            let (address, size) = (address.parse().ok()?, size.parse().unwrap_or(0));
            Some(Symbol { address, size, kind: kind.into(), name: name.into() })
        };
        Ok(table.lines().filter_map(symbol).collect())
    }

    /// Checks that a two-task program works, and returns what it adds to `empty`.
    pub fn sizes_over(&self, empty: &Self) -> Result<Sizes> {
        self.run(&[])?;
        let symbols = self.symbols()?;
        let block = symbols.iter().find(|symbol| symbol.name == "CONTROL_BLOCK");
        let block = block.context("the image has no CONTROL_BLOCK")?.address;
        let ((flash, ram), (least_flash, least_ram)) = (self.footprint()?, empty.footprint()?);
        Ok(Sizes { flash: flash - least_flash, ram: ram - least_ram, block })
    }

    /// Bytes of flash, and of RAM besides stacks. RAM is the sum of its symbols, since the gaps
    /// that align a stack depend on the order of linking.
    fn footprint(&self) -> Result<(u32, u32)> {
        let Self { sh, path, .. } = self;
        let table = cmd!(sh, "size {path}").read()?;
        let text_and_data = table.split_whitespace().filter_map(|word| word.parse::<u32>().ok());
        let symbols = self.symbols()?;
        let ram = symbols.iter().filter(|symbol| symbol.is_in_ram() && !symbol.is_stack());
        Ok((text_and_data.take(2).sum(), ram.map(|symbol| symbol.size).sum()))
    }
}

impl Symbol {
    fn is_in_ram(&self) -> bool {
        self.address >= 0x2000_0000
    }

    fn is_stack(&self) -> bool {
        let name = self.name.rsplit("::").next().unwrap_or_default();
        ["COKERN_STACKS", "HANDLER_STACK", "stacks"].iter().any(|stack| name.starts_with(stack))
    }
}

/// Compiles the kernel and one program as one unit, which optimises it as a whole.
fn compile_freertos(sh: &Shell, kind: &str, row: &str) -> Result<PathBuf> {
    let metadata = cmd!(sh, "cargo metadata --quiet --format-version=1").read()?;
    let is_wanted = |text: &&str| text.contains("/freertos-next-") && text.ends_with("/Cargo.toml");
    let manifest = metadata.split('"').find(is_wanted).context("freertos-next is missing")?;
    let kernel = Path::new(manifest).with_file_name("FreeRTOS-Kernel");
    let port = kernel.join("portable/GCC/ARM_CM3");
    let sources = ["tasks.c", "queue.c", "list.c"].map(|file| kernel.join(file));
    let (level, row) = (if kind == "pair" { "-Os" } else { "-O3" }, row.to_uppercase());
    let object = paths::target_dir().join("freertos.o");
    let program = [port.join("port.c"), format!("freertos/{kind}.c").into()];
    let files = sources.iter().chain(&program).flat_map(|file| [Path::new("-include"), file]);
    cmd!(sh, "arm-none-eabi-gcc {level} -DROW_{row} -Ifreertos -I{kernel}/include -I{port}")
        .args("-mcpu=cortex-m3 -mthumb -g -Wall -Werror -fwhole-program -fdata-sections".split(' '))
        .args(files)
        .args(["-c", "-xc", "/dev/null", "-o"])
        .arg(&object)
        .quiet()
        .run()?;
    // Cargo links again only if the name changes.
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(sh.read_binary_file(&object)?);
    let named = object.with_file_name(format!("freertos-{hash:x}.o"));
    std::fs::rename(object, &named)?;
    Ok(named)
}
