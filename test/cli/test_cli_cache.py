import fcntl
import os
import shutil
import subprocess

import pytest

from samples import CUDA_12, MATMUL, SCALE, counting_ptxas, script

TO_CUBIN = ("compile", SCALE, "--arch", "80", "--emit", "cubin")


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def start(shell, *words, **env):
    return subprocess.Popen([shell.program, *words], cwd=shell.folder, env=shell.env | env, stdout=subprocess.PIPE)


def test_a_hit_gives_the_same_and_runs_no_ptxas(shell, tmp_path):
    ptxas, calls = counting_ptxas(tmp_path)
    results = []
    for flags in ([], [], ["--no-cache"]):
        shell.ok("compile", MATMUL, "--arch", 90, "-o", "k.cubin", "--metadata", "k.json", *flags, DOTPTX_PTXAS=ptxas)
        results.append(shell.snapshot())
    assert results[0] == results[1] == results[2] and calls() == 2


def test_every_option_of_a_kernel_is_in_the_key(shell):
    variants = [[], ["--num-warps", 8], ["--num-stages", 2], ["--forbid-mma", 2], ["--force-mma", 2], ["--no-line-info"],
                ["--emit", "llvm"], ["--arch", 80], ["--strict"], ["--max-registers", 200], ["--no-fp-fusion"],
                ["--kernel", "matmul"], ["--num-ctas", 2]]  # fmt: skip
    for flags in variants:
        shell.ok("compile", MATMUL, "--arch", 90, *flags)
    shell.ok(
        "compile", MATMUL, "--arch", 90, DOTPTX_LIBDEVICE=shutil.copy(CUDA_12 / "nvvm/libdevice/libdevice.10.bc", shell.folder)
    )
    assert len(entries(shell.cache)) == len(variants) + 1


def test_every_option_of_the_assembler_is_in_the_key(shell, tmp_path):
    ptxas, calls = counting_ptxas(tmp_path)
    variants = [[], ["--no-optimize"], ["--line-info"], ["--debug-info"], ["--relocatable"], ["--ptxas-flag", "-O2"]]
    for flags in 2 * variants:
        shell.ok(*TO_CUBIN, *flags, DOTPTX_PTXAS=ptxas)
    assert calls() == len(variants)
    counting_ptxas(tmp_path, before=": a new release")
    shell.ok(*TO_CUBIN, DOTPTX_PTXAS=ptxas)
    assert calls() == len(variants) + 1


def test_no_cache_writes_nothing(shell):
    shell.ok("compile", SCALE, "--arch", "80,90", "--emit", "fatbin", "--no-cache")
    assert not shell.cache.exists()


def test_the_folder_follows_the_xdg_rules(shell, tmp_path):
    shell.ok(*TO_CUBIN, DOTPTX_CACHE_DIR="", XDG_CACHE_HOME=tmp_path / "xdg", HOME=tmp_path)
    assert len(entries(tmp_path / "xdg/dotptx")) == 2 and not (tmp_path / ".cache").exists()
    shell.ok(*TO_CUBIN, DOTPTX_CACHE_DIR="", XDG_CACHE_HOME="relative", HOME=tmp_path)
    assert len(entries(tmp_path / ".cache/dotptx")) == 2 and shell.snapshot() == {}


def test_processes_with_one_key_share_one_compile(shell, tmp_path):
    ptxas, calls = counting_ptxas(tmp_path, before="sleep 0.5")
    processes = [start(shell, *TO_CUBIN, DOTPTX_PTXAS=str(ptxas)) for _ in range(12)]
    (cubin,) = {process.communicate()[0] for process in processes}
    assert cubin.startswith(b"\x7fELF") and calls() == 1 and len(entries(shell.cache)) == 2


def test_damage_is_repaired(shell):
    first = shell.ok(*TO_CUBIN)
    sound = {entry: entry.read_bytes() for entry in entries(shell.cache)}
    one, other = sound.values()
    for damage in (
        lambda b: b[:500] + bytes([b[500] ^ 1]) + b[501:],
        lambda b: b[:99],
        lambda b: b"",
        lambda b: one if b == other else other,
    ):
        for entry, content in sound.items():
            entry.write_bytes(damage(content))
        assert shell.ok(*TO_CUBIN) == first
        assert all(entry.read_bytes() != damage(content) and entry.stat().st_size > 500 for entry, content in sound.items())


def test_a_kill_leaves_nothing_in_the_way(shell, tmp_path):
    killer = f'[ -e "{tmp_path}/once" ] || {{ touch "{tmp_path}/once"; kill -KILL $PPID; }}'
    ptxas, _ = counting_ptxas(tmp_path, before=killer)
    assert shell.call(*TO_CUBIN, DOTPTX_PTXAS=ptxas, TMPDIR=tmp_path).returncode == -9
    (part,) = shell.cache.rglob("*.part")
    part.write_bytes(b"half written" * 10000)
    assert shell.ok(*TO_CUBIN, DOTPTX_PTXAS=ptxas) == shell.ok(*TO_CUBIN, "--no-cache", DOTPTX_PTXAS=ptxas)
    assert not part.exists() and part.with_suffix("").stat().st_size < 100000


def test_a_waiter_takes_over_from_one_that_gives_up(shell):
    first = shell.ok("compile", SCALE, "--arch", 80)
    (entry,) = entries(shell.cache)
    with open(entry.rename(entry.with_suffix(".part")), "rb") as part:
        fcntl.flock(part, fcntl.LOCK_EX)
        waiter = start(shell, "compile", SCALE, "--arch", "80")
        with pytest.raises(subprocess.TimeoutExpired):
            waiter.wait(0.5)
    assert waiter.communicate()[0].decode() == first and entries(shell.cache) == [entry]


def test_a_failure_of_the_moment_is_not_kept(shell, tmp_path):
    ptxas = script(tmp_path / "ptxas", f'[ -e "{tmp_path}/well" ] && exec "$REAL" "$@"; echo rubbish >"$OUT"')
    shell.fails(*TO_CUBIN, DOTPTX_PTXAS=ptxas)
    (tmp_path / "well").touch()
    assert shell.ok(*TO_CUBIN, DOTPTX_PTXAS=ptxas).startswith("\x7fELF")


def test_the_least_recently_used_go_when_the_limit_is_reached(shell):
    shell.ok("compile", SCALE, "--arch", 80)
    (favourite,) = entries(shell.cache)
    inode = os.open(favourite, os.O_RDONLY)
    (shell.cache / "notes.txt").write_text("not the cache's")
    for registers in range(24, 54):
        shell.ok("compile", SCALE, "--arch", 80, "--max-registers", registers, DOTPTX_CACHE_SIZE="16K")
        shell.ok("compile", SCALE, "--arch", 80, DOTPTX_CACHE_SIZE="16K")
        assert sum(entry.stat().st_size for entry in entries(shell.cache)) <= 16 * 1024
    assert 3 < len(entries(shell.cache)) < 30 and os.fstat(inode).st_nlink == 1 and (shell.cache / "notes.txt").exists()
    os.close(inode)


@pytest.mark.parametrize(
    "setting", [{"DOTPTX_CACHE_DIR": SCALE}, {"DOTPTX_CACHE_DIR": "/proc/none"}, {"DOTPTX_CACHE_SIZE": "lots"}]
)
def test_trouble_with_the_cache_is_one_warning(shell, setting):
    done = shell.call(*TO_CUBIN, **setting)
    assert done.returncode == 0 and done.stdout.startswith(b"\x7fELF")
    assert done.stderr.startswith(b"dotptx: warning: ") and done.stderr.count(b"\n") == 1
