import json
import struct

import numpy as np
import pytest

from samples import MATMUL, SCALE, STORE

X = np.arange(100, dtype=np.float32)
RUN_SCALE = ("run", SCALE, "--arch", 80, "--grid", 1, "--out", "out")
RUN_STORE = ("run", STORE, "--grid", 1, "--out", "out")


@pytest.fixture(autouse=True)
def buffers(shell):
    for name, array in {"x": X, "y": np.zeros_like(X), "bytes": np.zeros(24, np.uint8)}.items():
        np.save(shell.folder / f"{name}.npy", array)


def result(shell, name):
    return np.load(shell.folder / "out" / name)


def test_results_are_saved_and_inputs_kept(shell):
    before = shell.snapshot()
    assert shell.ok(*RUN_SCALE, "--", "x.npy", "y.npy+4", -0.5, 100) == ""
    assert np.array_equal(result(shell, "y.npy"), X * -0.5) and np.array_equal(result(shell, "x.npy"), X)
    assert before.items() <= shell.snapshot().items()


def test_a_file_named_twice_is_one_buffer(shell):
    shell.ok(*RUN_SCALE, "--", "x.npy", "./x.npy", 2, 100)
    assert np.array_equal(result(shell, "x.npy"), X * 2)


def test_null_and_zeros(shell):
    shell.ok(*RUN_SCALE, "--", "null", "null", 1, 0)
    shell.ok(*RUN_SCALE, "--", "zeros:200", "x.npy", 1, 50)
    assert np.array_equal(result(shell, "x.npy"), np.where(X < 50, 0, X))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_npy_version_with_any_name_and_order(shell, version):
    array = np.asfortranarray(X.reshape(4, 25))
    with open(shell.folder / "données+1 a.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    shell.ok(*RUN_SCALE, "--", "données+1 a.npy", "données+1 a.npy", 3, 100)
    assert np.array_equal(result(shell, "données+1 a.npy"), 3 * array)


@pytest.mark.parametrize(
    ("words", "values"),
    [
        (["150", "0.125", "-3"], (150, 0.125, -3)),
        (["-1", "2", "0xffffffffffffffff"], (-1, 2, -1)),
        (["4294967295", "-inf", "010"], (-1, -np.inf, 10)),
        (["0", str(2**63), str(2**64 - 2)], (0, 2.0**63, -2)),
        (["True", "1e-3", "1e3"], (1, np.float32(1e-3), 1000)),
    ],
)
def test_scalars_take_their_parameters_types(shell, words, values):
    shell.ok(*RUN_STORE, "--", "bytes.npy+8", *words)
    *stored, address = struct.unpack("<ifqQ", result(shell, "bytes.npy").tobytes())
    assert tuple(stored) == values and address % 256 == 8


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["x.npy", "y.npy", 1], "takes 4 arguments, but 3 were given"),
        (["x.npy", "y.npy", 1, 1, 1], "takes 4 arguments, but 5 were given"),
        ([7, "y.npy", 1, 1], "argument 1 (x) needs a buffer"),
        (["x.npy", "y.npy", "x.npy", 1], "argument 3 (factor) needs a number"),
        (["x.npy", "y.npy", 1, 1.5], "needs an integer"),
        (["x.npy", "y.npy", 1, 2**32], "cannot hold"),
        (["bytes.npy", "y.npy", 1, 1], "needs an array of f32, not of ui8"),
        (["x.npy+4", "y.npy", 1, 1], "aligned to 16 bytes"),
        (["x.npy", "y.npy+256", 1, 1], "256-byte boundary"),
        (["x.npy", "x.npy+4", 1, 1], "overlaps"),
        (["x.npy", "z.npy", 1, 1], "cannot read 'z.npy'"),
        (["x.npy", "y.npy", "1,5", 1], "'1,5' is not a number"),
        (["zeros:lots", "y.npy", 1, 1], "zeros:4096"),
        ([f"zeros:{2**62}", "y.npy", 1, 1], "limit of 16 GiB"),
        (["tensormap:x.npy", "y.npy", 1, 1], "tensormap:a.npy:128x64:128"),
    ],
)
def test_wrong_arguments(shell, words, complaint):
    assert complaint in shell.fails(*RUN_SCALE, "--", *words)


def test_a_broken_promise_of_divisibility(shell):
    message = shell.fails("run", MATMUL, "--arch", 80, "--grid", 1, "--", "null", "null", "null", 1, 24, 16)
    assert "argument 5 (N) must be a multiple of 16" in message


def test_arrays_that_cannot_be_read(shell):
    whole = (shell.folder / "x.npy").read_bytes()
    shell.write("cut.npy", whole[:-1])
    shell.write("headless.npy", whole[:40])
    shell.write("text.npy", "1.0, 2.0, 3.0, 4.0\n")
    np.save(shell.folder / "words.npy", np.array(["one"]))
    np.save(shell.folder / "records.npy", np.zeros(2, [("a", "f4")]))
    complaints = {"cut": "cut short", "headless": "malformed", "text": "not a .npy"}
    for name, complaint in (complaints | dict.fromkeys(["words", "records"], "not a plain number")).items():
        assert complaint in shell.fails(*RUN_SCALE, "--", f"{name}.npy", "y.npy", 1, 1)


def test_nothing_is_lost_to_the_output_folder(shell):
    assert "overwrite the input" in shell.fails(*RUN_SCALE, "--out", ".", "--", "x.npy", "y.npy", 1, 1)
    (shell.folder / "other").mkdir()
    np.save(shell.folder / "other/x.npy", X)
    assert "both be saved" in shell.fails(*RUN_SCALE, "--", "x.npy", "other/x.npy", 1, 1)


def test_a_fault_names_the_source_line_and_saves_nothing(shell):
    assert "scale.py:7" in shell.fails(*RUN_SCALE, "--", "x.npy", "zeros:512", 1, 101)


@pytest.mark.parametrize(
    "flags",
    [["--grid", 0], ["--grid", "1,0"], ["--grid", "1,65536"], ["--block", 2048], ["--block", 2], ["--shared-bytes", 65537],
     ["--arch", 70], ["--kernel", "other"], ["--waive", "everything"]],
    ids=lambda flags: "=".join(map(str, flags)),
)  # fmt: skip
def test_impossible_launches(shell, flags):
    shell.fails(*RUN_STORE, *flags, "--", "bytes.npy", 1, 1, 1)


def test_malformed_and_truncated_ptx(shell):
    text = STORE.read_text()
    launch = ["--grid", 1, "--out", "out", "--", "bytes.npy", 1, 1, 1]
    shell.write("k.ptx", text.replace("st.global.f32", "st.globe.f32"))
    assert shell.fails("run", "k.ptx", *launch).startswith("k.ptx:17:")
    for length in range(0, len(text) - 2, 23):
        shell.write("k.ptx", text[:length])
        shell.fails("run", "k.ptx", *launch)


def test_the_profile_as_a_table_and_as_json(shell):
    table = shell.ok(*RUN_SCALE, "--profile", "--profile-json", "profile.json", "--", "x.npy", "y.npy", 1, 100)
    assert "scale.py:7" in table
    assert "scale.py" in json.dumps(json.loads((shell.folder / "profile.json").read_text()))


@pytest.mark.parametrize("flag", ["--metadata", "--profile-json"])
@pytest.mark.parametrize(("path", "message"), [("./x.npy", "overwrite an input"), ("out/../out/x.npy", "two outputs")])
def test_a_report_replaces_neither_an_input_nor_a_result(shell, flag, path, message):
    np.save(shell.folder / "x.npy", X)
    (shell.folder / "out").mkdir()
    assert message in shell.fails(*RUN_SCALE, flag, path, "--", "x.npy", "x.npy", 2, 100)


def test_a_result_does_not_replace_the_kernel(shell):
    (shell.folder / "out").mkdir()
    (shell.folder / "out/x.npy").symlink_to(shell.write("k.ttir", SCALE.read_text()))
    words = ["run", "k.ttir", "--arch", 80, "--grid", 1, "--out", "out", "--", "x.npy", "x.npy", 1, 1]
    assert "overwrite the input" in shell.fails(*words)
