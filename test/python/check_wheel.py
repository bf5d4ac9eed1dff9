"""Installs the package as a user would, in new environments outside the checkout, and tries it there.

usage: check_wheel.py WHEEL [wheel|tests|old-glibc|git]...

Each installation runs the README's example, an estimate and both commands.
  wheel      installs the wheel, with the newest release of Triton;
  tests      runs the tests of this folder on that;
  old-glibc  tries it with the oldest Python, Triton and glibc that it serves;
  git        builds and installs the package from the URL of a repository.
"""

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
OLD_SYSTEM = ROOT / ".deps/manylinux"
OLD_GLIBC = re.search(r"^WHEEL_GLIBC=(\S+)", (ROOT / "third_party/pins.sh").read_text(), re.MULTILINE)[1]
NEWEST_TRITON = "triton==3.9.0"
MOST_BYTES = 25_000_000
MATMUL = ROOT / "examples/matmul.ttir"
ESTIMATE = f"""
import os
a, b, c = np.zeros((3, 512, 512), np.float16)
estimate = dotptx.estimate({str(MATMUL)!r}, (4, 4), a, b, c, 512, 512, 512, gpu="H100")
assert 1 < estimate.microseconds < 100
assert dotptx.compile({str(MATMUL)!r}, arch=90).cubin.startswith(b"\\x7fELF")
print(f"an estimated {{estimate.microseconds:.1f}} us, on {{os.confstr('CS_GNU_LIBC_VERSION')}}")
"""


def pinned(*names):
    lines = "".join(path.read_text() for path in ROOT.glob("third_party/requirements-*.txt")).splitlines()
    return [line for line in lines if line.partition("==")[0] in names]


class Environment:
    def __init__(self, folder, python=sys.executable, loader=()):
        self.folder, self.loader, self.commands = folder, loader, folder / "venv/bin"
        kept = {name: value for name, value in os.environ.items() if not re.match("DOTPTX|CUDA|CONDA|PYTHON|LD_|TRITON", name)}
        self.env = kept | {"PATH": f"{self.commands}:/usr/bin:/bin", "XDG_CACHE_HOME": str(folder), "TRITON_HOME": str(folder)}
        folder.mkdir()
        self.run(python, "-m", "venv", "venv")

    def run(self, *words, env=None):
        done = subprocess.run(words, cwd=self.folder, env=env or self.env, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(f"{done.stdout}\nfailed: {' '.join(map(str, words))}")
        return done.stdout

    def pip(self, *words):
        self.run(self.commands / "pip", "--quiet", "--disable-pip-version-check", *words, env=os.environ)

    def try_package(self):
        """Returns what the estimate says."""
        example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
        (self.folder / "example.py").write_text(example + ESTIMATE)
        output = self.run(*self.loader, self.commands / "python", "example.py")
        assert "tcgen05.mma" in output

        # The scripts start their programs with the machine's own loader.
        programs = next(self.folder.glob("venv/lib/*/site-packages/dotptx/bin")) if self.loader else self.commands
        assert "wgmma" in self.run(*self.loader, programs / "dotptx-opt", "--import=arch=90", "--select-mma", MATMUL)
        to_cubin = ["--arch", "100", "--emit", "cubin", "-o", "matmul.cubin", "--metadata", "-"]
        metadata = self.run(*self.loader, programs / "dotptx", "compile", MATMUL, *to_cubin)
        assert str(self.folder / "venv") in metadata, "ptxas is not that of Triton's wheel"
        return output.splitlines()[-1]


def check_contents(wheel):
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB")
    assert wheel.stat().st_size < MOST_BYTES
    names = zipfile.ZipFile(wheel).namelist()
    assert "dotptx/py.typed" in names
    assert not [name for name in names if ".libs/" in name], "auditwheel had to add libraries of this machine"


def run_tests(environment):
    environment.pip("install", *pinned("pytest", "pytest-xdist", "ml_dtypes"))
    without_checkout = "pythonpath=test test/kernels bench"
    report = environment.run("pytest", "--quiet", "--numprocesses=auto", "-o", without_checkout, ROOT / "test/python")
    return report.splitlines()[-1]


def try_on_old_glibc(wheel, folder):
    if not OLD_SYSTEM.exists():
        sys.exit(f"glibc {OLD_GLIBC} comes from conda-forge; install micromamba, mamba or conda")
    assert f"manylinux_{OLD_GLIBC.replace('.', '_')}_" in wheel.name
    libraries = OLD_SYSTEM / "sysroot/lib64"
    loader = [libraries / f"ld-{OLD_GLIBC}.so", "--inhibit-cache", "--library-path", f"{libraries}:{OLD_SYSTEM}/lib"]
    environment = Environment(folder, OLD_SYSTEM / "bin/python", loader)
    environment.pip("install", "--no-compile", wheel, *pinned("triton"))
    report = environment.try_package()
    assert report.endswith(f"glibc {OLD_GLIBC}"), report
    return report


def try_from_git(environment):
    """The repository is a new one, so that it has the changes that are not yet committed."""
    repository = environment.folder / "dotptx.git"
    git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    environment.run("git", "init", "--quiet", "--bare", repository)
    environment.run(*git, "add", "--all")
    environment.run(*git, "commit", "--quiet", "--no-gpg-sign", "--message=The working tree")
    environment.pip("uninstall", "--yes", "dotptx")
    environment.pip("install", f"git+{repository.as_uri()}", NEWEST_TRITON)
    return environment.try_package()


def main(wheel, *checks):
    wheel, known = Path(wheel).resolve(), {"wheel", "tests", "old-glibc", "git"}
    checks = set(checks) or known
    if not checks <= known:
        sys.exit(__doc__)
    check_contents(wheel)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        environment = Environment(folder / "new") if checks != {"old-glibc"} else None
        if checks & {"wheel", "tests"}:
            environment.pip("install", wheel, NEWEST_TRITON)
            print("from the wheel:", environment.try_package(), flush=True)
        if "tests" in checks:
            print(run_tests(environment), flush=True)
        if "old-glibc" in checks:
            print("on an old system:", try_on_old_glibc(wheel, folder / "old"), flush=True)
        if "git" in checks:
            print("from git:", try_from_git(environment))


if __name__ == "__main__":
    main(*sys.argv[1:])
