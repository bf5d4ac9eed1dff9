"""Runs the RUN lines of every file below. The programs come from build/bin, or from $DOTPTX_BUILD/bin."""

import os
from pathlib import Path

import lit.formats

config = globals()["config"]  # lit provides it.
root = Path(__file__).parents[2]
build = Path(os.environ.get("DOTPTX_BUILD", root / "build")).resolve()

config.name = "dotptx"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".ttir", ".ptx"]
config.excludes = ["Inputs"]
config.test_source_root = str(root / "test/lit")
config.test_exec_root = str(build / "test/lit")
folders = [build / "bin", root / ".deps/bin", root / ".deps/llvm/bin", os.environ["PATH"]]
config.environment["PATH"] = os.pathsep.join(map(str, folders))
config.environment["DOTPTX_CACHE_DIR"] = str(build / "test/cache")
config.environment["DOTPTX_VALIDATE"] = "1"
config.environment |= {name: value for name, value in os.environ.items() if name.endswith(("SAN_OPTIONS", "_PROFILE_FILE"))}
config.substitutions.append(("%examples", str(root / "examples")))
