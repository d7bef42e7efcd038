//! Builds, runs and weighs one image.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::plan::{ARM, Build, X86};
use rig::paths;

pub const DIRECTORY: &str = "bench/firmware";

/// A built program. The next build of the same program replaces its file.
pub struct Image<'a> {
    pub sh: &'a Shell,
    pub path: PathBuf,
    build: Build,
}

pub struct Symbol {
    pub address: u32,
    pub size: u32,
    /// As `nm` gives it.
    pub kind: String,
    pub name: String,
}

impl<'a> Image<'a> {
    pub fn row(sh: &'a Shell, row: &str, build: Build) -> Result<Self> {
        Self::build(sh, "rows", row, build)
    }

    pub fn workloads(sh: &'a Shell, build: Build) -> Result<Self> {
        Self::build(sh, "workloads", "all", build)
    }

    pub fn bulk(sh: &'a Shell, build: Build) -> Result<Self> {
        Self::build(sh, "bulk", "all", build)
    }

    /// The two-task program.
    pub fn pair(sh: &'a Shell, contender: &'static str) -> Result<Self> {
        Self::build(sh, "pair", "size", Build { processor: ARM, contender, profile: "smallest" })
    }

    fn build(sh: &'a Shell, kind: &str, row: &str, build: Build) -> Result<Self> {
        let _directory = sh.push_dir(paths::root().join(DIRECTORY));
        let (profile, target) = (build.profile, build.processor.target);
        let contender = build.contender.to_lowercase();
        let program = format!("{kind}-{contender}");
        let mut flags = vec![format!("--cfg=row=\"{row}\"")];
        if contender == "freertos" {
            flags.push(format!("-Clink-arg={}", compile_freertos(sh, kind, row)?.display()));
        }
        cmd!(sh, "cargo rustc --quiet --profile={profile} --target={target} --bin={program}")
            .args(["--features", &contender])
            .args(["workloads", "bulk"].contains(&kind).then(|| format!("--features={kind}")))
            .args((program == "pair-cokern").then_some("--features=mpu"))
            .arg("--")
            .args(flags)
            // It would replace the flags that an x86_64 image needs.
            .env_remove("RUSTFLAGS")
            .quiet()
            .run()?;
        Ok(Self { sh, path: paths::target_dir().join(target).join(profile).join(program), build })
    }

    /// Runs it to a successful end, and returns what it printed.
    pub fn run(&self, argument: &str, qemu: &[&str]) -> Result<String> {
        let Self { sh, path, build } = self;
        let board = build.processor.board;
        // With `-append`, a microcontroller would read the image's path too, and where the
        // checkout is would then decide which instruction each timer interrupts.
        let semihosted = format!("arg={argument}");
        let machine: &[&str] = match build.processor {
            X86 => &["-m", "256", "-append", argument],
            _ => &["-semihosting-config", &semihosted],
        };
        let options = qemu.iter().chain(machine).flat_map(|word| ["--qemu", word]);
        let run =
            cmd!(sh, "cokern-runner --board {board} --icount 0 --timeout 300 {options...} {path}");
        let output = run.stdin("").ignore_status().output()?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let status = output.status;
        ensure!(status.success(), "{} failed on {argument:?}, {status}\n{text}", path.display());
        Ok(text)
    }

    /// Runs it, and returns the instructions and the operations that it counted.
    pub fn count(&self, argument: &str) -> Result<(u32, u32)> {
        let text = self.run(argument, &[])?;
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [.., spent, "instructions", "in", operations, "operations"] => {
                Ok((spent.parse()?, operations.parse()?))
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
            let (address, size): (u32, _) = (address.parse().ok()?, size.parse().unwrap_or(0));
            // The lowest bit of a Thumb function's address is set.
            let address = if self.build.processor == ARM { address & !1 } else { address };
            Some(Symbol { address, size, kind: kind.into(), name: name.into() })
        };
        Ok(table.lines().filter_map(symbol).collect())
    }

    /// Checks that a two-task program works, and returns the flash and the RAM that it adds to
    /// the `empty` footprint, and the size of a control block.
    pub fn sizes_over(&self, empty: [u32; 2]) -> Result<[u32; 3]> {
        self.run("1", &[])?;
        let symbols = self.symbols()?;
        let block = symbols.iter().find(|symbol| symbol.name == "CONTROL_BLOCK");
        let block = block.context("the image has no CONTROL_BLOCK")?.address;
        let ([flash, ram], [least_flash, least_ram]) = (self.footprint()?, empty);
        Ok([flash - least_flash, ram - least_ram, block])
    }

    /// Bytes of flash, and of RAM besides stacks. RAM is the sum of its symbols, since the gaps
    /// that align a stack depend on the order of linking.
    pub fn footprint(&self) -> Result<[u32; 2]> {
        let Self { sh, path, .. } = self;
        let table = cmd!(sh, "size {path}").read()?;
        let text_and_data = table.split_whitespace().filter_map(|word| word.parse::<u32>().ok());
        let symbols = self.symbols()?;
        let ram = symbols.iter().filter(|symbol| symbol.is_in_ram() && !symbol.is_stack());
        Ok([text_and_data.take(2).sum(), ram.map(|symbol| symbol.size).sum()])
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
