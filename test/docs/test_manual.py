"""Runs the commands of the README and the manual, each page in one shell, and follows their links.

A `sh` block must succeed. A `console` block has commands after `$ `, each of which must print what follows it, where
`...` stands for anything. A block with no language is taken for one of these if it looks so.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = r"(\w+=\S+ )*(dotptx(-opt)?|make|cmake|cc|pip|python3?|pytest|tar|(build|third_party|\.ci)/\S+)( |$)"
MOCK_GPU = f"MOCK_CUDA_CC=90 LD_LIBRARY_PATH={shlex.quote(str(ROOT / 'build/test/mock'))} "
MAKE = f"make -s -C {shlex.quote(str(ROOT))} -o all"

# The first row that matches changes a command which cannot run here as it stands.
CHANGES = [
    (r"^make(?= (demo|install)\b)", MAKE),  # In the checkout, which is built already.
    (r"^make\b", f"{MAKE} --dry-run"),  # The tests themselves, or the minutes of work that CI does after them.
    (r"^pip install .*", f"{MAKE} --dry-run test-wheel"),  # The same.
    (r" && cmake --build build$", ""),  # A second build of everything.
    (r"^(.*python3? \S*(bench/|fuzz\.py)[^#]*).*", r"\1 --help"),  # Minutes of work.
    (r"python3? -m (generator\S*).*", r"python -c 'import \1'"),  # The same.
    (r"python test/kernels/fixtures\.py.*", "env PYTHONPATH=test/kernels python -c 'import fixtures'"),  # It rewrites the tests.
    (r"^pytest(?= --dotptx)", "pytest -p dotptx.pytest_plugin -c /dev/null --rootdir mine mine"),  # The reader's tests, not ours.
    (r"^cd \$TRITON.*", "true"),  # Other people's suites stay outside the repository.
    (r".*\$DOTPTX/(\S*other_suites\.py).*", r"python \1 --help"),  # The same.
    (r",fake_cuda=1", ""),  # That needs PyTorch.
    (r"^tar xf dotptx-gpu-kit.*/(\w+\.py).*", r"test -f test/gpu/\1"),  # test/gpu runs the kit, with a few of its cases.
    (r"^(?=dotptx .*(--device gpu|--arch native))", MOCK_GPU),
]


def commands_of(page):
    """Yields each command with the output that the page shows for it, or None."""
    for language, body in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        body = body.replace("\\\n", "")
        if language == "console" or (not language and body.startswith("$ ")):
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M)
        elif language in ("sh", "bash") or (not language and re.match(COMMAND, body)):
            yield from ((line, None) for line in body.splitlines() if line.strip() and not line.startswith("#"))


def runnable(command):
    return next((re.sub(pattern, change, command) for pattern, change in CHANGES if re.search(pattern, command)), command)


@pytest.fixture
def checkout(tmp_path):
    """The repository through links, with the files that the manual's reader is taken to have."""
    for path in [*ROOT.iterdir(), *(ROOT / "build").iterdir()]:
        if path.name not in ("build", ".git") and (path.parent == ROOT or path.name in ("bin", "lib", "test")):
            (link := tmp_path / path.relative_to(ROOT)).parent.mkdir(exist_ok=True)
            link.symlink_to(path)
    for name, shape in {"a": (200, 208), "b": (208, 176), "c": (200, 176)}.items():
        np.save(tmp_path / f"{name}.npy", np.ones(shape, np.float16))
    (tmp_path / "kernel.ttir").write_text("tt.func public @k(%a: !tt.ptr<f16>, %b: !tt.ptr<f16>, %n: i32) { tt.return }")
    for name in ("train", "serve", "kernel"):
        (tmp_path / f"{name}.py").write_text("import triton\nassert 'dotptx' in type(triton.runtime.driver.active).__module__\n")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/test_mine.py").write_text("def test_it(dotptx_arch):\n    assert dotptx_arch.name\n")
    (tmp_path / "site").mkdir()  # As if the Python package were installed.
    (tmp_path / "site/sitecustomize.py").write_text(f"import site\nsite.addsitedir({str(ROOT / 'python')!r})\n")
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands_of(page))], ids=lambda page: page.name)
def test_commands(page, checkout):
    commands = list(commands_of(page))
    script = "".join(f"{{ {runnable(command)}\n}} 2>&1; printf '\\0%d\\0' $?\n" for command, _ in commands)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    env |= {"PATH": f"{ROOT}/build/bin:{env['PATH']}", "HOME": str(checkout), "PYTHONPATH": str(checkout / "site")}
    done = subprocess.run(["bash", "-c", script], cwd=checkout, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    results = done.stdout.decode(errors="replace").split("\0")
    for (command, shown), output, status in zip(commands, results[:-1:2], results[1::2], strict=True):
        assert (status != "0") == (": error: " in (shown or "")), f"{command}\n{output}"
        if shown:
            pattern = ".*".join(map(re.escape, shown.replace("\n...\n", "...\n").strip().split("...")))
            assert re.fullmatch(pattern, output.strip(), re.S), f"{command}\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", text)):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], (path, anchor)
    for target in re.findall(r"`make ([a-z-]+)[ `]", text):
        assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.M), target
