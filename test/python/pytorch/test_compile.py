"""`torch.compile` under `fake_cuda`. Each test is written as for a GPU, and compares with eager mode."""

import copy
import re
import threading
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
import triton
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import dotptx
from jit_kernels import ROOT, add, python

ARCHS = (80, 90, 100, 120)


@pytest.fixture
def gpu(emulate, tmp_path, monkeypatch):
    """Turns the plug-in on with an empty cache for Inductor, and gives a record of what is written and launched."""
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    names = []

    def start(arch=90, **keywords):
        emulate(arch, fake_cuda=True, **keywords)
        torch.manual_seed(0)
        return SimpleNamespace(launched=names, source=lambda: "".join(path.read_text() for path in tmp_path.rglob("*.py")))

    def note(launch):
        names.append(launch.get()["name"])

    triton.knobs.runtime.launch_enter_hook.add(note)
    yield start
    triton.knobs.runtime.launch_enter_hook.remove(note)


def whole_numbers(*shape, dtype=torch.float16):
    return torch.randint(-3, 4, shape, device="cuda").to(dtype)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm, self.qkv = nn.Embedding(50, 32), nn.LayerNorm(32), nn.Linear(32, 96)
        self.mlp = nn.Sequential(nn.RMSNorm(32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))
        self.head = nn.Linear(32, 10)

    def forward(self, tokens):
        x = self.embedding(tokens) + torch.arange(tokens.shape[1], device=tokens.device)[:, None].sin()
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return self.head(x + self.mlp(x)).mean(1)


def transformer():
    return Transformer().cuda(), torch.randint(50, (4, 12), device="cuda")


def convolutional():
    first = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(8, 16, 3), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)
    return nn.Sequential(*first, *second).to("cuda"), torch.randn(4, 3, 12, 12, device="cuda")


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("make", [transformer, convolutional])
def test_a_training_step(gpu, arch, make):
    seen = gpu(arch)
    (model, x), labels = make(), torch.randint(10, (4,), device="cuda")
    twin = copy.deepcopy(model)

    def loss(model):
        return F.cross_entropy(model(x), labels)

    for each, function in ((model, torch.compile(loss, fullgraph=True)), (twin, loss)):
        function(each).backward()
        torch.optim.SGD(each.parameters(), lr=0.1).step()
    torch.testing.assert_close(*({name: p.grad for name, p in each.named_parameters()} for each in (model, twin)))
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert any("backward" in name for name in seen.launched)
    assert f"cc={arch}" in seen.source() and "cpp_fused" not in seen.source()


@pytest.mark.parametrize("arch", ARCHS)
def test_flex_attention(gpu, arch):
    seen = gpu(arch)
    q, k, v, dout = torch.randn(4, 1, 2, 160, 32, device="cuda").half()
    slopes = torch.tensor([0.01, 0.05], device="cuda")
    mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, 160, 160)

    def compiled(q, k, v):
        return torch.compile(flex_attention)(q, k, v, lambda score, b, h, i, j: score + slopes[h] * (j - i), mask)

    def plain(q, k, v):
        distance = torch.arange(160) - torch.arange(160)[:, None]
        return F.scaled_dot_product_attention(q, k, v, (slopes[:, None, None] * distance).masked_fill(distance > 0, -torch.inf))

    def with_gradients(attention, dtype):
        inputs = [x.to(dtype, copy=True).requires_grad_() for x in (q, k, v)]
        out = attention(*inputs)
        return [x.half() for x in (out, *torch.autograd.grad(out, inputs, dout.to(dtype)))]

    # The kernels round probabilities to f16, whose last place is worth 1e-3.
    torch.testing.assert_close(with_gradients(compiled, torch.half), with_gradients(plain, torch.float), atol=2e-3, rtol=2e-3)
    assert sum(name.startswith("triton_tem") for name in seen.launched) >= 2


def test_dynamic_shapes(gpu):
    gpu()

    def function(x, scale):
        return (x * scale + torch.ones(x.shape[1], device="cuda")).softmax(-1).cumsum(0)

    compiled = torch.compile(function, dynamic=True, fullgraph=True)
    for shape, stance in (((5, 70), "default"), ((9, 100), "fail_on_recompile")):
        x = torch.randn(shape, device="cuda", requires_grad=True)
        with torch.compiler.set_stance(stance):
            got, wanted = compiled(x, 0.5), function(x, 0.5)
        torch.testing.assert_close(*([y, torch.autograd.grad(y, x, x.detach())] for y in (got, wanted)))


@pytest.mark.parametrize(
    "arch, function, shapes",
    [
        (100, torch.mm, [(64, 32), (32, 48)]),
        (90, torch.bmm, [(2, 64, 32), (2, 32, 32)]),
        (80, F.conv2d, [(1, 16, 6, 6), (16, 16, 3, 3)]),
    ],
    ids=["mm", "bmm", "convolution"],
)
def test_max_autotune_chooses_a_template(gpu, arch, function, shapes):
    seen, args = gpu(arch), [whole_numbers(*shape) for shape in shapes]
    compiled = torch.compile(lambda a, b: function(a, b).relu(), mode="max-autotune")
    compiled(*args)
    seen.launched.clear()
    assert torch.equal(compiled(*args), function(*args).relu())
    assert any(name.startswith("triton_tem") for name in seen.launched)


def test_a_kernel_of_the_users_inside_a_graph(gpu):
    seen = gpu(120)
    tuned = triton.autotune([triton.Config({"BLOCK": block}) for block in (64, 256)], key=[])(add)

    def function(x):
        assert x.is_cuda and x.device.type == "cuda"
        y, z = torch.empty_like(x), torch.empty(300, device=x.device)
        with torch.cuda.device(x.device):
            add[(torch.cuda.get_device_properties(x.device).multi_processor_count,)](x.sin(), x, y, 300, 128)
        tuned[lambda meta: (triton.cdiv(300, meta["BLOCK"]),)](y, x, z, 300)
        return z * torch.cuda.get_device_capability()[0]

    x = torch.randn(300, device="cuda")
    torch.testing.assert_close(torch.compile(function, fullgraph=True)(x), (x.sin() + 2 * x) * 12)
    assert {"add", "triton"} == {name.partition("_")[0] for name in seen.launched}


def test_autocast_dropout_and_operators_left_to_aten(gpu):
    gpu()

    def function(x):
        with torch.autocast("cuda"):
            product = x @ x
        return product, F.dropout(torch.ones_like(x)), torch.randperm(32, device="cuda") + 1

    x = whole_numbers(32, 32, dtype=torch.float32)
    product, kept, order = torch.compile(function, fullgraph=True)(x)
    assert product.dtype == function(x)[0].dtype == torch.float16 and torch.equal(product.float(), x @ x)
    assert kept.unique().tolist() == [0, 2] and order.sort().values.tolist() == list(range(1, 33))


def test_inductor_plans_for_the_card(gpu):
    """One function goes from card to card in one process, with one folder of caches."""
    compiled, x = torch.compile(lambda x: x.sum(-1)), torch.randint(-3, 4, (4, 4096)).float()
    for arch, options, count in ((90, {}, 132), (80, {}, 108), (80, {"multiprocessors": 70}, 70)):
        seen = gpu(arch, **options)
        assert torch.equal(compiled(x), x.sum(-1))
        assert f"DeviceProperties(type='cuda', index=0, multi_processor_count={count}, cc={arch}," in seen.source()
    assert re.search(r"\(0,\): \[\['tt.divisibility', 16\]\]", seen.source())


def test_another_thread_and_afterwards(gpu):
    seen, x, results = gpu(), whole_numbers(100), []
    compiled = torch.compile(lambda x: x + torch.full((100,), 2), mode="reduce-overhead")
    thread = threading.Thread(target=lambda: results.append(compiled(x)))
    thread.start()
    thread.join()
    assert torch.equal(results[0], x + 2) and seen.launched
    dotptx.triton.disable()
    devices = torch.compile(lambda x: (x + torch.ones(1), x.device.type), backend="aot_eager", fullgraph=True)(x)
    assert devices[0].device.type == devices[1] == "cpu" and not torch.is_autocast_enabled()


def test_an_untested_pytorch_is_refused(gpu, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1")
    gpu()
    compiled, x = torch.compile(dynamic=True)(lambda x: x + 1), torch.ones(16, device="cuda")
    add[(1,)](x, x, x, 16, 16)
    assert x.sum() == 32
    for use in (lambda: compiled(x), lambda: torch.compile(nn.ReLU())):
        with pytest.raises(dotptx.triton.UnsupportedTorch, match=r"needs PyTorch 2\.13, but this is PyTorch 2\.9\.1"):
            use()


def test_the_manuals_script_twice(tmp_path):
    """The second run comes from Inductor's cache."""
    page = (ROOT / "docs/pytorch.md").read_text()
    script, settings = re.search(r"# step.py(.*?)```.*?DOTPTX_TRITON=(\S+)", page, re.S).groups()
    start = f"import site; site.addsitedir({str(ROOT / 'python')!r})"  # An installed package needs no help to read its .pth.
    report = "from torch._dynamo.utils import counters; print(counters['inductor']['fxgraph_cache_hit'])"
    for hits in (0, 2):
        done = python("-c", start + script + report, DOTPTX_TRITON=settings, TORCHINDUCTOR_CACHE_DIR=str(tmp_path))
        assert done.stdout == f"NVIDIA B200 (emulated)\n{hits}\n", done.stderr


def test_inductors_own_buffers_count_as_unwritten(gpu):
    gpu(check_empty=True, check_slices=True, profile=True)

    def function(x, count):
        out = torch.empty_like(x)
        add[(1,)](x, x, out, count, 128)
        return torch.cat([out, x.cos()]).sum()

    compiled, x = torch.compile(function, fullgraph=True), torch.randn(100, device="cuda")
    torch.testing.assert_close(compiled(x, 100), (2 * x + x.cos()).sum())
    with pytest.raises(dotptx.Fault, match="unwritten memory: this reads byte 396 of in_ptr"):
        compiled(x, 99)
    assert any(name.startswith("triton_per_fused") for name in dotptx.triton.take_profiles())
