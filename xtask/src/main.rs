//! `cargo xtask`: tests, lints, benchmarks and boots every part of cokern.

mod area;
mod lint;
mod setup;

mod bench_firmware;
mod bench_host;
mod capi;
mod debug;
mod firmware;
mod image;
mod kernel;
mod net;
mod release;
mod tools;

use std::env;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use pico_args::Arguments;
use rig::{runner, shell};
use xshell::Shell;

use area::{Area, Boot};

const AREAS: &[Area] = &[
    kernel::AREA,
    tools::AREA,
    net::AREA,
    image::AREA,
    firmware::AREA,
    capi::AREA,
    debug::AREA,
    release::AREA,
    bench_host::AREA,
    bench_firmware::AREA,
];

const DEFAULT_BOARD: &str = "microvm";

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  test [AREA...]               run the tests
  lint [AREA...]               run rustfmt, clippy and rustdoc on each feature set and target
  bench [AREA...] [-- ARG...]  measure cokern beside its peers
  boot NAME [--board BOARD] [--release] [-- RUNNER_OPTION...]
                               build an image and boot it in QEMU
  capi --prefix DIR            install the C library
  trace ...                    turn a run into a timeline

Missing Debian packages and Rust targets are installed first. With COKERN_TARGETS=source,
targets are built from rust-src without asking rustup.";

fn main() -> ExitCode {
    match run(&env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &[String]) -> Result<()> {
    let (command, args) = args.split_first().with_context(help)?;
    match command.as_str() {
        "test" => test(args),
        "lint" => lint(args),
        "bench" => bench(args),
        "boot" => boot(args),
        "capi" => capi::command(&shell()?, args),
        "trace" => debug::command(&shell()?, args),
        "help" | "--help" | "-h" => {
            println!("{}", help());
            Ok(())
        }
        _ => bail!("there is no command `{command}`\n\n{}", help()),
    }
}

fn help() -> String {
    let areas = names(AREAS);
    format!("{USAGE}\n\nAreas:  {areas}\nBoards: {}", boards())
}

fn test(args: &[String]) -> Result<()> {
    let areas = select(args, "tests", |area| area.test.is_some())?;
    for_each(&areas, |sh, area| {
        setup::prepare(sh, area, &[area.packages])?;
        // No image may hang the tests, whether or not cargo calls it a test.
        if sh.var_os("COKERN_TIMEOUT").is_none() {
            sh.set_var("COKERN_TIMEOUT", "120");
        }
        area.test.map_or(Ok(()), |test| test(sh))
    })
}

fn lint(args: &[String]) -> Result<()> {
    let areas = select(args, "crates", |area| !area.crates.is_empty())?;
    for_each(&areas, |sh, area| {
        setup::prepare(sh, area, &[])?;
        lint::check(sh, area.crates)
    })
}

fn bench(args: &[String]) -> Result<()> {
    let (args, rest) = split_at_dashes(args);
    let areas = select(args, "benchmarks", |area| area.bench.is_some())?;
    for_each(&areas, |sh, area| {
        setup::prepare(sh, area, &[area.packages, area.bench_packages])?;
        area.bench.map_or(Ok(()), |bench| bench(sh, rest))
    })
}

fn boot(args: &[String]) -> Result<()> {
    let (args, runner_args) = split_at_dashes(args);
    let mut args = Arguments::from_vec(args.iter().map(Into::into).collect());
    let board: Option<String> = args.opt_value_from_str("--board")?;
    let release = args.contains("--release");
    let name: String = args.free_from_str().context("name the image to boot")?;
    let usual =
        if firmware::ONLY_HERE.contains(&&*name) { rig::board::USUAL } else { DEFAULT_BOARD };
    let request = Boot {
        board: board.as_deref().unwrap_or(usual).to_lowercase(),
        release,
        name,
        runner_args: runner_args.to_vec(),
    };
    if let Some(extra) = args.finish().first() {
        bail!("unexpected argument {extra:?}; the runner's options go after `--`");
    }

    let board = request.board.as_str();
    let found = AREAS.iter().find(|area| area.boards.contains(&board));
    let Some((area, boot)) = found.and_then(|area| Some((area, area.boot?))) else {
        bail!("there is no board `{board}`; choose from: {}", boards());
    };
    let sh = shell()?;
    setup::prepare(&sh, area, &[area.packages])?;
    runner::install(&sh)?;
    boot(&sh, &request)
}

/// The areas with these names or, given none, all that have `what`.
fn select(wanted: &[String], what: &str, has: fn(&Area) -> bool) -> Result<Vec<&'static Area>> {
    let able = || AREAS.iter().filter(|area| has(area));
    if wanted.is_empty() {
        return Ok(able().collect());
    }
    let find = |name: &String| {
        let name = name.to_lowercase().replace('-', "_");
        let found = able().find(|area| area.name == name);
        found.with_context(|| format!("no area `{name}` has {what}; these do: {}", names(able())))
    };
    wanted.iter().map(find).collect()
}

/// Works on every area, even after one fails, and ends with a summary.
fn for_each(areas: &[&Area], work: impl Fn(&Shell, &Area) -> Result<()>) -> Result<()> {
    let mut summary = String::new();
    let mut failed = Vec::new();
    for &area in areas {
        eprintln!("\n=== {} ===", area.name);
        let start = Instant::now();
        let verdict = match work(&shell()?, area) {
            Ok(()) => "ok".into(),
            Err(error) => {
                eprintln!("error: {error:#}");
                failed.push(area);
                format!("FAILED: {error}")
            }
        };
        let seconds = start.elapsed().as_secs();
        summary += &format!("\n{:<15}{seconds:>5} s  {verdict}", area.name);
    }
    eprintln!("{summary}");
    ensure!(failed.is_empty(), "failed: {}", names(failed));
    Ok(())
}

fn split_at_dashes(args: &[String]) -> (&[String], &[String]) {
    match args.iter().position(|arg| arg == "--") {
        Some(at) => (&args[..at], &args[at + 1..]),
        None => (args, &[]),
    }
}

fn names<'a>(areas: impl IntoIterator<Item = &'a Area>) -> String {
    let names: Vec<_> = areas.into_iter().map(|area| area.name).collect();
    names.join(" ")
}

fn boards() -> String {
    let boards: Vec<_> = AREAS.iter().flat_map(|area| area.boards).copied().collect();
    boards.join(" ")
}
