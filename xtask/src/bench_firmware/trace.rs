//! Shows where the instructions and the bytes go.

use std::collections::HashMap;

use anyhow::{Context, Result};
use xshell::cmd;

use super::image::Image;

/// Prints the symbols that take room, largest first.
pub fn symbols(image: &Image) -> Result<()> {
    let mut symbols = image.symbols()?;
    symbols.sort_by_key(|symbol| std::cmp::Reverse(symbol.size));
    for symbol in symbols.iter().filter(|symbol| symbol.size > 0) {
        println!("{:6} {} {}", symbol.size, symbol.kind, symbol.name);
    }
    Ok(())
}

/// Prints each instruction of one round, with its function and the source that it came from.
pub fn round(image: &Image) -> Result<()> {
    let Image { sh, path, .. } = image;
    let addresses = executed_in_a_round(image)?;

    let listing = cmd!(sh, "llvm-objdump --disassemble --no-show-raw-insn {path}").read()?;
    let instructions: HashMap<u32, &str> = listing
        .lines()
        .filter_map(|line| line.split_once(':'))
        .filter_map(|(at, text)| Some((u32::from_str_radix(at.trim(), 16).ok()?, text)))
        .collect();
    let questions: String = addresses.iter().map(|at| format!("{at:#x}\n")).collect();
    let answers = cmd!(sh, "llvm-symbolizer --obj={path}").stdin(questions).read()?;
    let mut symbols = image.symbols()?;
    symbols.retain(|symbol| symbol.size > 0);

    let mut previous = "";
    for (index, (&at, frames)) in addresses.iter().zip(answers.split("\n\n")).enumerate() {
        // The lowest bit of a Thumb function's address is set.
        let owner = symbols.iter().find(|it| at.wrapping_sub(it.address & !1) < it.size);
        let function = owner.map_or("?", |symbol| &symbol.name);
        if std::mem::replace(&mut previous, function) != function {
            println!("{function}:");
        }
        // Lines alternate between a function and its place, from the innermost outwards.
        let places = frames.lines().skip(1).step_by(2).filter(|place| !place.contains("/library/"));
        let places = places.filter_map(|place| place.rsplit('/').next()?.rsplit_once(':'));
        let places: Vec<_> = places.map(|(line, _column)| line).take(4).collect();
        let text = instructions.get(&at).and_then(|text| text.split(['<', '@']).next());
        let text = text.unwrap_or("?").trim().replace('\t', " ");
        println!("{:4} {at:8x}  {text:44} {}", index + 1, places.join(" < "));
    }
    Ok(())
}

/// A round's worth of addresses from late in a pass, out of QEMU's log of every instruction.
fn executed_in_a_round(image: &Image) -> Result<Vec<u32>> {
    let log = image.path.with_extension("log");
    let name = log.to_str().context("the path is not UTF-8")?;
    image.run(&["-singlestep", "-d", "exec,nochain", "-D", name])?;
    let mut executed = Vec::new();
    for line in image.sh.read_file(&log)?.lines() {
        match line.strip_prefix("Trace").and_then(|line| line.split('/').nth(1)) {
            Some(at) => executed.push((u32::from_str_radix(at, 16)?, line.ends_with("pass_ends"))),
            // QEMU gave up the instruction that it has just logged, and will run it again.
            None => drop(executed.pop()),
        }
    }
    image.sh.remove_path(log)?;

    let length = image.round(1)?.round() as usize;
    let end = executed.iter().position(|&(_, has_ended)| has_ended).context("no pass ended")?;
    Ok(executed[end - 4 * length..][..length].iter().map(|&(at, _)| at).collect())
}
