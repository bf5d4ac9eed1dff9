"""Every private name of PyTorch's that the plug-in uses. Most of them make `torch.compile` work under `fake_cuda`.

Dynamo and Inductor are Python, so they see `cuda:0` and write what they would for a GPU. Autograd and the operators that Inductor
leaves to ATen are C++, so they see the CPU. Importing this file does not import PyTorch.
"""

from __future__ import annotations

import contextlib
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ._patching import Change, replaced, replaced_item, standing_in

if TYPE_CHECKING:
    from ._driver import Emulator

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

TESTED_RELEASES = ("2.13",)
_UNSEEN_MILLISECONDS = 1e6  # For a candidate that launches no kernel, such as ATen's, so that any of Triton's beats it.
# Answers about the device or the back end that PyTorch keeps, by module.
_REMEMBERED = {
    "torch.utils._triton": (
        *("triton_backend", "triton_hash_with_backend", "has_triton", "_device_supports_tma", "has_triton_tma"),
        *("has_triton_experimental_host_tma", "has_triton_tensor_descriptor_host_tma", "has_triton_tma_device"),
        *("has_datacenter_blackwell_tma_device", "has_triton_stable_tma_api"),
    ),
    "torch._inductor.utils": (
        *("is_big_gpu", "get_max_num_sms", "using_b200", "get_device_tflops", "get_gpu_dram_gbps"),
        "_triton_supported_fp8_dtypes",
    ),
    "torch._inductor.codegen.cuda.cuda_env": ("get_cuda_arch", "is_datacenter_blackwell_arch"),
    "torch._inductor.kernel.mm": ("_is_sm7x_or_older_gpu",),
    "torch._inductor.fx_passes.pad_mm": ("get_pad_cache",),
}


class UnsupportedTorch(RuntimeError):
    """`torch.compile` was used under `fake_cuda`, with a release of PyTorch that dotptx does not know."""


def why_unsupported() -> str | None:
    import torch

    if ".".join(torch.__version__.split(".")[:2]) in TESTED_RELEASES:
        return None
    return (
        f"torch.compile under fake_cuda needs PyTorch {' or '.join(TESTED_RELEASES)}, but this is PyTorch {torch.__version__};"
        f" try pip install 'torch=={TESTED_RELEASES[-1]}.*'"
    )


def if_imported(module: str, name: str) -> Any:
    """Also None while the module is half imported, as it may be when it is what imports Triton."""
    return getattr(sys.modules.get(module), name, None)


def holders_of_triton_key() -> list[Any]:
    """The modules that have already taken that function from Triton."""
    name = "torch._inductor.runtime.triton_compat"
    return [sys.modules[name]] if if_imported(name, "triton_key") else []


def forget_backend() -> None:
    """Serves any release of PyTorch, on a GPU too. Workers that start afterwards take the new settings from the environment."""
    for module, names in _REMEMBERED.items():
        for name in names:
            if clear := getattr(if_imported(module, name), "cache_clear", None):
                clear()
    if stop_workers := if_imported("torch._inductor.async_compile", "shutdown_compile_workers"):
        stop_workers()


def _forget_compiled_code() -> None:
    """It was written for another device."""
    import torch
    from torch._inductor import codecache, utils
    from torch._inductor.runtime.hints import DeviceProperties
    from torch._inductor.template_heuristics import registry, triton

    torch.compiler.reset()
    utils.clear_caches()
    DeviceProperties.create.cache_clear()
    codecache.CacheBase.get_system.cache_clear()
    registry._HEURISTIC_CACHE.clear()
    triton.BaseHeuristicSingleton._instances.clear()


@contextlib.contextmanager
def _apart_from_other_devices() -> Iterator[None]:
    _forget_compiled_code()
    yield
    _forget_compiled_code()  # Not under `finally`, which would also run as Python exits.


@contextlib.contextmanager
def _allocating_on_cpu() -> Iterator[None]:
    """Generated code hands "cuda" straight to ATen's operators. All of those that make a tensor come down to these."""
    import torch

    def on_cpu(operator: Any) -> Callable[..., Any]:
        return lambda *args, **keywords: operator(*args, **keywords | {"device": torch.device("cpu")})

    aten, library = torch.ops.aten, torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A PyTorch that was built for CUDA says that it has such kernels already.
        for operator in (aten.empty.memory_format, aten.empty_strided.default, aten._efficientzerotensor.default):
            library.impl(operator, on_cpu(operator), "CUDA")
    with replaced(torch.cuda, "_lazy_init", lambda: None):
        yield
    library._destroy()


def _tracing(properties: Any, on_cpu: Decorator) -> Iterator[Change]:
    """The tensors that are traced tell C++ and Python what real ones do."""
    import torch
    from torch._dynamo import utils
    from torch._subclasses.fake_tensor import FakeTensor

    cpu, cuda, held_device = torch.device("cpu"), torch.device("cuda", 0), FakeTensor.device.fget
    yield replaced(FakeTensor, "device", property(lambda fake: cuda if held_device(fake) == cpu else held_device(fake)))
    yield replaced(FakeTensor, "_normalize_fake_device", staticmethod(on_cpu(FakeTensor._normalize_fake_device)))
    yield replaced(torch.Tensor, "_make_wrapper_subclass", staticmethod(on_cpu(torch.Tensor._make_wrapper_subclass)))
    yield from standing_in(torch.cuda, dict.fromkeys(("_exchange_device", "_maybe_exchange_device"), lambda index: 0))
    utils.common_constant_types.add(type(properties))


def _device_interface(properties: Any) -> Iterator[Change]:
    from torch._dynamo import device_interface

    class Interface(device_interface.CudaInterface):
        class Worker(device_interface.CudaInterface.Worker):
            get_device_properties = staticmethod(lambda device=None: properties)

        get_device_properties = staticmethod(lambda device=None: properties)
        current_device = get_raw_stream = exchange_device = maybe_exchange_device = staticmethod(lambda device=None: 0)
        set_device = synchronize = staticmethod(lambda device=None: None)
        device_count = staticmethod(lambda: 1)
        is_bf16_supported = staticmethod(lambda including_emulation=False: True)

    device_interface.get_registered_device_interfaces()  # The first use of the table fills it.
    yield from (replaced_item(device_interface.device_interfaces, name, Interface) for name in ("cuda", "cuda:0"))


def _code_generation() -> Iterator[Change]:
    import torch
    from torch._inductor.codegen import common
    from torch._inductor.custom_graph_pass import CustomGraphModulePass

    class NameTheGpu(CustomGraphModulePass):
        """Operators that C++ recorded name the CPU, for which Inductor would write C++."""

        def __call__(self, module: Any) -> None:
            def renamed(arg: Any) -> Any:
                return torch.device("cuda", 0) if isinstance(arg, torch.device) and arg.type == "cpu" else arg

            for inner in module.modules():
                for node in inner.graph.nodes if isinstance(inner, torch.fx.GraphModule) else ():
                    node.args, node.kwargs = torch.fx.node.map_aggregate((node.args, node.kwargs), renamed)

        def uuid(self) -> str:
            return __name__

    def empty_strided(shape: Any, strides: Any, dtype: Any) -> Any:
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")

    common.init_backend_registration()
    yield replaced_item(common.custom_backend_passes, "cuda", NameTheGpu())
    # Generated code has these two names written into it.
    yield replaced(torch._C._dynamo.guards, "_empty_strided_cuda", empty_strided)
    yield replaced(torch._C, "_cuda_getCurrentRawStream", lambda device: 0)


def _launching() -> Iterator[Change]:
    """Kernels are compiled in this process, and go one by one through Triton's launcher, which is the emulator's."""
    from torch._inductor import async_compile, config, cudagraph_utils

    yield replaced(async_compile, "get_compile_threads", lambda: 1)
    yield replaced(config._config["use_static_cuda_launcher"], "default", False)  # To set it would serve only this thread.
    yield replaced(cudagraph_utils, "check_caching_allocator_for_cudagraphs", lambda: "the emulator, which has none")


def _is_inductor_choosing() -> bool:
    """Otherwise a program is using the benchmarker for itself, and may look at the results."""
    modules = {frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None)}
    return any(name.startswith("torch._inductor.") for name in modules - {"torch._inductor.runtime.benchmarking"})


def _timing(emulator: Emulator) -> Iterator[Change]:
    from torch._inductor.runtime import benchmarking

    from ._clock import do_bench

    def benchmark(call: Callable[[], object], *args: object, **keywords: object) -> float:
        return float(emulator.get_benchmarker()(call) or _UNSEEN_MILLISECONDS if _is_inductor_choosing() else do_bench(call))

    # Some callers go round the table that `register_benchmarker` fills, and all of them come to these.
    for name in ("benchmark_gpu", "benchmark_gpu_with_cuda_graph"):
        yield replaced(benchmarking.benchmarker, name, benchmark)


def compiling_for(emulator: Emulator, properties: Any, on_cpu: Decorator) -> Iterator[Change]:
    """To be entered before anything else is replaced: modules keep what they find as they are imported."""
    import torch._inductor.compile_fx  # noqa: F401

    yield _apart_from_other_devices()
    yield from _code_generation()
    yield from _device_interface(properties)
    yield from _launching()
    yield from _timing(emulator)
    yield from _tracing(properties, on_cpu)
    yield _allocating_on_cpu()
