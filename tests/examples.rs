//! The kernel's examples print what they promise.

use std::process::Command;

fn output_of(example: &str) -> String {
    let output = Command::new(env!("CARGO"))
        .args(["run", "--quiet", "--example", example])
        .env_remove("RUST_BACKTRACE")
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

#[test]
fn the_demo_interleaves_two_sleepers() {
    let output = output_of("demo");
    let steps: Vec<(&str, u32)> = output
        .lines()
        .filter_map(|line| line.strip_prefix('[')?.split_once("ms] "))
        .map(|(millis, step)| (step, millis.trim().parse().unwrap()))
        .collect();
    let expected = [("A-1", 0), ("B-1", 0), ("B-2", 100), ("A-2", 200), ("B-3", 200)];
    assert_eq!(steps.len(), expected.len(), "{output}");
    for ((step, millis), (name, earliest)) in steps.into_iter().zip(expected) {
        assert!(step == name && millis >= earliest, "{output}");
    }
}

#[test]
fn the_pipeline_runs_a_day_in_virtual_time() {
    assert!(output_of("pipeline").starts_with("1440 readings, then silence at 86490s\n"));
}

#[test]
fn a_seed_search_finds_the_race() {
    let output = output_of("race");
    let lines = ["in the default order: Ok(())", "failed under seed ", "passes under 1000 seeds"];
    assert!(lines.iter().all(|line| output.contains(line)), "{output}");
}
