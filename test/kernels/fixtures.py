"""The stored TTIR of every case, from the oldest and the newest Triton that dotptx reads.

    python test/kernels/fixtures.py [PYTHON...]

rewrites what is out of date. Each PYTHON must have a Triton release, NumPy and ml_dtypes; for a release
that none of them has, a temporary environment is made.
"""

import functools
import hashlib
import inspect
import json
import lzma
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

from cases import CASES
from launch import RELEASES, Case, Launch

FOLDER = Path(__file__).parent / "fixtures"
FORMAT = 1


@functools.cache
def stored(topic: str) -> dict[str, dict[str, Any]]:
    """A digest and the TTIR, by release and then by case. The releases share a file, as they compress well together."""
    path = FOLDER / f"{topic}.json.xz"
    data = json.loads(lzma.decompress(path.read_bytes())) if path.exists() else {}
    return data["releases"] if data.get("format") == FORMAT else {}


@functools.cache
def source_text(function: Any) -> str:
    """The text of a kernel's function, and of the kernels that it calls."""
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    return inspect.getsource(function) + "".join(source_text(kernel.fn) for kernel in named if hasattr(kernel, "fn"))


def digest(launch: Launch) -> str:
    """Changes with anything but line numbers that would change the TTIR."""
    options = (launch.warps, launch.frontend_cc, launch.debug, launch.optimised)
    facts = (source_text(launch.kernel.fn), list(launch.signature()), launch.constexprs, *options)
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def ttir(case: Case, launch: Launch, release: str) -> str:
    entry = stored(case.topic).get(release, {}).get(case.name)
    if not entry or entry["digest"] != digest(launch):
        raise LookupError(f"the stored TTIR of {case.name} is out of date; run test/kernels/fixtures.py")
    return entry["ttir"]


def rewrite_topic(topic: str, release: str, make_ttir: Any) -> None:
    """One stale case renews the whole topic, so that all line numbers are of one revision."""
    launches = {c.name: c.build() for c in CASES.values() if c.topic == topic and release in c.releases}
    known = {name: entry["digest"] for name, entry in stored(topic).get(release, {}).items()}
    if known == {name: digest(launch) for name, launch in launches.items()}:
        return
    entries = {}
    for name, launch in launches.items():
        try:
            entries[name] = {"digest": digest(launch), "ttir": make_ttir(launch)}
        except Exception as error:
            raise SystemExit(f"Triton {release} refuses {name}: {error}\n{error.__cause__ or ''}") from error
    text = json.dumps({"format": FORMAT, "releases": stored(topic) | {release: entries}}, sort_keys=True)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{topic}.json.xz").write_bytes(lzma.compress(text.encode(), preset=9))
    print(f"{topic}: {len(entries)} cases from Triton {release}")


def rewrite_with_this_triton() -> None:
    import frontend

    for topic in sorted({case.topic for case in CASES.values()}):
        rewrite_topic(topic, frontend.RELEASE, frontend.ttir)


def release_of(python: str) -> str:
    script = "import importlib.metadata as m; print(m.version('triton'))"
    version = subprocess.run([python, "-c", script], capture_output=True, text=True, check=False).stdout
    return ".".join(version.split(".")[:2])


def main(pythons: list[str]) -> None:
    found = {release_of(python): python for python in [sys.executable, *pythons]}
    for release in RELEASES:
        with tempfile.TemporaryDirectory() as folder:
            python = found.get(release, f"{folder}/bin/python")
            if release not in found:
                print(f"installing Triton {release}, NumPy and ml_dtypes into a temporary environment")
                venv.create(folder, with_pip=True)
                packages = [f"triton=={release}.0", "numpy", "ml_dtypes"]
                subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
            if subprocess.run([python, __file__, "--this-triton"], check=False).returncode:
                raise SystemExit(1)


if __name__ == "__main__":
    rewrite_with_this_triton() if sys.argv[1:] == ["--this-triton"] else main(sys.argv[1:])
