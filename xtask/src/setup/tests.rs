//! Set-up on imitations of machines, made of shell scripts.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Mutex, MutexGuard};

use xshell::{Shell, TempDir};

use super::{packages, targets};

const HAS_GDB: (&str, &str) = ("dpkg-query", "echo installed gdb; echo config-files wrk");
const ROOT: (&str, &str) = ("id", "echo 0");

struct Machine {
    sh: Shell,
    _dir: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Machine {
    /// A machine with these programs and no others, each of which logs how it was called.
    fn with(programs: &[(&str, &str)]) -> Self {
        // A script cannot run while another thread's child holds it open for writing.
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let sh = Shell::new().unwrap();
        let dir = sh.create_temp_dir().unwrap();
        sh.change_dir(dir.path());
        sh.set_var("PATH", dir.path());
        sh.set_var("COKERN_TARGETS", "");
        let basics =
            [("env", r#"/usr/bin/env "$@""#), ("timeout", r#"shift 2; "$@""#), ("test", "")];
        for (name, body) in basics.iter().chain(programs) {
            let script = format!("#!/bin/sh\necho {name} \"$*\" >>\"$PATH/calls\"\n{body}\n");
            sh.write_file(name, script).unwrap();
            fs::set_permissions(dir.path().join(name), Permissions::from_mode(0o755)).unwrap();
        }
        Self { sh, _dir: dir, _turn: turn }
    }

    fn calls(&self, program: &str) -> Vec<String> {
        let log = self.sh.read_file("calls").unwrap();
        let calls = log.lines().filter_map(|line| line.strip_prefix(program));
        calls.map(|args| args.trim().into()).collect()
    }
}

#[test]
fn without_permission_the_missing_packages_are_named() {
    let machine = Machine::with(&[HAS_GDB, ("id", "echo 1000"), ("sudo", "exit 1")]);
    packages::install(&machine.sh, &["gdb"]).unwrap();
    let error = packages::install(&machine.sh, &["gdb", "wrk", "curl"]).unwrap_err();
    assert!(error.to_string().ends_with("apt-get install wrk curl"));
}

#[test]
fn a_clashing_package_is_replaced_and_never_removed() {
    let apt_get = ("apt-get", "echo 'Remv qemu-utils [10.0]'; echo 'Inst qemu-system-x86 (7.2)'");
    let apt_cache = ("apt-cache", "echo 'qemu-utils | 1:7.2 | bookworm/main amd64 Packages'");
    let machine = Machine::with(&[HAS_GDB, ROOT, apt_get, apt_cache]);
    packages::install(&machine.sh, &["gdb", "qemu-system-x86"]).unwrap();
    let calls = machine.calls("apt-get");
    assert!(calls[2].ends_with("install --no-remove --allow-downgrades qemu-utils=1:7.2"));
    assert!(calls[3].ends_with("install --no-remove qemu-system-x86"));
}

#[test]
fn a_package_with_no_replacement_stops_the_install() {
    let machine =
        Machine::with(&[HAS_GDB, ROOT, ("apt-get", "echo Remv precious"), ("apt-cache", "")]);
    let error = packages::install(&machine.sh, &["wrk"]).unwrap_err();
    assert!(format!("{error:#}").ends_with("apt would remove precious"));
    assert!(machine.calls("apt-get").last().unwrap().contains("--simulate"));
}

#[test]
fn servers_are_kept_from_starting_and_the_policy_goes_even_after_a_failure() {
    let install = ("install", "/bin/cat >policy");
    let apt_get = ("apt-get", "/bin/sh policy; echo verdict $? >>calls; exit 1");
    let machine = Machine::with(&[HAS_GDB, ROOT, ("test", "exit 1"), install, apt_get, ("rm", "")]);
    packages::install(&machine.sh, &["redis-server"]).unwrap_err();
    assert_eq!(machine.calls("verdict")[0], "101");
    assert_eq!(machine.calls("rm"), ["/usr/sbin/policy-rc.d"]);
    machine.sh.cmd("/bin/sh").arg("policy").run().expect("other installs are not affected");
}

#[test]
fn targets_come_from_rustup_unless_it_fails_or_source_is_chosen() {
    let rustc = r#"case $1 in
        --print) echo "$PATH";;
        --version) echo rustc 1.2.3;;
        -) read source; [ -e added ];;
    esac"#;
    for (setting, rustup, asks_rustup, seeks_source) in [
        ("", ": >added", true, false),
        ("Source", ": >added", false, true),
        ("", "exit 124", true, true),
    ] {
        let machine =
            Machine::with(&[("rustc", rustc), ("rustup", rustup), ("micromamba", "exit 1")]);
        machine.sh.set_var("COKERN_TARGETS", setting);
        let result = targets::install(&machine.sh, &["thumbv6m-none-eabi"]);
        assert_eq!(machine.calls("rustup").len(), usize::from(asks_rustup));
        let fetched = machine.calls("micromamba").concat();
        assert_eq!(fetched.ends_with("rust-src=1.2.3"), seeks_source);
        let named =
            result.is_err_and(|error| error.to_string().ends_with("add thumbv6m-none-eabi"));
        assert_eq!(named, seeks_source);
    }
}
