//! `cokern-timeline`, and what it writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use rig::output::Output;

/// A slice's name, and its start and end in nanoseconds.
type Slice = (String, u64, u64);

/// The first run of a timeline.
pub struct Timeline {
    tracks: BTreeMap<String, Vec<Slice>>,
    /// The tracks that each arrow leaves and reaches.
    arrows: Vec<[String; 2]>,
}

impl Timeline {
    /// Checks that no task is in two states at once, and that each arrow joins two turns.
    pub fn read(sh: &Shell, path: &Path) -> Result<Self> {
        let mut events: Vec<Value> = serde_json::from_str(&sh.read_file(path)?)?;
        events.retain(|event| event["pid"] == 1);
        let of = |phase: &'static str| events.iter().filter(move |event| event["ph"] == phase);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let nanos = |value: &Value| (value.as_f64().unwrap_or_default() * 1000.0).round() as u64;
        let track = |event: &Value| {
            let label = of("M").find(|label| label["tid"] == event["tid"]);
            label.map(|label| text(&label["args"]["name"])).context("a track has no name")
        };

        let mut timeline = Self { tracks: BTreeMap::new(), arrows: Vec::new() };
        for event in of("X") {
            let (name, start) = (track(event)?, nanos(&event["ts"]));
            let slices = timeline.tracks.entry(name.clone()).or_default();
            let follows = slices.last().is_none_or(|last| last.2 == start);
            ensure!(follows || name == "processor", "{name} has a gap or an overlap at {event}");
            slices.push((text(&event["name"]), start, start + nanos(&event["dur"])));
        }
        let mut ids = BTreeSet::new();
        for (from, to) in of("s").zip(of("f")) {
            for end in [from, to] {
                let time = nanos(&end["ts"]);
                let holds =
                    |slice: &Slice| slice.0 == "running" && (slice.1..slice.2).contains(&time);
                ensure!(timeline.tracks[&track(end)?].iter().any(holds), "{end} is in no turn");
            }
            let id = from["id"].as_u64().filter(|&id| to["id"] == id && ids.insert(id));
            ensure!(id.is_some(), "{from} and {to} need a number of their own");
            timeline.arrows.push([track(from)?, track(to)?]);
        }
        Ok(timeline)
    }

    /// The lengths, in whole microseconds, of a track's slices of one name. There must be some.
    pub fn lengths(&self, track: &str, name: &str) -> Result<Vec<u64>> {
        let slices = self.tracks.get(track).into_iter().flatten().filter(|slice| slice.0 == name);
        let lengths: Vec<_> = slices.map(|slice| (slice.2 - slice.1 + 500) / 1000).collect();
        ensure!(!lengths.is_empty(), "no {name:?} on {track:?} in {:?}", self.tracks);
        Ok(lengths)
    }

    pub fn has_arrow(&self, from: &str, to: &str) -> Result<()> {
        let found = self.arrows.iter().any(|arrow| *arrow == [from, to]);
        ensure!(found, "no arrow from {from} to {to} in {:?}", self.arrows);
        Ok(())
    }
}

pub fn runs_on_the_host_become_timelines(sh: &Shell) -> Result<()> {
    const SENSOR: &str = "sensor (task 1, High)";
    const FILTER: &str = "filter (task 2, Normal)";
    rig::runner::install_timeline(sh)?;
    let dir = sh.create_temp_dir()?;
    let file = dir.path().join("timeline.json");
    let trace = |features, argument| {
        let run = "cargo run --quiet --example debugging --features".split(' ');
        Output::of(cmd!(sh, "cokern-timeline -o {file} {run...} {features} {argument}"))
    };

    let output = trace("trace", "spin")?;
    output.ended_with(Some(0))?.has(&["LONGEST NAME\n 1 2 ", "filter\n", "Open "])?;
    let timeline = Timeline::read(sh, &file)?;
    ensure!(timeline.lengths("processor", "filter")?.iter().any(|&micros| micros >= 300_000));
    timeline.lengths(FILTER, "waiting: Receive")?;
    timeline.has_arrow(SENSOR, FILTER)?;

    trace("trace", "sim")?.ended_with(Some(0))?;
    let (first, timeline) = (sh.read_file(&file)?, Timeline::read(sh, &file)?);
    let naps = timeline.lengths(SENSOR, "waiting: Sleep")?;
    ensure!(naps == [2000; 8], "in virtual time the sensor slept for {naps:?}");
    timeline.has_arrow("main (task 0, Normal)", SENSOR)?;
    trace("trace", "sim")?;
    ensure!(sh.read_file(&file)? == first, "a simulation's timeline should repeat");

    // Parallel runs, with more records than the buffer holds.
    let suite = "cargo test --quiet --features trace --test shared".split(' ');
    let suite =
        cmd!(sh, "cokern-timeline -o {file} {suite...} random_").env("COKERN_SEEDS", "0..5");
    Output::of(suite)?.ended_with(Some(0))?.has(&[" more\n"])?.lacks(&["damaged"])?;
    Timeline::read(sh, &file)?;

    // A flush moves to another stack, at whatever point the buffer fills.
    let suite = cmd!(sh, "cargo test --quiet --features trace --test shared --test inspect");
    Output::of(suite.env("COKERN_TRACE", "/dev/null"))?.ended_with(Some(0))?;

    trace("std", "sim")?.ended_with(Some(1))?.has(&["build with `--features cokern/trace`"])?;
    ensure!(sh.read_dir(dir.path())? == [file], "the records should have been removed");
    Ok(())
}

pub fn damaged_logs_and_bad_arguments_are_reported(sh: &Shell) -> Result<()> {
    rig::runner::install_timeline(sh)?;
    let dir = sh.create_temp_dir()?;
    let _inside = sh.push_dir(dir.path());
    let log = [
        "0.000010 cokern-trace 10 run 4 (cokern src/kernel/trace/on.rs:45)",
        r#"cokern-trace 20 spawn 5 Low "a \"b\"\\\n</script>""#,
        r#"0.1 INFO GET /cokern-trace 21 spawn 6 Low "forged""#,
        "cokern-trace 30 pause 4 50",
        "cokern-trace 110 run 5",
        "cokern-trace 12",
        "cokern-trace 18446744073709551615 pause 18446744073709551615 18446744073709551615",
    ];
    let output = Output::of(cmd!(sh, "cokern-timeline --log -").stdin(log.join("\r\n")))?;
    output.ended_with(Some(0))?.has(&["skipped 1 damaged", "50.0µs task 4"])?.lacks(&["forged"])?;
    let timeline = Timeline::read(sh, Path::new("timeline.json"))?;
    timeline.has_arrow("task 4", r#"a "b"\\n</script> (task 5, Low)"#)?;
    ensure!(timeline.lengths("processor", "writing the trace")? == [50]);

    for (arguments, message) in [
        ("", "there is nothing to read"),
        ("--log missing", "cannot read \"missing\""),
        ("--log timeline.json", "would replace the log"),
        ("no-such-program", "cannot run \"no-such-program\""),
        ("-o missing/out.json true", "cannot write beside"),
        ("false", "the command failed"),
    ] {
        let arguments = arguments.split_whitespace();
        Output::of(cmd!(sh, "cokern-timeline {arguments...}"))?
            .ended_with(Some(1))?
            .has(&[message])?;
    }
    Ok(())
}
