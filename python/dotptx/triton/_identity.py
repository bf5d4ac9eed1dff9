"""What tells one Triton from another, in the keys of its caches.

Triton finds that by hashing its library, half a gigabyte, in every process. The library's build ID says as much.
"""

from __future__ import annotations

import functools
import hashlib
import os
import struct
from collections.abc import Iterator
from pathlib import Path

import triton
from triton._C import libtriton
from triton.runtime import autotuner, cache

from ._patching import Change, replaced
from ._torch_private import holders_of_triton_key

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\2\1"
_PT_NOTE, _NT_GNU_BUILD_ID = 4, 3
_HASHED_FOLDERS = ("compiler", "backends", "language")  # Those that Triton hashes.


def _note_segments(path: Path) -> Iterator[tuple[bytes, int]]:
    """Each with its alignment."""
    with path.open("rb") as file:
        magic, table, entry_size, entries = struct.unpack("<6s26xQ14xHH", file.read(58))
        for number in range(entries if magic == _ELF_64_LITTLE_ENDIAN else 0):
            file.seek(table + number * entry_size)
            kind, offset, size, alignment = struct.unpack("<I4xQ16xQ8xQ", file.read(56))
            if kind == _PT_NOTE:
                file.seek(offset)
                yield file.read(size), max(alignment, 4)


def elf_build_id(path: Path) -> bytes | None:
    try:
        for notes, alignment in _note_segments(path):
            at = 0
            while at < len(notes):
                name_size, size, kind, name = struct.unpack_from("<III4s", notes, at)
                at += 12 + name_size
                at += -at % alignment
                if (name, kind) == (b"GNU\0", _NT_GNU_BUILD_ID):
                    return notes[at : at + size]
                at += size + -size % alignment
    except (OSError, struct.error):
        pass
    return None


def key_of(package: Path, build_id: bytes) -> str:
    sources = [package / "runtime/cache.py"]
    for top in _HASHED_FOLDERS:
        for folder, _, names in os.walk(package / top, followlinks=True):
            sources += [Path(folder, name) for name in names if name.endswith(".py")]
    digest = hashlib.sha256(build_id)
    for source in sorted(sources):
        digest.update(hashlib.sha256(source.read_bytes()).digest())
    return f"{triton.__version__}-{digest.hexdigest()}"


_tritons_key = cache.triton_key


@functools.cache
def _triton_key() -> str:
    build_id = elf_build_id(Path(libtriton.__file__))
    return key_of(Path(triton.__file__).parent, build_id) if build_id else str(_tritons_key())


def identifying_by_build() -> Iterator[Change]:
    for module in (cache, autotuner, *holders_of_triton_key()):
        yield replaced(module, "triton_key", _triton_key)
