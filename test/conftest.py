import os
from pathlib import Path

# Tests leave the user's own caches alone.
BUILD = Path(__file__).parents[1] / "build"
os.environ["DOTPTX_CACHE_DIR"] = str(BUILD / "test/cache")
os.environ.setdefault("TRITON_CACHE_DIR", str(BUILD / "test/triton-cache"))
