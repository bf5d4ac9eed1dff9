"""Tensor maps for im2col and for padded fp4, against NumPy, and their misuse."""

import itertools

import numpy as np
import pytest

import dotptx
from handwritten import Kernel, assemble, wait

TILE_BYTES = 4096
DUMP = """shl.b32 %r1, %t, 2; dump: add.u32 %r2, %r1, %s; ld.shared.b32 %r2, [%r2]; cvt.u64.u32 %d0, %r1; add.u64 %d0, %d0, %y;
    st.global.b32 [%d0], %r2; add.u32 %r1, %r1, 128; setp.lt.u32 %p0, %r1, {}; @%p0 bra dump;"""


def braces(numbers):
    """Innermost first, as PTX has them."""
    return "{" + ", ".join(map(str, numbers[::-1])) + "}"


def launch(shell, body, tensor_map, y):
    kernel = Kernel(body, "sm_100a", shared=TILE_BYTES + 8, map="", y=y)
    dotptx.run(dotptx.load_ptx(kernel.text.encode(), shared_bytes=kernel.shared), 1, tensor_map, y, device="emulator")
    shell.write("k.ptx", kernel.text)
    assert (done := assemble(shell, kernel.target)).returncode == 0, done.stderr
    return y


def load_box(shell, tensor_map, start, offsets=None, counted=None):
    """The bytes of shared memory afterwards."""
    size = int(np.prod(tensor_map.box)) * tensor_map.array.itemsize
    body = f"""@%first mbarrier.init.shared.b64 [%s+{TILE_BYTES}], 1; bar.sync 0;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [%s+{TILE_BYTES}], {counted or size};
        @%first cp.async.bulk.tensor.{len(start)}d.shared::cta.global{".im2col" * bool(offsets)}.mbarrier::complete_tx::bytes
            [%s], [%map, {braces(start)}], [%s+{TILE_BYTES}]{f", {braces(offsets)}" if offsets else ""};
        {wait(f"%s+{TILE_BYTES}")} {DUMP.format(size)}"""
    return launch(shell, body, tensor_map, np.zeros(size, np.uint8))


def store_box(shell, tensor_map, start, mode):
    body = f"""mad.lo.u32 %r1, %t, 16, %s; add.u32 %r2, %t, 1000; st.shared.v4.b32 [%r1], {{%r2, %r2, %r2, %r2}};
        fence.proxy.async; bar.sync 0;
        @%first cp.async.bulk.tensor.{len(start)}d.global.shared::cta.{mode}.bulk_group [%map, {braces(start)}], [%s];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    launch(shell, body, tensor_map, np.zeros(4, np.uint8))


# ---- im2col


def images(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype=np.int32).reshape(shape)


def im2col(array, lower, upper, steps=None, pixels=32):
    steps = steps and [1, *steps, 1]
    return dotptx.TensorMap(array, [pixels, 4], element_strides=steps, im2col_corners=(lower, upper))


def pixels_from(tensor_map, start):
    """Every place of the filter's corner, image after image, from `start` on."""
    (lower, upper), shape = tensor_map.im2col_corners, tensor_map.array.shape[1:-1]
    steps = (tensor_map.element_strides or [1] * 5)[1:]
    lines = [range(first, extent + last, step) for first, extent, last, step in zip(lower, shape, upper, steps)]
    places = list(itertools.product(range(100), *lines))
    return places[places.index(tuple(start[:-1])) :][: tensor_map.box[0]]


IM2COL = {
    "plain": (im2col(images(3, 4, 5, 8), [0, 0], [0, 0]), [0, 1, 2, 4], [0, 0]),
    "padded": (im2col(images(3, 4, 5, 8), [-1, -2], [-1, 0]), [1, -1, 3, 0], [2, 1]),
    "strided": (im2col(images(2, 9, 8, 4), [-1, -1], [-2, -1], [3, 2]), [0, 2, 3, 0], [1, 2]),
    "past the last image": (im2col(images(2, 7, 4), [-3], [1], [2]), [1, 1, 0], [3]),
    "past the last channel": (im2col(images(2, 30, 4), [0], [0]), [0, 5, 4], [0]),
    "volumes": (im2col(images(2, 3, 2, 4, 4), [-1, 0, 1], [0, -1, 0]), [0, 1, 0, 2, 0], [1, 1, 0]),
}


@pytest.mark.parametrize("name", IM2COL)
def test_im2col_load(shell, name):
    tensor_map, start, offsets = IM2COL[name]
    shift = [0, *np.add(offsets, 8)]
    padded = np.pad(tensor_map.array, [(0, 100), *[(8, 8)] * len(offsets), (0, 4)])
    expected = [padded[tuple(np.add(place, shift))][start[-1] :][:4] for place in pixels_from(tensor_map, start)]
    np.testing.assert_array_equal(load_box(shell, tensor_map, start, offsets).view(np.int32).reshape(-1, 4), expected)


def test_im2col_store(shell):
    tensor_map, start = im2col(images(3, 5, 6, 4), [1, 0], [0, -2]), [0, 2, 1, 0]
    expected = tensor_map.array.copy()
    for number, place in enumerate(pixels_from(tensor_map, start)):
        expected[place] = 1000 + number
    store_box(shell, tensor_map, start, "im2col_no_offs")
    np.testing.assert_array_equal(tensor_map.array, expected)
    with pytest.raises(dotptx.Fault, match="corners to lie inside the tensor"):
        store_box(shell, im2col(expected, [-1, 0], [0, 0]), start, "im2col_no_offs")


X = images(3, 4, 5, 8)


@pytest.mark.parametrize(
    ("tensor_map", "start", "offsets", "message"),
    [
        (im2col(X, [0, 0], [0, -1]), [0, 0, 4, 0], [0, 0], "coordinate 1 is 4, and the map's corners allow 0 to 3"),
        (im2col(X, [0, 0], [0, 0]), [0, -1, 0, 0], [0, 0], "coordinate 2 is -1"),
        (im2col(X, [0, 0], [0, 0]), [0, 0, 0, 0], [256, 0], "offset must fit 8 bits"),
        (im2col(X, [0, 0], [0, 0]), [0, 0, 0, 0], None, "is for im2col, and the instruction is not"),
        (dotptx.TensorMap(X, [1, 2, 4, 4]), [0, 0, 0, 0], [0, 0], "is not for im2col"),
        (im2col(X, [-129, 0], [0, 0]), [0, 0, 0, 0], [0, 0], "a corner must fit"),
        (im2col(X, [2, 0], [-2, 0]), [0, 2, 0, 0], [0, 0], "leave no pixels"),
        (im2col(X, [0, 0], [0, 0], pixels=1025), [0, 0, 0, 0], [0, 0], "1 to 1024 pixels"),
    ],
)
def test_im2col_misuse(shell, tensor_map, start, offsets, message):
    with pytest.raises(dotptx.Error, match=message):
        load_box(shell, tensor_map, start, offsets)


def test_corners_must_match_the_shape(shell):
    with pytest.raises(ValueError, match="two dimensions fewer"):
        load_box(shell, im2col(X, [0], [0]), [0, 0, 0, 0], [0, 0])


# ---- Padded fp4


def fp4(row_bytes=128, box=128, swizzle=0, dtype=np.uint8):
    spare = np.random.default_rng(0).integers(0, 128, 11 * row_bytes).astype(dtype)
    pairs = spare[-spare.ctypes.data % 32 // spare.itemsize :][: 10 * row_bytes].reshape(10, row_bytes)
    return dotptx.TensorMap(pairs, [8, box], swizzle, padded_fp4=True)


@pytest.mark.parametrize("swizzle", [0, 128])
def test_padded_load(shell, swizzle):
    """The mbarrier counts the bytes that are read, not the padding."""
    tensor_map = fp4(swizzle=swizzle)
    pieces = load_box(shell, tensor_map, [4, 128], counted=512).reshape(8, 8, 16)
    unswizzled = [row[np.arange(8) ^ number * bool(swizzle), :8].ravel() for number, row in enumerate(pieces)]
    np.testing.assert_array_equal(unswizzled, np.pad(tensor_map.array[4:, 64:], [(0, 2), (0, 0)]))


@pytest.mark.parametrize(
    ("tensor_map", "start", "counted", "message"),
    [
        (fp4(), [0, 0], 1024, "deadlock"),
        (fp4(), [0, 64], 512, "starts at a multiple of 128"),
        (fp4(box=64), [0, 0], 256, "a row of the box must have 128"),
        (fp4(row_bytes=96), [0, 0], 512, "a row of the tensor a multiple of that"),
        (fp4(dtype=np.int16), [0, 0], 512, "must be an array of bytes"),
    ],
)
def test_padded_misuse(shell, tensor_map, start, counted, message):
    with pytest.raises(dotptx.Error, match=message):
        load_box(shell, tensor_map, start, counted=counted)


def test_padded_fp4_cannot_be_stored(shell):
    with pytest.raises(dotptx.Fault, match="cannot be stored"):
        store_box(shell, fp4(), [0, 0], "tile")
