//! AddressSanitizer, overflows and gdb in a program whose `main` is not Rust's.

use anyhow::Result;
use xshell::{Shell, cmd};

use rig::output::Output;

pub fn the_tools_work_in_a_c_program(sh: &Shell) -> Result<()> {
    let dir = sh.create_temp_dir()?;
    let prefix = dir.path();
    cmd!(sh, "cargo xtask capi --prefix {prefix}").run()?;
    let (include, lib) = (prefix.join("include"), prefix.join("lib"));
    let compile = || {
        cmd!(sh, "g++ -g -O1 tests/system/tests/debugging/subject.cpp -I {include} -pthread")
            .quiet()
    };
    let (archive, subject) = (lib.join("libcokern.a"), prefix.join("subject"));
    let shared = lib.join("libcokern.so");
    let run = |fault| cmd!(sh, "{subject} {fault}").env("LD_LIBRARY_PATH", &lib);
    let overflow = ["cokern: stack overflow in task 2 ", "262144-byte stacks"];

    for library in [&archive, &shared] {
        compile().arg(library).arg("-o").arg(&subject).run()?;
        Output::of(run("overflow"))?.ended_with(None)?.has(&overflow)?;
        let _path = sh.push_env("LD_LIBRARY_PATH", &lib);
        let gdb = Output::of_gdb(sh, &[&subject], &["run abort", "cokern tasks", "cokern bt 1"])?;
        gdb.has(&["2 2 Normal running"])?
            .has_task_backtrace("Task 1", &["throw_from", "bystander"])?;
        let memcheck = Output::of(cmd!(sh, "valgrind --quiet {subject} clean"))?;
        memcheck.has(&["done"])?.lacks(&["=="])?;

        compile().arg("-fsanitize=address").arg(library).arg("-o").arg(&subject).run()?;
        // With this option, locals are on a fake stack that must follow each switch.
        for options in ["detect_stack_use_after_return=0", "detect_stack_use_after_return=1"] {
            let run = |fault| Output::of(run(fault).env("ASAN_OPTIONS", options));
            run("clean")?.ended_with(Some(0))?.has(&["is intact", "done"])?.lacks(&["=="])?;
            let report =
                ["stack-buffer-overflow", "write_past_the_end", "culprit", "'on_the_task_stack'"];
            run("overrun")?.ended_with(Some(1))?.has(&report)?;
            run("overflow")?.has(&overflow)?;
        }
    }
    Ok(())
}
