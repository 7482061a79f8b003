"""What can be checked of other platforms from Linux. Slow: it compiles for Windows."""

import os
import subprocess

from reference import ROOT

WINDOWS = "x86_64-pc-windows-msvc"
# Their C code would need Microsoft's compiler, and checking links nothing.
C_LIBRARIES = ["aws_lc_0_48_0", "lzma", "onig", "zstd"]


def installed(name, *packages):
    prefix = (ROOT / "target").resolve() / name
    if not prefix.exists():
        create = ["micromamba", "create", "--quiet", "--yes", "--no-deps", "--prefix", prefix]
        subprocess.run([*create, "--channel", "conda-forge", *packages], check=True)
    return prefix


def test_the_workflow_is_valid():
    workflow = ROOT / ".github/workflows/build.yml"
    subprocess.run([installed("actionlint", "actionlint") / "bin/actionlint", workflow], check=True)


def test_all_code_and_tests_compile_for_windows_with_no_warning():
    sysroot = installed("windows", f"rust-std-{WINDOWS}=1.95")
    settings = [f'target.{WINDOWS}.rustflags=["--sysroot={sysroot}"]']
    settings += [f'target.{WINDOWS}.{name}.include=""' for name in C_LIBRARIES]
    chosen_by_its_build = '["universal", "aws_lc_has_native_private_seed"]'
    settings += [f"target.{WINDOWS}.{C_LIBRARIES[0]}.rustc-cfg={chosen_by_its_build}"]
    check = ["cargo", "clippy", "--locked", "--workspace", "--exclude", "tokmill-fuzz"]
    check += ["--all-targets", "--target", WINDOWS, *(f"--config={one}" for one in settings)]
    environment = os.environ | {"PYO3_NO_PYTHON": "1"}
    subprocess.run([*check, "--", "-D", "warnings"], check=True, cwd=ROOT, env=environment)
