"""A launch as it is kept on disk: its TTIR, options and grid, and enough of its tensors to make them again without PyTorch."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from dotptx._stand_ins import untouched_bytes
from dotptx.triton._arrays import as_tensor

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build/production"
UNWRITTEN_WORD = 0x7FFA7FDB  # What `check_empty` fills new tensors with.
MOST_INDEX_BYTES = 4 << 20
SAMPLE_BYTES = 8 * 4099  # A prime number of words, so that no two rows repeat each other.


def numpy_type(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


@dataclass
class Storage:
    """Integers that may be indices are kept whole. Anything else repeats its first bytes."""

    size: int
    type: str
    sample: bytes

    @property
    def is_float(self) -> bool:
        return "float" in self.type

    @classmethod
    def of(cls, memory: Any, type: str) -> "Storage":
        """Launches are not run as they are recorded, so what an earlier one would have written is made up."""
        is_whole = "float" not in type and memory.size <= MOST_INDEX_BYTES
        sample = memory[: None if is_whole else SAMPLE_BYTES].copy()
        words = sample[: sample.size // 4 * 4].view(np.uint32)
        made_up = np.random.default_rng(0).uniform(0.05, 1, sample.size).astype(numpy_type(type)).view(np.uint8)
        np.copyto(words, made_up[: 4 * words.size].view(np.uint32), where=words == UNWRITTEN_WORD)
        return cls(memory.size, type, sample.tobytes())

    def make(self, with_values: bool) -> Any:
        memory, sample = untouched_bytes(self.size), np.frombuffer(self.sample, np.uint8)
        if sample.size and (with_values or sample.size == self.size):
            whole = self.size // sample.size * sample.size
            memory[:whole].reshape(-1, sample.size)[:] = sample
            memory[whole:] = sample[: self.size - whole]
        return memory


@dataclass
class Tensor:
    storage: int
    offset: int


@dataclass
class Launch:
    name: str
    arch: int
    ttir: str
    options: dict[str, Any]
    grid: tuple[int, ...]
    signature: dict[str, Any]
    args: tuple[Any, ...]
    storages: list[Storage]

    @property
    def path(self) -> Path:
        return FOLDER / "launches" / f"{self.name}.{self.arch}.pickle"

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(pickle.dumps(self))
        self.path.with_suffix(".ttir").write_text(self.ttir)

    def make_arguments(self, with_values: bool) -> tuple[tuple[Any, ...], list[Any]]:
        """The arguments, and the bytes of each storage."""
        memories = [storage.make(with_values) for storage in self.storages]

        def make(value: Any) -> Any:
            if isinstance(value, Tensor):
                return memories[value.storage][value.offset :]
            if isinstance(value, SimpleNamespace):
                return SimpleNamespace(**vars(value) | {"base": as_tensor(make(value.base))})
            return tuple(map(make, value)) if isinstance(value, tuple) else value

        return make(self.args), memories


def load(path: Path) -> Launch:
    launch: Launch = pickle.loads(path.read_bytes())
    return launch
