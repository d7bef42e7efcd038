//! Prints Markdown tables: `c-bench [yield] [hiredis] [libpq]`, or with no argument, all three.

use cokern_c_tests::{Linking, Postgres, Program, Redis};

const BENCHMARKS: [(&str, fn()); 3] = [("yield", yields), ("hiredis", hiredis), ("libpq", libpq)];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    if let Some(unknown) =
        wanted.iter().find(|name| BENCHMARKS.iter().all(|(known, _)| known != name))
    {
        eprintln!("no benchmark is called {unknown:?}: there are yield, hiredis and libpq");
        std::process::exit(2);
    }
    for (name, benchmark) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|other| other == name) {
            benchmark();
            println!();
        }
    }
}

/// Runs the programs in turn. For each, returns the median of each number that it prints.
fn medians<const N: usize>(
    programs: &[Program; N],
    arguments: &[&str],
    runs: usize,
) -> [Vec<f64>; N] {
    let mut outputs = [const { Vec::<Vec<f64>>::new() }; N];
    for _ in 0..runs {
        for (program, outputs) in programs.iter().zip(&mut outputs) {
            let output = program.run(arguments);
            outputs.push(output.split_whitespace().map(|word| word.parse().unwrap()).collect());
        }
    }
    outputs.map(|outputs| {
        let median = |column: usize| {
            let mut values: Vec<_> = outputs.iter().map(|output| output[column]).collect();
            values.sort_by(f64::total_cmp);
            values[runs / 2]
        };
        (0..outputs[0].len()).map(median).collect()
    })
}

fn yields() {
    let cokern = |linking| Program::build(&["bench/c/yield.c"], linking, &[]);
    let boost = |fiber, context| {
        Program::build(&["bench/c/yield.cpp"], Linking::Threads, &["-DNDEBUG", fiber, context])
    };
    let programs = [
        cokern(Linking::Shared),
        boost("-lboost_fiber", "-lboost_context"),
        cokern(Linking::Static),
        boost("-l:libboost_fiber.a", "-l:libboost_context.a"),
    ];
    println!(
        "| yield, ns | libcokern.so | Boost.Fiber, shared | ratio | libcokern.a | Boost.Fiber, static | ratio |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for tasks in ["2", "100", "10000"] {
        print!("| {tasks} tasks |");
        for pair in medians(&programs, &[tasks], 9).chunks(2) {
            let (ours, theirs) = (pair[0][0], pair[1][0]);
            print!(" {ours:.1} | {theirs:.1} | {:.1}x |", theirs / ours);
        }
        println!();
    }
}

fn hiredis() {
    let redis = Redis::start();
    let programs = [Linking::Shared, Linking::Threads]
        .map(|linking| Program::build(&["capi/tests/c/hiredis.c"], linking, &["hiredis"]));
    let [ours, theirs] = medians(&programs, &[&redis.port.to_string(), "1000", "200"], 5);
    println!(
        "| 1,000 hiredis clients, a BLPOP and 200 INCRs each | coroutines | a thread each | share |"
    );
    println!("|---|--:|--:|--:|");
    let rows =
        ["client CPU, ms", "peak resident memory, KiB", "that, with kernel stacks and page tables"];
    for ((row, ours), theirs) in rows.iter().zip(ours).zip(theirs) {
        println!("| {row} | {ours:.0} | {theirs:.0} | {:.2} |", ours / theirs);
    }
}

fn libpq() {
    let postgres = Postgres::start();
    let program = [Program::build(&["capi/tests/c/libpq.c"], Linking::Shared, &["libpq"])];
    println!("| libpq connections on one thread, each in `pg_sleep(1)` | seconds |\n|---|--:|");
    for clients in ["1", "50"] {
        println!(
            "| {clients} | {:.3} |",
            medians(&program, &[&postgres.connection, clients], 3)[0][0]
        );
    }
}
