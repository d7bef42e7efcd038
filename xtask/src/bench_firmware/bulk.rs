//! Bulk TCP into and out of the x86_64 image, by the wall clock, through QEMU's user networking.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use super::image::Image;
use super::plan::{Build, COKERN, PROFILES, X86};
use rig::server::Server;

const MEBIBYTES: usize = 32;
const PIECE: usize = 64 * 1024;
const RUNS: usize = 5;

pub fn print(sh: &Shell) -> Result<()> {
    let build = |profile| Image::bulk(sh, Build { processor: X86, contender: COKERN, profile });
    let images = PROFILES.into_iter().map(build).collect::<Result<Vec<_>>>()?;
    let columns = images.iter().map(|image| (image, COKERN)).chain([(&images[0], "raw")]);
    let mut samples = vec![Vec::new(); images.len() + 1];
    for _ in 0..RUNS {
        for ((image, server), samples) in columns.clone().zip(&mut samples) {
            samples.push(exchange(image, server)?);
        }
    }
    println!("\n| x86_64, MiB/s | cokern | no LTO | opt-level \"s\" | bare smoltcp loop |");
    println!("|---|--:|--:|--:|--:|");
    for (direction, title) in ["received", "sent"].into_iter().enumerate() {
        let median = |samples: &mut Vec<[f64; 2]>| {
            samples.sort_by(|a, b| a[direction].total_cmp(&b[direction]));
            format!("{:.0}", MEBIBYTES as f64 / samples[RUNS / 2][direction])
        };
        let cells: Vec<_> = samples.iter_mut().map(median).collect();
        println!("| bulk TCP, {MEBIBYTES} MiB {title} | {} |", cells.join(" | "));
    }
    Ok(())
}

/// Boots the image, and returns the seconds that it takes to receive, and to send.
fn exchange(image: &Image, server: &str) -> Result<[f64; 2]> {
    let Image { sh, path, .. } = image;
    let options = ["--timeout=120", "--qemu=-append", "--qemu", server];
    let running = Server::boot(sh, path, &options, "listening")?;

    let piece: Vec<u8> = (0..PIECE).map(|position| position as u8).collect();
    let (pieces, mut answer) = (MEBIBYTES * 1024 * 1024 / PIECE, vec![0; PIECE]);
    let mut stream = running.connect("")?;
    let start = Instant::now();
    (0..pieces).try_for_each(|_| stream.write_all(&piece))?;
    stream.shutdown(Shutdown::Write)?;
    stream.peek(&mut [0])?;
    let turn = Instant::now();
    for _ in 0..pieces {
        stream.read_exact(&mut answer).context("too few bytes came back")?;
        ensure!(answer == piece, "the wrong bytes came back");
    }
    let seconds = [turn - start, turn.elapsed()].map(|time| time.as_secs_f64());
    ensure!(stream.read(&mut answer)? == 0, "too many bytes came back");
    Ok(seconds)
}
