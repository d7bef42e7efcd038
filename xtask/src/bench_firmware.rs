//! cokern beside its peers on microcontrollers, in instructions and bytes.

mod image;
mod trace;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use xshell::Shell;

use crate::area::{Area, Crate};
use image::{ARM, Build, DIRECTORY, Image, RISCV, Sizes};

pub const AREA: Area = Area {
    name: "bench_firmware",
    packages: &["binutils", "qemu-system-arm", "qemu-system-misc"],
    bench_packages: &["gcc-arm-none-eabi", "libnewlib-dev", "llvm"],
    crates: &[
        Crate {
            dir: DIRECTORY,
            targets: &[ARM],
            features: &["cokern,empty,freertos", "embassy", "lilos"],
            args: &[],
        },
        Crate {
            dir: DIRECTORY,
            targets: &[RISCV],
            features: &["cokern"],
            args: &["--bin=rows-cokern"],
        },
    ],
    test: Some(test),
    bench: Some(bench),
    ..Area::EMPTY
};

const USAGE: &str = "\
Words after `--` narrow the run, in any order:
  rows        yield signal queue message semaphore mutex timeout interrupt idle size
  contenders  cokern embassy lilos freertos
  builds      lto no-lto small riscv
  trace       print the instructions of one round of each row, and the symbols of `size`
  budgets     measure cokern and rewrite the budgets that `cargo xtask test` holds it to";

/// Name, description, and the most that cokern aims to need.
type Row = (&'static str, &'static str, Option<u32>);

const ROWS: &[Row] = &[
    ("yield", "yield among 5 tasks", Some(27)),
    ("signal", "signal round trip", Some(99)),
    ("queue", "queue round trip", Some(145)),
    ("message", "send and receive 16 bytes, no switch", Some(39)),
    ("semaphore", "semaphore take and give", Some(13)),
    ("mutex", "mutex lock and unlock", Some(14)),
    ("timeout", "signal round trip with a timeout, 32 sleepers", Some(156)),
    ("interrupt", "interrupt to task", Some(78)),
    ("idle", "interrupt to task, from idle", None),
];
const SIZES: [Row; 3] = [
    ("flash", "flash, bytes", Some(2700)),
    ("ram", "RAM without stacks, bytes", Some(450)),
    ("block", "control block, bytes", Some(56)),
];
const CONTENDERS: [&str; 4] = ["cokern", "Embassy", "lilos", "FreeRTOS"];
const BUILDS: [Build; 4] = [
    Build { name: "lto", profile: "lto", target: ARM },
    Build { name: "no-lto", profile: "no-lto", target: ARM },
    Build { name: "small", profile: "small", target: ARM },
    Build { name: "riscv", profile: "lto", target: RISCV },
];
/// The column of the first build with ten times the tasks.
const LOADED: &str = "x10";
const BUDGETS: &str = "bench/firmware/budgets.txt";

/// By row, and by a peer's name or one of cokern's builds.
type Figures = BTreeMap<(&'static str, &'static str), u32>;

/// The words that narrow a run.
struct Filter(Vec<String>);

impl Filter {
    fn has(&self, word: &str) -> bool {
        self.0.iter().any(|given| given.eq_ignore_ascii_case(word))
    }

    /// Those of `names` that were given, or all if none was.
    fn pick(&self, names: impl Iterator<Item = &'static str> + Clone) -> Vec<&'static str> {
        let is_narrowed = names.clone().any(|name| self.has(name));
        names.filter(|name| !is_narrowed || self.has(name)).collect()
    }
}

fn bench(sh: &Shell, args: &[String]) -> Result<()> {
    let names = ROWS.iter().map(|row| row.0).chain(CONTENDERS).chain(BUILDS.map(|it| it.name));
    let known = Filter(names.chain(["size", "trace", "budgets"]).map(Into::into).collect());
    if let Some(word) = args.iter().find(|word| !known.has(word)) {
        bail!("unknown word {word:?}\n{USAGE}");
    }
    let filter = Filter(args.to_vec());
    if filter.has("budgets") {
        ensure!(args.len() == 1, "`budgets` covers every row, so it takes no other word");
        let figures = measure(sh, &Filter(vec!["cokern".into()]))?;
        print_tables(&figures);
        let lines = figures.iter().map(|((row, build), most)| format!("{row} {build} {most}\n"));
        return Ok(sh.write_file(BUDGETS, lines.collect::<String>())?);
    }
    print_tables(&measure(sh, &filter)?);
    Ok(())
}

fn test(sh: &Shell) -> Result<()> {
    let figures = measure(sh, &Filter(vec!["cokern".into()]))?;
    print_tables(&figures);
    let budgets = sh.read_file(BUDGETS)?;
    let mut faults = Vec::new();
    for (&(row, build), &figure) in &figures {
        let prefix = format!("{row} {build} ");
        let budget = budgets.lines().find_map(|line| line.strip_prefix(&prefix));
        let budget: u32 = budget.with_context(|| format!("{prefix}has no budget"))?.parse()?;
        if figure > budget {
            faults.push(format!("{row} ({build}) takes {figure}, over its budget of {budget}"));
        }
    }
    let symbols = Image::pair(sh, "cokern")?.symbols()?;
    let formatting = symbols.iter().filter(|symbol| symbol.name.contains("core::fmt"));
    faults.extend(formatting.map(|symbol| format!("the two-task program has {}", symbol.name)));
    ensure!(
        faults.is_empty(),
        "{}\n`cargo xtask bench bench_firmware -- budgets` accepts a cost that is meant",
        faults.join("\n")
    );
    Ok(())
}

fn measure(sh: &Shell, filter: &Filter) -> Result<Figures> {
    crate::runner::install(sh)?;
    let _directory = sh.push_dir(DIRECTORY);
    let rows = filter.pick(ROWS.iter().map(|row| row.0).chain(["size"]));
    let builds = filter.pick(BUILDS.iter().map(|build| build.name));
    let mut figures = Figures::new();
    for contender in filter.pick(CONTENDERS.into_iter()) {
        let is_peer = contender != "cokern";
        for (index, build) in BUILDS.iter().enumerate() {
            if !builds.contains(&build.name) || is_peer && index > 0 {
                continue;
            }
            let column = if is_peer { contender } else { build.name };
            for &row in &rows {
                if row == "size" && index > 0 || row == "idle" && is_peer {
                    continue;
                }
                eprintln!("{contender} {row} {}", build.name);
                let image = match row {
                    "size" => Image::pair(sh, contender)?,
                    _ => Image::row(sh, contender, row, build)?,
                };
                if row == "size" {
                    let Sizes { flash, ram, block } =
                        image.sizes_over(&Image::pair(sh, "empty")?)?;
                    figures.extend(
                        SIZES.map(|size| (size.0, column)).into_iter().zip([flash, ram, block]),
                    );
                } else {
                    let operations = |load| if row == "yield" { 5 * load } else { 1 };
                    let cost = |load| anyhow::Ok(image.round(load)? / f64::from(operations(load)));
                    figures.insert((row, column), cost(1)?.round() as u32);
                    if !is_peer && index == 0 {
                        figures.insert((row, LOADED), cost(10)?.round() as u32);
                    }
                }
                if filter.has("trace") {
                    println!("\n### {contender} {row} {}\n", build.name);
                    if row == "size" { trace::symbols(&image)? } else { trace::round(&image)? }
                }
            }
        }
    }
    Ok(figures)
}

fn print_tables(figures: &Figures) {
    let show = |figure: Option<&u32>| figure.map_or(String::new(), u32::to_string);
    let cells = |row, columns: &[&'static str]| {
        let cells: Vec<_> = columns.iter().map(|&it| show(figures.get(&(row, it)))).collect();
        cells.join(" | ")
    };
    let peers = &CONTENDERS[1..];
    let measured = |row: &&Row| figures.keys().any(|key| key.0 == row.0);

    println!("\nCortex-M3 (mps2-an385), instructions for each operation, loop included.\n");
    println!("| | cokern | {} | best peer / cokern | target |", peers.join(" | "));
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for &(row, title, target) in ROWS.iter().chain(&SIZES).filter(measured) {
        let own = figures.get(&(row, "lto"));
        let best = peers.iter().filter_map(|&peer| figures.get(&(row, peer))).min();
        let ratio = own.zip(best).map(|(&own, &best)| f64::from(best) / f64::from(own));
        let ratio = ratio.map_or(String::new(), |ratio| format!("{ratio:.2}"));
        let target = match (own, target) {
            (Some(&own), Some(most)) if own > most => format!("{most}, missed by {}", own - most),
            _ => show(target.as_ref()),
        };
        println!("| {title} | {} | {} | {ratio} | {target} |", show(own), cells(row, peers));
    }

    if figures.keys().all(|key| peers.contains(&key.1)) {
        return;
    }
    println!(
        "\n| cokern | LTO | ten times the tasks | no LTO | opt-level \"s\" | RISC-V (rv32imac) |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for &(row, title, _) in ROWS.iter().filter(measured) {
        println!("| {title} | {} |", cells(row, &["lto", LOADED, "no-lto", "small", "riscv"]));
    }
}
