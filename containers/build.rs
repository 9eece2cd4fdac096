//! Compiles the guest as a static program, for the binary to carry.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const FLAGS: &str = "--edition=2024 -Copt-level=2 -Cpanic=abort -Cstrip=symbols -Ctarget-feature=+crt-static";

fn main() {
    let variable = |name| env::var(name).expect("cargo sets this for build scripts");
    let guest = PathBuf::from(variable("OUT_DIR")).join("guest");
    println!("cargo::rerun-if-changed=guest/src");
    println!("cargo::rustc-env=GUEST_FLAGS={FLAGS}");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return fs::write(guest, []).expect("OUT_DIR is writable");
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(FLAGS.split(' ')).args(["--target", &variable("TARGET"), "guest/src/main.rs", "-o"]).arg(guest);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let built = rustc.status().is_ok_and(|status| status.success());
    assert!(built, "cannot build the static guest; install the static C library (glibc-static on Fedora)");
}
