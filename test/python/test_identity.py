"""How the plug-in tells one Triton from another without hashing its library."""

import subprocess
from pathlib import Path

import triton

import dotptx
from dotptx.triton._identity import elf_build_id, key_of


def test_the_build_id_is_the_one_that_the_linker_wrote(tmp_path):
    (tmp_path / "library.c").write_text("int number;")
    subprocess.run(["cc", "-shared", "-Wl,--build-id=0x0123456789ab", "library.c", "-o", "library.so"], cwd=tmp_path, check=True)
    assert elf_build_id(tmp_path / "library.so") == bytes.fromhex("0123456789ab")


def test_other_files_have_none(tmp_path):
    (tmp_path / "short").write_bytes(b"\x7fELF\2\1")
    assert [elf_build_id(path) for path in (Path(__file__), tmp_path / "short", tmp_path / "missing")] == [None] * 3


def test_the_key_follows_the_library_and_each_source(tmp_path):
    sources = [tmp_path / name for name in ("runtime/cache.py", "compiler/a.py", "backends/nvidia/b.py", "language/extra/c.py")]
    for source in sources:
        source.parent.mkdir(parents=True)
        source.write_text("")
    keys = [key_of(tmp_path, b"one"), key_of(tmp_path, b"other")]
    for source in sources:
        source.write_text("edited")
        keys.append(key_of(tmp_path, b"other"))
    assert len(set(keys)) == len(keys) and key_of(tmp_path, b"other") == keys[-1]


def test_triton_has_its_own_key_again_afterwards(emulate):
    own = triton.runtime.cache.triton_key
    emulate()
    assert triton.runtime.cache.triton_key is not own and triton.runtime.cache.triton_key().startswith(triton.__version__)
    dotptx.triton.disable()
    assert triton.runtime.cache.triton_key is own
