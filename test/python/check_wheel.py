"""Installs the package as a user would, in a new environment outside the checkout, and tries it there.

usage: check_wheel.py WHEEL_OR_URL

That is the README's example, both commands, and the tests of this folder under the newest release of Triton.
"""

import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
NEWEST_TRITON = "triton==3.9.0"
MOST_BYTES = 25_000_000
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|dotptx)\.so|ld-linux|linux-vdso")


def pinned(*names):
    lines = "".join(path.read_text() for path in ROOT.glob("third_party/requirements-*.txt")).splitlines()
    return [line for line in lines if line.partition("==")[0] in names]


def check(package, folder):
    venv.create(folder / "venv", with_pip=True)
    commands = folder / "venv/bin"
    kept = {name: value for name, value in os.environ.items() if not re.match("DOTPTX|CUDA|CONDA|PYTHON|LD_|TRITON", name)}
    environment = kept | {"PATH": f"{commands}:/usr/bin:/bin", "XDG_CACHE_HOME": str(folder), "TRITON_HOME": str(folder)}

    def run(*words, env=environment):
        done = subprocess.run(words, cwd=folder, env=env, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(f"{done.stdout}\nfailed: {' '.join(map(str, words))}")
        return done.stdout

    tools = pinned("pytest", "pytest-xdist", "ml_dtypes")
    run(commands / "pip", "install", "--quiet", "--disable-pip-version-check", package, NEWEST_TRITON, *tools, env=os.environ)
    (folder / "example.py").write_text(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1])
    print(run("python", "example.py"))

    [installed] = folder.glob("venv/lib/*/site-packages/dotptx")
    for binary in [*installed.glob("bin/*"), *installed.glob("lib/*")]:
        assert all(map(SYSTEM_LIBRARIES.search, run("ldd", binary).splitlines())), (
            f"{binary.name} needs a library of this machine"
        )
    matmul = ROOT / "examples/matmul.ttir"
    assert "wgmma" in run("dotptx-opt", "--import=arch=90", "--select-mma", matmul)
    metadata = run("dotptx", "compile", matmul, "--arch", "90", "--emit", "cubin", "-o", "matmul.cubin", "--metadata", "-")
    assert str(folder / "venv") in metadata, "ptxas is not that of Triton's wheel"
    without_checkout = "pythonpath=test test/kernels bench"
    report = run("pytest", "--quiet", "--numprocesses=auto", "-o", without_checkout, ROOT / "test/python")
    print(report.splitlines()[-1])


def main(package):
    if os.path.exists(package):
        package = Path(package).resolve()
        print(f"{package.name}: {package.stat().st_size / 1e6:.1f} MB")
        assert package.stat().st_size < MOST_BYTES
    with tempfile.TemporaryDirectory() as folder:
        check(package, Path(folder).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:])
