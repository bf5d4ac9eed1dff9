"""The library as its users get it: installed somewhere else, and found by pkg-config or CMake."""

import os
import re
import shlex
import shutil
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
    """An installation that has been moved since."""
    folder = tmp_path_factory.mktemp("prefix")
    call("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def build_with_cmake(prefix, source, folder):
    call("cmake", "-G", "Ninja", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", folder)


def test_the_example_through_pkg_config(prefix, tmp_path):
    env = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"), "LD_LIBRARY_PATH": str(prefix / "lib")}
    flags = shlex.split(call("pkg-config", "--cflags", "--libs", "dotptx", env=env))
    compiler = [os.environ.get("CC", "cc"), "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    call(*compiler, ROOT / "examples/make_cubins.c", *flags, "-o", "example", cwd=tmp_path)
    output = call("./example", MATMUL, cwd=tmp_path, env=env)
    assert output.count("launch matmul with") == 3 and output.endswith("the product is right\n")
    assert len((ROOT / "examples/make_cubins.c").read_text().splitlines()) <= 40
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
    build_with_cmake(prefix, tmp_path, tmp_path / "build")
    assert call(tmp_path / "build/threads", input=(ROOT / "test/cli/scale.ttir").read_text()) == "right\n"


def test_an_embedded_kernel_needs_no_compiler_at_run_time(prefix, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples é")
    build_with_cmake(prefix, tmp_path / "examples é/embedded", tmp_path / "build")
    program = tmp_path / "build/embedded"
    assert set(re.findall(r"NEEDED.*\[lib(\w+)", call("readelf", "-d", program))) <= {"c", "m", "dl", "pthread"}
    assert b"LLVM ERROR" not in program.read_bytes() and program.stat().st_size < 2e6
    mock = {"LD_LIBRARY_PATH": str(ROOT / "build/test/mock"), "MOCK_CUDA_CC": "86", "MOCK_CUDA_LOG": str(tmp_path / "log")}
    for env in ({}, mock):
        assert call(program, env=env) == "0 of 35200 results are wrong\n"
    assert (tmp_path / "log").read_text().splitlines() == ["offered a cubin", "offered PTX", "launched"]


def test_two_kernels_beside_the_compiler_in_cxx(prefix, tmp_path):
    source = Path(shutil.copy(ROOT / "test/cli/scale.ttir", tmp_path))
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.21)
        project(user CXX)
        find_package(dotptx REQUIRED)
        dotptx_add_kernel(old scale.ttir ARCH 75 NUM_WARPS 2)
        dotptx_add_kernel(new-one scale.ttir ARCH 120 OPTIONS --fail-on-spill)
        add_executable(user user.cpp)
        target_link_libraries(user old new-one dotptx::dotptx)""")
    (tmp_path / "user.cpp").write_text("""
        #include "new-one.h"
        #include "old.h"
        #include <cstdio>
        int targets, arena_alloc; // The runtime library's own names are hidden.
        int main() {
          float x[2] = {1, 2};
          dotptx_launch launch = {sizeof launch, {1}};
          dotptx_memory memory = dotptx_host_memory(x, sizeof x);
          dotptx_compiler_free(dotptx_compiler_create());
          if (!old_launch(&launch, memory, memory, 3, 2) && !new_one_launch(&launch, memory, memory, 5, 1))
            std::printf("%g %g", x[0], x[1]);
        }""")
    build_with_cmake(prefix, tmp_path, tmp_path / "build")
    assert call(tmp_path / "build/user") == "15 6"
    source.write_text(source.read_text().replace("mulf", "addf"))
    call("cmake", "--build", tmp_path / "build")
    assert call(tmp_path / "build/user") == "9 5"


def test_the_tree_stands_on_its_own(prefix):
    assert "[libdotptx.so.0]" in call("readelf", "-d", prefix / "lib/libdotptx.so")
    assert all(prefix in path.resolve().parents for path in prefix.rglob("*"))
    assert not [path for path in prefix.rglob("*") if path.suffix in (".cmake", ".pc") and str(ROOT) in path.read_text()]


def defined_names(*words):
    return set(re.findall(r"^\w+ \w (\S+)$", call("nm", "--defined-only", *words), re.M))


def test_the_api_and_nothing_else_is_exported():
    declared = set(re.findall(r"\b(dotptx_\w+)\(", (ROOT / "include/dotptx/dotptx.h").read_text()))
    assert defined_names("-D", LIBRARY) == declared
    assert {"dotptx_module_launch", "dotptx_inspect"} < defined_names("-g", LIBRARY.with_name("libdotptx_runtime.a")) < declared


def test_the_stripped_library_is_under_40_mb(tmp_path):
    call("strip", "-o", tmp_path / "stripped", LIBRARY)
    assert (tmp_path / "stripped").stat().st_size < 40e6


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
