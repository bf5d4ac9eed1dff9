"""PyTorch's CPU tensors on the emulator."""

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import dotptx
from jit_kernels import add, matmul, recur


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_tensors_of_each_type(emulate, dtype):
    emulate(100)
    a, b = torch.randint(-4, 5, (2, 64, 64)).to(getattr(torch, dtype))
    matmul[(1,)](a, b, c := torch.empty(64, 64), 64, 64, 64, 32)
    assert torch.equal(c, a.float() @ b.float())


def test_views_parameters_and_reinterpreted_tensors(emulate):
    emulate()
    x, out = torch.nn.Parameter(torch.arange(200.0)), torch.zeros(100, dtype=torch.int32)
    add[(1,)](x[3:], x[100:], triton.reinterpret(out, tl.float32), 97, 128)
    assert torch.equal(out.view(torch.float32)[:97], x[3:100] + x[100:197])


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "passed", [torch.Tensor.detach, torch.nn.Parameter, lambda x: x.as_subclass(Subclass),
               lambda x: triton.reinterpret(x.view(torch.int16), tl.float16)]
)  # fmt: skip
def test_tensors_are_distinct_if_their_storages_do_not_overlap(emulate, passed):
    emulate(80)
    x, y, weights = (torch.zeros(8, 64, 64, dtype=torch.float16) for _ in range(3))
    for destination, is_distinct in [(y, True), (x, False), (x[4:], False), (torch.from_numpy(x.numpy()[4:]), False)]:
        kernel = recur[(1,)](passed(x[:4]), passed(destination), weights, 3, 64)
        assert bool(kernel.metadata.dotptx_apart) == is_distinct


@triton.jit
def copy_block(source, target):
    target.store([0, 0], source.load([0, 0]))


def test_descriptors(emulate):
    emulate(120)
    x, out = torch.randn(32, 128).bfloat16()[:, 64:], torch.zeros(32, 64).bfloat16()
    copy_block[(1,)](*(TensorDescriptor.from_tensor(tensor, [32, 64]) for tensor in (x, out)))
    assert torch.equal(out, x)


def test_a_tensor_that_is_not_in_host_memory(emulate):
    emulate()
    x = torch.empty(16, device="meta")
    with pytest.raises(ValueError, match="x is in meta"):
        add[(1,)](x, x, x, 16, 16)


def test_fake_cuda(emulate):
    before = torch.cuda.is_available()
    emulate(120, fake_cuda=True)
    x, y, out = torch.ones(16, device="cuda"), torch.ones(16).cuda(), torch.zeros(16).to("cuda:0")
    with torch.cuda.device(x.device), torch.accelerator.device_index(x.device.index):
        add[(1,)](x, y, out, 16, 16)
    assert out.is_cuda and out.sum() == 32 and torch.cuda.get_device_capability() == (12, 0)
    assert torch.cuda.get_device_properties(0).max_threads_per_multi_processor == 1536
    dotptx.triton.disable()
    assert not out.is_cuda and torch.cuda.is_available() == before


def test_the_rest_of_a_training_script(emulate, tmp_path):
    emulate(fake_cuda=True)
    model = torch.nn.Linear(4, 4, device=torch.cuda.current_device())
    with torch.autocast("cuda", torch.bfloat16):
        assert model(torch.hann_window(4, device="cuda")).dtype == torch.bfloat16
    torch.save(model.state_dict(), tmp_path / "model")
    assert torch.equal(torch.load(tmp_path / "model", map_location="cuda")["bias"], model.bias)
    assert torch.cuda.max_memory_allocated() == 0


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.int8])
@pytest.mark.parametrize("make", [lambda x: torch.empty(64, dtype=x.dtype), lambda x: x.new_empty(64)])
def test_reading_what_nothing_wrote(emulate, dtype, make):
    emulate(check_empty=True)
    x = torch.ones(64, dtype=dtype)
    some, out = make(x), make(x)
    add[(1,)](x, x, some, 32, 64)
    some[32:60] = 2
    add[(1,)](some, x, out, 60, 64)
    assert (out[:60] == 3).all()
    with pytest.raises(dotptx.Fault, match=f"unwritten memory: this reads byte {60 * x.element_size()} of y, which nothing"):
        add[(1,)](x, some.clone(), out, 61, 64)


@triton.jit
def count_into(total):
    tl.atomic_add(total, 1)


def test_atomics_and_descriptors_read_too(emulate):
    emulate(check_empty=True)
    with pytest.raises(dotptx.Fault, match="unwritten memory: this reads byte 0 of total"):
        count_into[(1,)](torch.empty(1, dtype=torch.int32))
    written, unwritten = (TensorDescriptor.from_tensor(x, [32, 32]) for x in (torch.ones(32, 32), torch.empty(32, 32)))
    with pytest.raises(dotptx.Fault, match="unwritten memory"):
        copy_block[(1,)](unwritten, written)
    copy_block[(1,)](written, unwritten)
    copy_block[(1,)](unwritten, written)


def test_leaving_a_slice_of_a_tensor(emulate):
    emulate(check_slices=True)
    x, out = torch.ones(64), torch.zeros(2, 64)
    add[(1,)](x, x, out[1, :32], 32, 64)
    with pytest.raises(dotptx.Fault, match="outside the slice: this writes byte 260 of the allocation behind out"):
        add[(1,)](x, x, out[1, ::2], 32, 64)


def test_estimates_need_only_the_shapes_of_tensors():
    def microseconds(device):
        x, out = torch.zeros(2, 1 << 20, device=device)[1], torch.zeros(1 << 20, device=device)
        return dotptx.estimate(add, 1024, x, x, out, 1 << 20, 1024).microseconds

    assert microseconds("meta") == microseconds("cpu")


def test_the_card_and_its_time_under_fake_cuda(emulate):
    from torch._inductor.runtime.benchmarking import benchmarker

    emulate("L4", fake_cuda=True)
    card, properties = dotptx.card("L4"), torch.cuda.get_device_properties(0)
    assert properties.name == "NVIDIA L4 (emulated)" and properties.L2_cache_size == card.l2_bytes
    assert properties.multi_processor_count == card.multiprocessors
    x, out = torch.ones(16, device="cuda"), torch.zeros(16, device="cuda")
    milliseconds = pytest.approx(dotptx.estimate(add, 1, x, x, out, 16, 16, gpu=card).microseconds / 1000, rel=1e-4)
    assert benchmarker.benchmark_gpu(lambda: add[(1,)](x, x, out, 16, 16)) == milliseconds and out.sum() == 32
    in_place = pytest.approx(dotptx.estimate(add, 1, x, out, out, 16, 16, gpu=card).microseconds / 1000, rel=1e-4)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record(), add[(1,)](x, out, out, 16, 16), end.record()
    assert start.elapsed_time(end) == in_place and out.sum() == 48
