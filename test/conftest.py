import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
os.environ.pop("CUDA_HOME", None)  # Set-up's own tools then come first on every machine.
os.environ["DOTPTX_VALIDATE"] = "1"
os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"  # Its default, of which Triton 3.9 otherwise warns on stderr.
# Tests leave the user's own caches alone.
os.environ["DOTPTX_CACHE_DIR"] = str(ROOT / "build/test/cache")
os.environ.setdefault("TRITON_CACHE_DIR", str(ROOT / "build/test/triton-cache"))


class Shell:
    """Runs dotptx as a user would, in an empty folder with a cache of its own."""

    def __init__(self, folder):
        self.program = Path(os.environ.get("DOTPTX") or ROOT / "build/bin/dotptx").resolve()
        self.folder, self.cache = folder / "work", folder / "cache"
        self.env = os.environ | {"DOTPTX_CACHE_DIR": str(self.cache)}
        self.folder.mkdir()

    def call(self, *words, stdin=b"", **env):
        environment = self.env | {name: str(value) for name, value in env.items()}
        command = [self.program, *map(str, words)]
        return subprocess.run(command, cwd=self.folder, env=environment, input=stdin, capture_output=True, timeout=120)

    def ok(self, *words, **keywords):
        """The command must succeed silently. Returns its standard output."""
        done = self.call(*words, **keywords)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode(errors="surrogateescape")

    def fails(self, *words, status=1, **keywords):
        """The command must give one error and change no file. Returns the message."""
        before = self.snapshot()
        done = self.call(*words, **keywords)
        message = done.stderr.decode(errors="replace")
        assert done.returncode == status, message
        assert message.count(": error: ") == 1 and "internal error" not in message, message
        assert self.snapshot() == before
        return message

    def snapshot(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}

    def write(self, name, content):
        (path := self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return path


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)
