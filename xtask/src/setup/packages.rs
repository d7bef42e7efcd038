//! Debian packages.

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

/// Installs those that are missing if this user may, and otherwise names them.
pub fn install(sh: &Shell, wanted: &[&str]) -> Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }
    let format = "${db:Status-Status} ${Package}\n";
    let query = cmd!(sh, "dpkg-query --show --showformat={format}");
    let Ok(known) = query.ignore_stderr().read() else {
        let wanted = wanted.join(" ");
        eprintln!("This is not Debian. Going on, but this needs what Debian calls: {wanted}");
        return Ok(());
    };
    let installed =
        |name: &str| known.lines().any(|line| line.strip_prefix("installed ") == Some(name));
    let missing: &Vec<_> = &wanted.iter().copied().filter(|name| !installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }

    let advice = format!("packages are missing; run: sudo apt-get install {}", missing.join(" "));
    let sudo: &[&str] = if cmd!(sh, "id -u").read()? == "0" {
        &[]
    } else if cmd!(sh, "sudo -n true").quiet().ignore_stderr().run().is_ok() {
        &["sudo", "-n"]
    } else {
        bail!(advice);
    };
    without_services(sh, sudo, || apt_install(sh, sudo, missing)).context(advice)
}

/// Keeps packages from starting their servers, unless the machine has a policy of its own.
fn without_services(sh: &Shell, sudo: &[&str], work: impl Fn() -> Result<()>) -> Result<()> {
    let policy = "/usr/sbin/policy-rc.d";
    if cmd!(sh, "test -e {policy}").quiet().run().is_ok() {
        return work();
    }
    // It refuses only our own installs, so it is harmless if an interrupted run leaves it behind.
    let script = "#!/bin/sh\n[ -z \"$COKERN_SETUP\" ] || exit 101\n";
    cmd!(sh, "env {sudo...} install -m755 /dev/stdin {policy}").stdin(script).quiet().run()?;
    let result = work();
    cmd!(sh, "env {sudo...} rm {policy}").quiet().run()?;
    result
}

/// Installs without ever removing a package.
fn apt_install(sh: &Shell, sudo: &[&str], packages: &[&str]) -> Result<()> {
    eprintln!("Installing {}", packages.join(" "));
    let settings = ["DEBIAN_FRONTEND=noninteractive", "LC_ALL=C", "COKERN_SETUP=1"];
    let apt = || {
        let apt = cmd!(sh, "env {sudo...} env {settings...} apt-get");
        apt.args(["-qq", "--no-install-recommends", "-oDPkg::Lock::Timeout=600"])
    };
    if apt().arg("update").ignore_stdout().quiet().run().is_err() {
        eprintln!("Going on with the package lists that this machine has.");
    }

    // A package from a source that is no longer listed (qemu-utils from backports, say) can clash
    // with its siblings. apt would remove it; moving it to the listed version keeps it.
    let plan = apt().args(["install", "--simulate"]).args(packages).read()?;
    let mut replacements = Vec::new();
    for package in removals(&plan) {
        let versions = cmd!(sh, "apt-cache madison {package}").read()?;
        let version = versions.split('|').nth(1);
        let version = version.with_context(|| format!("apt would remove {package}"))?;
        replacements.push(format!("{package}={}", version.trim()));
    }

    // apt's chatter is dropped, because standard output is for results.
    let install = || apt().args(["install", "--no-remove"]).ignore_stdout().quiet();
    if !replacements.is_empty() {
        eprintln!("Changing versions to match: {}", replacements.join(" "));
        install().arg("--allow-downgrades").args(replacements).run()?;
    }
    Ok(install().args(packages).run()?)
}

/// The packages that a simulated run of apt removes.
fn removals(plan: &str) -> impl Iterator<Item = &str> {
    plan.lines().filter_map(|line| line.strip_prefix("Remv ")?.split(' ').next())
}
