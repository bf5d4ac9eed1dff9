"""The library as its users get it: installed somewhere else, and found by pkg-config or CMake."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / "build/lib/libdotptx.so"
MATMUL = ROOT / "examples/matmul.ttir"


def call(*words, **keywords):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    call("cmake", "--install", ROOT / "build", "--prefix", folder)
    return folder


def test_the_example_through_pkg_config(prefix, tmp_path):
    env = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"), "LD_LIBRARY_PATH": str(prefix / "lib")}
    flags = shlex.split(call("pkg-config", "--cflags", "--libs", "dotptx", env=env))
    compiler = [os.environ.get("CC", "cc"), "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    call(*compiler, ROOT / "examples/make_cubins.c", *flags, "-o", "example", cwd=tmp_path)
    assert call("./example", MATMUL, cwd=tmp_path, env=env).count("launch matmul with 128 threads") == 3
    for target in ("sm_75", "sm_90a", "sm_120a"):
        assert (tmp_path / f"{target}.cubin").read_bytes().startswith(b"\x7fELF")
    # An installation brings its own ptxas for Volta.
    call(prefix / "bin/dotptx", "compile", MATMUL, "--arch", 70, "--emit", "cubin", "-o", tmp_path / "sm_70.cubin")


def test_threads_through_find_package(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(user C)
        find_package(dotptx 0.1 REQUIRED)
        add_executable(threads "{ROOT}/test/api/threads.c")
        target_link_libraries(threads dotptx::dotptx pthread)""")
    call("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    call("cmake", "--build", "build", cwd=tmp_path)
    assert call(tmp_path / "build/threads", input=(ROOT / "test/cli/scale.ttir").read_text()) == "right\n"


def test_only_the_api_is_exported():
    names = {line.split()[-1] for line in call("nm", "-D", "--defined-only", LIBRARY).splitlines()}
    header = (ROOT / "include/dotptx/dotptx.h").read_text()
    assert "dotptx_compile" in names and [name for name in names if f"{name}(" not in header] == []


BESIDE_TRITON = """
import ctypes as c, runpy, sys
def dotptx():
    class Options(c.Structure):
        _fields_ = [("size", c.c_size_t), ("target", c.c_char_p)]
    lib, kernel, ttir = c.CDLL(sys.argv[1], c.RTLD_GLOBAL), c.c_void_p(), open(sys.argv[2], "rb").read()
    lib.dotptx_compiler_create.restype, lib.dotptx_kernel_code.restype = c.c_void_p, c.c_char_p
    compiler = c.c_void_p(lib.dotptx_compiler_create())
    assert not lib.dotptx_compile(compiler, ttir, c.c_size_t(len(ttir)), c.byref(Options(16, b"90")), c.byref(kernel))
    assert b"wgmma" in lib.dotptx_kernel_code(kernel)
def triton():
    runpy.run_path(sys.argv[2].replace(".ttir", ".py"), run_name="__main__")
"""


@pytest.mark.parametrize("order", ["dotptx(); triton()", "triton(); dotptx()"])
def test_beside_tritons_own_llvm(order, tmp_path):
    env = os.environ | {"DOTPTX_CACHE_DIR": str(tmp_path), "TRITON_CACHE_DIR": str(tmp_path)}
    ttir = call(sys.executable, "-c", BESIDE_TRITON + order, LIBRARY, MATMUL, env=env)
    assert ttir == MATMUL.read_text(), "examples/matmul.ttir is out of date"
