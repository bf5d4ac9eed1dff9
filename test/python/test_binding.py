"""The ctypes binding against the header, with a C++ compiler as the judge."""

import ctypes
import subprocess
from pathlib import Path

import pytest

from dotptx import _library as binding

INCLUDE = Path(__file__).parents[2] / "include"
# `Seen<T>` is what ctypes must know of a type: a number as it is, an enumeration as an int, and any pointer as void *.
PRELUDE = """
#include <dotptx/dotptx.h>
#include <type_traits>
template <class T> struct See {
  using type = std::conditional_t<std::is_pointer_v<T>, void *, std::conditional_t<std::is_enum_v<T>, int, T>>;
};
template <class T> using Seen = typename See<T>::type;
template <class T, size_t N> struct See<T[N]> { using type = Seen<T>[N]; };
template <class R, class... A> struct See<R(A...)> { using type = Seen<R>(Seen<A>...); };
"""
NUMBERS = {ctypes.c_bool: "bool", ctypes.c_int: "int", ctypes.c_uint32: "uint32_t", ctypes.c_int64: "int64_t",
           ctypes.c_uint64: "uint64_t", ctypes.c_double: "double", None: "void"}  # fmt: skip
STRUCTS = [value for value in vars(binding).values() if isinstance(value, type) and issubclass(value, ctypes.Structure)]


def spelled(kind):
    if kind and issubclass(kind, ctypes.Array):
        return f"{spelled(kind._type_)}[{kind._length_}]"
    return NUMBERS.get(kind, "void *")


def has_type(expression, spelling):
    return f"std::is_same_v<Seen<decltype({expression})>, {spelling}>"


def field_facts(struct):
    for name, kind in struct._fields_:
        yield f"offsetof({struct.__name__}, {name}) == {getattr(struct, name).offset}"
        yield has_type(f"{struct.__name__}::{name}", spelled(kind))


def function_fact(name, result, *parameters):
    return has_type(f"dotptx_{name}", f"{spelled(result)}({', '.join(map(spelled, parameters))})")


def constant_facts():
    lists = {"EMIT": binding.EMITS, "PARAM": binding.PARAM_KINDS, "DEVICE": binding.DEVICES, "SCHEDULE": binding.SCHEDULES}
    values = {f"{prefix}_{name}": number for prefix, names in lists.items() for number, name in enumerate(names)}
    values |= {name: number for number, name in enumerate(binding.ERROR_KINDS, 1)}
    values |= {name: value for name, value in vars(binding).items() if name.startswith(("ARG_", "MAX_"))}
    return [f"DOTPTX_{name.upper()} == {value}" for name, value in values.items()]


def complaints(facts):
    source = PRELUDE + "".join(f'static_assert({fact}, "{fact}");\n' for fact in facts)
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{INCLUDE}", "-xc++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


def test_every_field_function_and_constant_is_the_headers():
    facts = [fact for struct in STRUCTS for fact in field_facts(struct)] + constant_facts()
    facts += [function_fact(name, *types) for name, types in binding.FUNCTIONS.items()]
    # These are in arrays that do not give their stride.
    facts += [f"sizeof({struct.__name__}) == {ctypes.sizeof(struct)}" for struct in (binding.ParamPair, binding.Rejection)]
    assert len(facts) > 350 and complaints(facts) == ""


@pytest.mark.parametrize(
    "wrong", [function_fact("target_at", ctypes.c_void_p, ctypes.c_uint32), has_type("dotptx_arg::real", "int64_t")]
)
def test_a_difference_is_noticed(wrong):
    assert wrong in complaints([wrong])
