"""Runs the commands and examples of the README and the manual, and follows their links.

The blocks of a page run in one shell. A `sh` block must succeed. A `console` block has commands after `$ `, each of which must
print what follows it, where `...` stands for anything. A block with no language is taken for one of these if it looks so.
A block whose first line is a comment with a file's name is saved as that file, which a later `diff` block may edit.
Commands within the text run on their own.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = r"(\w+=\S+ )*(dotptx(-opt)?|make|cmake|cc|pip|python3?|pytest|tar|(build|third_party|\.ci)/\S+)( |$)"
# Within the text, a program or a subcommand with no arguments is only being named.
INLINE_COMMAND = (
    r"(\w+=\S+ )*(make\b|\.ci/run$|dotptx (targets|doctor)\b|dotptx(-opt)? .*examples/"
    r"|(cmake|ctest|pip|python3?|pytest|third_party/\S+|bench/\S+\.py) )"
)
FILE_NAME = r"(?:#|//) (\w+\.\w+)\n"
MOCK_GPU = {"MOCK_CUDA_CC": "90", "LD_LIBRARY_PATH": str(ROOT / "build/test/mock")}
ON_MOCK_GPU = "".join(f"{name}={shlex.quote(value)} " for name, value in MOCK_GPU.items())
MAKE = ["make", "--silent", "-C", str(ROOT), "-o", "all"]
CASE = "softmax-781"

# These are left out of a command. The first that matches applies, and a make target must at least have a recipe.
NOT_RUN = {
    r"^make( test)?$|^(third_party/with-deps )?(ctest .*|lit .*|pytest test/.*)| && cmake --build build$": "`make test` itself",
    r"^third_party/with-deps --(torch|triton) .*": "CI runs it next, and it needs downloads",
    r"^(make (lint|sanitize|wheel|test-(wheel|torch|tritons|arm))\b|pip install \.|\.ci/run).*": "CI runs it next, for minutes",
    r"^make bench-production.*": "other people's kernels, in a gigabyte of downloads",
    r"^third_party/on-arm .*": "it needs downloads, and a build of its own",
    r"^(make fuzz|\S*dotptx-fuzz |.*fuzz\.py).*": "it needs the build with sanitizers, which CI fuzzes",
    r"^third_party/(setup\.sh|share-nvptxcompiler) .*": "set-up, which downloads",
    r" --plot \S+": "it needs matplotlib",
    r"^.*,fake_cuda=1 .*": "it needs PyTorch, whose tests run it",
    r"^(cd \$TRITON|pip install liger|.*other_suites\.py).*": "other people's suites, which need PyTorch too",
}

# The first row that matches cuts a command down to its smallest size, or tells it where things are here.
SMALLER = [
    (r"^make install\b.*", f"{shlex.join(MAKE)} install PREFIX=$HOME/.local"),
    (r"(?<=^cmake -G Ninja -B )build", "fresh"),  # Through the links, it would write into the checkout's own build.
    (r"-m generator \d+ \d+", "-m generator 7 8"),
    (r"^(.*-m generator\.planted).*", rf"(cd {shlex.quote(str(ROOT))} && \1 'a conversion lacks its barrier')"),
    (r"--sweep \d+ \d+", "--sweep 0 1"),
    (r"(kernels/run\.py)( [^-\s]\S*)*", rf"\1 {CASE} --jobs 1"),
    (r"kernels/fixtures\.py$", r"\g<0> --this-triton"),  # It would download the other one.
    (r"^(.*python )?(bench/bench\.py --emulator).*", r"python \2 --arch 80 --repeats 1"),
    (r"^(.*python )?(bench/scaling\.py).*", r"python \2 --arch 80 --repeats 1 --lengths 1 2 --depths 1 2"),
    (r"^(.*python )?(bench/bench\.py)( '\S+')?(.*)", rf"python \2 {CASE}\4 --arch 80 --repeats 1 --reuse"),
    (r"estimates/tuning\.py", r"\g<0> --tiles 1"),
    (r"bench/jit\.py", rf"\g<0> --cases {CASE} --arch 80"),
    (r"api/library \S+", "api/library test/cli/scale.ttir 4"),
    (r"prebuild\.py \S+", r"\g<0> 'decode.*.16x32x128-*'"),
    (r"make_kit\.py \S+", rf"\g<0> {CASE}"),
    (r"^tar xf (\S+) && ", rf"tar xf build/\1 && {ON_MOCK_GPU}"),
    (r"^pytest(?= --dotptx)", "pytest -p dotptx.pytest_plugin -c /dev/null --rootdir mine mine"),  # The reader's tests, not ours.
    (r"^(?=dotptx .*(--device gpu|--arch native))", ON_MOCK_GPU),
]


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


def text_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def edited(text, diff):
    """Applies a diff of one hunk."""
    lines = diff.splitlines(keepends=True)[1:]
    old = "".join(line[1:] for line in lines if not line.startswith("+"))
    new = "".join(line[1:] for line in lines if not line.startswith("-"))
    assert text.count(old) == 1, diff
    return text.replace(old, new)


def saving(name, text):
    return f"printf %s {shlex.quote(text)} >{name}"


def commands_of(page):
    """Yields each command in a block, with the output that the page shows for it, or None."""
    files = {}
    for language, block in blocks_of(page):
        body = block.replace("\\\n", "")
        if named := re.match(FILE_NAME, block):
            files[named[1]] = block
            yield saving(named[1], block), None
        elif language == "diff" and (name := block.split()[1]) in files:
            files[name] = edited(files[name], block)
            yield saving(name, files[name]), None
        elif language == "console" or (not language and body.startswith("$ ")):
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M)
        elif language in ("sh", "bash") or (not language and re.match(COMMAND, body)):
            lines = (re.sub(r"(^|\s+)#.*", "", line) for line in body.splitlines())
            yield from ((line, None) for line in lines if line)


def recipe(command):
    done = subprocess.run([*MAKE, "--dry-run", *shlex.split(command)[1:]], env=environment(ROOT), capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout.replace("\\\n", "").splitlines()


def runnable(command):
    """The lines that stand for a command. Those of a make target are its recipe's, so that it writes nothing in the checkout."""
    if re.match(r"make\b(?! install)", command):
        lines = recipe(command)
        if not any(re.search(pattern, command) for pattern in NOT_RUN):
            return [smaller for line in lines for smaller in runnable(line)]
    command = next((re.sub(pattern, "", command) for pattern in NOT_RUN if re.search(pattern, command)), command)
    command = next((re.sub(pattern, change, command) for pattern, change in SMALLER if re.search(pattern, command)), command)
    return [command] if command else []


def environment(home):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    paths = {"PATH": f"{ROOT}/build/bin:{env['PATH']}", "HOME": str(home), "PYTHONPATH": str(home / "site")}
    # A cached kernel names the source file of the run that compiled it, which may be gone by now.
    paths["TRITON_CACHE_DIR"] = str(home / "triton-cache")
    return env | paths | {"CUDA_VISIBLE_DEVICES": ""}


def script_for(command):
    return " && ".join(f"{{ {line}\n}}" for line in runnable(command)) or "true"


@pytest.fixture
def checkout(tmp_path):
    """The repository through links, but copies of what the commands rewrite, and the files that the reader is taken to have."""
    built = [ROOT / "build" / name for name in ("bin", "lib", "libexec", "test")]
    for path in {*ROOT.iterdir(), *(ROOT / "test").iterdir(), *built} - {ROOT / "build", ROOT / "test", ROOT / ".git"}:
        (place := tmp_path / path.relative_to(ROOT)).parent.mkdir(exist_ok=True)
        if path in (ROOT / "bench", ROOT / "test/bench", ROOT / "test/kernels"):
            shutil.copytree(path, place, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            place.symlink_to(path)
    (tmp_path / "test/kernels/fixtures/ordering.json.xz").unlink()  # So that there is one to renew.
    shutil.copy(ROOT / "test/cli/scale.ttir", tmp_path / "my_kernel.ttir")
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


def check_commands(commands, checkout):
    script = "".join(f"{{ {script_for(command)}\n}} 2>&1; printf '\\0%d\\0' $?\n" for command, _ in commands)
    done = subprocess.run(["bash", "-c", script], cwd=checkout, env=environment(checkout), input=b"", capture_output=True)
    results = done.stdout.decode(errors="replace").split("\0")
    for (command, shown), output, status in zip(commands, results[:-1:2], results[1::2], strict=True):
        assert (status != "0") == (": error: " in (shown or "")), f"{command}\n{output}"
        if shown:
            pattern = ".*".join(map(re.escape, shown.replace("\n...\n", "...\n").strip().split("...")))
            assert re.fullmatch(pattern, output.strip(), re.S), f"{command}\n{output}"


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands_of(page))], ids=lambda page: page.name)
def test_commands_in_blocks(page, checkout):
    check_commands(list(commands_of(page)), checkout)


def test_commands_within_the_text(checkout):
    """Each runs once, unless it comes to the same as another."""
    spans = {span: None for page in PAGES for span in re.findall(r"`([^`\n]*)`", text_of(page)) if re.match(INLINE_COMMAND, span)}
    in_blocks = {script_for(command) for page in PAGES for command, _ in commands_of(page)}
    commands = {script_for(span): span for span in spans}
    left = [(command, None) for script, command in commands.items() if script not in in_blocks]
    assert len(left) > 10
    check_commands(left, checkout)


def test_python_examples(checkout):
    """They run as one program, since those of the manual use the README's kernel."""
    start = """import sys; sys.path.append("test/kernels")
from cases.language import jit, load_dense, store_dense
from launch import CASES, case, integers, launch, out
grid = (1,)
"""
    end = """import frontend, harness, pathlib
dotptx.triton.disable()
added = CASES["double-i64"].build()
harness.check(added, frontend.ttir(added), 90, pathlib.Path("mine").resolve())
"""
    blocks = [body for page in PAGES for language, body in blocks_of(page) if language == "python"]
    examples = [body for body in blocks if not re.match(FILE_NAME, body)]
    (checkout / "examples.py").write_text("\n".join([start, *examples, end]))
    subprocess.run([sys.executable, "examples.py"], cwd=checkout, env=environment(checkout), check=True)


def test_c_examples(checkout):
    """Each is the body of a function, and runs on the mock GPU. Their kernels are given no elements."""
    (checkout / "small.ttir").write_text("tt.func public @k(%x: !tt.ptr<f32>, %n: i32) { tt.return }")
    (checkout / "matmul.ttir").symlink_to(ROOT / "examples/matmul.ttir")
    examples = [body for language, body in blocks_of(ROOT / "docs/c-api.md") if language == "c"]
    (checkout / "examples.c").write_text(f"""#include "matmul.h"
#include "test/api/require.h"
int main(void) {{
  static char fatbin[1 << 20];
  size_t fatbin_size = fread(fatbin, 1, sizeof fatbin, stdin);
  const char *ttir = read_text("small.ttir");
  size_t length = strlen(ttir);
  void *stream = NULL, *x = NULL, *a = NULL, *b = NULL, *c = NULL;
  int n = 0, blocks = 1, M = 0, N = 0, K = 0;
  {"".join(f"{{ {body} REQUIRE_DONE(error); }}" for body in examples)}
}}
""")
    commands = [
        "dotptx compile matmul.ttir --arch 90 --emit c -o matmul.c --header matmul.h",
        "dotptx compile small.ttir --arch 90 --emit fatbin -o small.fatbin",
        "cc -Wall -Werror -Iinclude examples.c matmul.c -Lbuild/lib -ldotptx -Wl,-rpath,$PWD/build/lib -o program",
        f"{ON_MOCK_GPU}./program <small.fatbin",
    ]
    check_commands([(command, None) for command in commands], checkout)


def test_the_readme_lists_every_page():
    manual = (ROOT / "README.md").read_text().partition("\n## Manual\n")[2]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", text_of(page))):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], (path, anchor)
