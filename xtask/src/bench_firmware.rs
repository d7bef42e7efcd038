//! cokern beside its peers on bare metal, in instructions and bytes.

mod bulk;
mod image;
mod plan;
mod table;
mod trace;

use std::thread;

use anyhow::{Context, Result, bail, ensure};
use xshell::Shell;

use crate::area::{Area, Crate};
use image::{DIRECTORY, Image};
use plan::{ARM, Build, COKERN, Figures, Filter, Key, LTO, RISCV, ROWS, SIZES, WORKLOADS, X86};

pub const AREA: Area = Area {
    name: "bench_firmware",
    packages: &["binutils", "qemu-system-arm", "qemu-system-misc", "qemu-system-x86"],
    bench_packages: &["gcc-arm-none-eabi", "libnewlib-dev", "llvm"],
    crates: &[
        Crate {
            dir: DIRECTORY,
            targets: &[ARM.target],
            features: &["cokern,empty,freertos,workloads", "embassy,workloads", "lilos,workloads"],
            args: &[],
        },
        Crate {
            dir: DIRECTORY,
            targets: &[RISCV.target],
            features: &["cokern"],
            args: &["--bin=rows-cokern"],
        },
        Crate {
            dir: DIRECTORY,
            targets: &[X86.target],
            features: &["bulk"],
            args: &["--bin=rows-cokern", "--bin=bulk-cokern"],
        },
    ],
    test: Some(test),
    bench: Some(bench),
    ..Area::EMPTY
};

const USAGE: &str = "\
Words after `--` narrow the run, in any order:
  rows        yield signal queue message semaphore mutex timeout interrupt idle size
  workloads   pipeline tree select lock churn cancel deep feed drivers bulk
  contenders  cokern embassy lilos freertos
  processors  arm riscv x86
  profiles    lto no-lto small
  trace       print the instructions of each row and workload, and the symbols of `size`
  budgets     measure the rows in budgets.txt again, and rewrite the budgets that `cargo xtask test` holds it to";

const BUDGETS: &str = "bench/firmware/budgets.txt";
/// This leaves room for another compiler's choices.
const MARGIN_PERCENT: u32 = 3;

fn bench(sh: &Shell, args: &[String]) -> Result<()> {
    let known = Filter(plan::words().chain(["trace", "budgets"]).map(Into::into).collect());
    if let Some(word) = args.iter().find(|word| !known.has(word)) {
        bail!("unknown word {word:?}\n{USAGE}");
    }
    let filter = Filter(args.to_vec());
    if filter.has("budgets") {
        ensure!(args.len() == 1, "`budgets` takes no other word");
        let lines = measure_budgeted(sh)?.into_iter().map(|(row, _, now)| format!("{row} {now}\n"));
        return Ok(sh.write_file(BUDGETS, lines.collect::<String>())?);
    }
    table::print(&measure(sh, filter.builds(), &filter)?);
    if filter.has_row("bulk") && filter.has_processor(X86) {
        bulk::print(sh)?;
    }
    Ok(())
}

fn test(sh: &Shell) -> Result<()> {
    let mut faults = Vec::new();
    for (row, budget, figure) in measure_budgeted(sh)? {
        if figure * 100 > budget * (100 + MARGIN_PERCENT) {
            faults.push(format!("{row} takes {figure}, over its budget of {budget}"));
        }
    }
    let symbols = Image::pair(sh, COKERN)?.symbols()?;
    let formatting = symbols.iter().filter(|symbol| symbol.name.contains("core::fmt"));
    faults.extend(formatting.map(|symbol| format!("the two-task program has {}", symbol.name)));
    ensure!(
        faults.is_empty(),
        "{}\n`cargo xtask bench bench_firmware -- budgets` accepts a cost that is meant",
        faults.join("\n")
    );
    Ok(())
}

/// Each row that has a budget on Cortex-M3, with that and its figure now.
fn measure_budgeted(sh: &Shell) -> Result<Vec<(String, u32, u32)>> {
    let text = sh.read_file(BUDGETS)?;
    let budgets: Vec<_> = text.lines().filter_map(|line| line.split_once(' ')).collect();
    let words = budgets.iter().map(|&(row, _)| row).chain([COKERN, ARM.name, LTO, "size"]);
    let filter = Filter(words.map(Into::into).collect());
    let figures = measure(sh, filter.builds(), &filter)?;
    table::print(&figures);
    let compare = |(row, budget): (&str, &str)| {
        let found = figures.iter().find(|(key, _)| key.row == row && key.load == 1);
        Ok((row.into(), budget.parse()?, *found.with_context(|| format!("no row is {row:?}"))?.1))
    };
    budgets.into_iter().map(compare).collect()
}

/// Counts do not depend on the host's load, so the builds are measured side by side.
fn measure(sh: &Shell, builds: impl Iterator<Item = Build>, filter: &Filter) -> Result<Figures> {
    rig::runner::install(sh)?;
    let empty = &Image::pair(sh, "empty")?.footprint()?;
    thread::scope(|scope| {
        let start = |build| {
            let sh = sh.clone();
            scope.spawn(move || measure_build(&sh, build, filter, *empty))
        };
        let mut figures = Figures::new();
        for thread in builds.map(start).collect::<Vec<_>>() {
            figures.extend(thread.join().expect("it returns its errors")?);
        }
        Ok(figures)
    })
}

fn measure_build(sh: &Shell, build: Build, filter: &Filter, empty: [u32; 2]) -> Result<Figures> {
    let mut figures = Figures::new();
    let mut count = |image: &Image, row, load, argument: String, operations: u32| {
        let (spent, counted) = image.count(&argument)?;
        let cost = f64::from(spent) / f64::from(counted * operations);
        figures.insert(Key { row, load, build }, cost.round() as u32);
        if filter.has("trace") && load == 1 {
            // A log of every instruction is slow, so it is of a shorter run.
            let argument = argument.replace("=1000", "=100");
            println!("\n### {row} {build}\n\n{}", trace::instructions(image, &argument)?);
        }
        anyhow::Ok(())
    };
    let is_wanted = |row| filter.has_row(row) && build.has(row);

    for row in ROWS.iter().map(|row| row.name).filter(|row| is_wanted(row)) {
        let image = Image::row(sh, row, build)?;
        for load in if build.contender == COKERN { &[1, 10][..] } else { &[1] } {
            let operations = if row == "yield" { 5 * load } else { 1 };
            count(&image, row, *load, load.to_string(), operations)?;
        }
    }
    let workloads: Vec<_> = WORKLOADS.iter().filter(|it| is_wanted(it.name)).collect();
    if !workloads.is_empty() {
        let image = Image::workloads(sh, build)?;
        for (workload, load) in workloads.iter().flat_map(|it| [(it, 1), (it, 10)]) {
            let argument = format!("{}={}", workload.name, workload.size * load);
            count(&image, workload.name, load, argument, 1)?;
        }
    }
    if is_wanted("size") {
        let image = Image::pair(sh, build.contender)?;
        let sizes = image.sizes_over(empty)?;
        let keys = SIZES.iter().map(|size| Key { row: size.name, load: 1, build });
        figures.extend(keys.zip(sizes));
        if filter.has("trace") {
            println!("\n### size {build}\n\n{}", trace::symbols(&image)?);
        }
    }
    Ok(figures)
}
