//! Task dumps, debuggers and traces: each test drives the real tool and reads what it prints.

mod c;
mod host;
mod images;
mod timeline;

rig::tests![
    host::a_panics_backtrace_ends_at_the_tasks_entry,
    host::gdb_shows_parked_tasks_live_and_in_a_core_file,
    host::frame_pointers_lead_to_the_tasks_entry,
    host::memcheck_finds_a_bug_and_nothing_else,
    host::the_sanitizer_finds_no_fault_in_sound_rust,
    timeline::runs_on_the_host_become_timelines,
    timeline::damaged_logs_and_bad_arguments_are_reported,
    c::the_tools_work_in_a_c_program,
    images::the_tools_work_on_every_board,
];
