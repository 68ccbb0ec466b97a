"""The transforms of Winograd's F(4x4, 3x3), which takes 36 multiplications where a direct convolution takes 144.

An image is channels-last, with a vector of channels at least, and is cut into patches that give 4x4 outputs each. The
transformed patches are 36 matrices, `plane` bytes apart, with a row per patch. A task is `share` patches from `first`.

`image` is `Words`: the patches across and down an image, the height and width, the strides of image, row and pixel,
and the padding above and to the left.
"""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, Words, ints, quotient
from nnrun.engine.backends.cpu.jit.tiles import Tile, load, store
from nnrun.engine.backends.cpu.kernels.epilogue import activate, has_activation, put


@helper
def _list_pixels(address: Address, image: Words, patch: int, size: int, outside: Address, pixels: Words) -> None:
    """The address of each pixel of a patch, or `outside` for those beyond the image."""
    line = quotient(patch, image[0])
    index = quotient(line, image[1])
    top, left = (line - index * image[1]) * 4 - image[7], (patch - line * image[0]) * 4 - image[8]
    for i in range(size):
        for j in range(size):
            inside = 0 <= top + i < image[2] and 0 <= left + j < image[3]
            pixel = address + index * image[4] + (top + i) * image[5] + (left + j) * image[6]
            pixels[i * size + j] = pixel if inside else outside


@helper
def _spread(a: Tile, b: Tile, c: Tile, d: Tile, e: Tile, f: Tile, out: Address, stride: int) -> None:
    """Six inputs to the interpolation points 0, 1, -1, 2, -2 and infinity."""
    even, odd, near, far = e - 4 * c, d - 4 * b, e - c, d - b
    store(4 * a - 5 * c + e, out, 0)
    store(even + odd, out + stride, 0)
    store(even - odd, out + 2 * stride, 0)
    store(near + 2 * far, out + 3 * stride, 0)
    store(near - 2 * far, out + 4 * stride, 0)
    store(4 * b - 5 * d + f, out + 5 * stride, 0)


@helper
def _six(v: Tile, address: Address, stride: int) -> tuple:
    a, b, c = load(v, address, 0), load(v, address + stride, 0), load(v, address + 2 * stride, 0)
    return a, b, c, load(v, address + 3 * stride, 0), load(v, address + 4 * stride, 0), load(v, address + 5 * stride, 0)


@helper
def _collect(a: Tile, b: Tile, c: Tile, d: Tile, e: Tile, f: Tile) -> tuple:
    """Six products back to four outputs."""
    near_sum, near_gap, far_sum, far_gap = b + c, b - c, d + e, d - e
    return a + near_sum + far_sum, near_gap + 2 * far_gap, near_sum + 4 * far_sum, near_gap + 8 * far_gap + f


def transform_input(
    tile: Tile,
    task: int,
    scratch: Address,
    x: Address,
    image: Words,
    zeros: Address,
    matrices: Address,
    plane: int,
    pitch: int,
    channels: int,
    first: int,
    patches: int,
    share: int,
) -> None:
    v, size = tile.vector, tile.lanes * 4
    pixels, halfway = ints(scratch), scratch + 512
    for patch in range(task * share, min((task + 1) * share, patches)):
        _list_pixels(x, image, first + patch, 6, zeros, pixels)
        for whole in range(0, channels * 4, size):
            c = min(whole, channels * 4 - size)  # the last vector may overlap the one before
            for j in range(6):
                p, q, r = load(v, pixels[j] + c, 0), load(v, pixels[j + 6] + c, 0), load(v, pixels[j + 12] + c, 0)
                s, t, u = load(v, pixels[j + 18] + c, 0), load(v, pixels[j + 24] + c, 0), load(v, pixels[j + 30] + c, 0)
                _spread(p, q, r, s, t, u, halfway + j * size, 6 * size)
            for i in range(6):
                p, q, r, s, t, u = _six(v, halfway + i * 6 * size, size)
                _spread(p, q, r, s, t, u, matrices + i * 6 * plane + patch * pitch + c, plane)


def transform_output(
    tile: Tile,
    task: int,
    scratch: Address,
    matrices: Address,
    plane: int,
    pitch: int,
    y: Address,
    image: Words,
    bias: Address,
    residual: Address,
    residual_image: Words,
    epilogue: Address,
    channels: int,
    first: int,
    patches: int,
    share: int,
) -> None:
    v, size = tile.vector, tile.lanes * 4
    pixels, residuals, halfway = ints(scratch + 64), ints(scratch + 256), scratch + 512
    for patch in range(task * share, min((task + 1) * share, patches)):
        _list_pixels(y, image, first + patch, 4, 0, pixels)
        _list_pixels(residual, residual_image, first + patch, 4, 0, residuals)
        for whole in range(0, channels * 4, size):
            c = min(whole, channels * 4 - size)  # the last vector may overlap the one before
            for j in range(6):
                p, q, r, s, t, u = _six(v, matrices + j * plane + patch * pitch + c, 6 * plane)
                p, q, r, s = _collect(p, q, r, s, t, u)
                store(p, halfway + j * size, 0)
                store(q, halfway + (j + 6) * size, 0)
                store(r, halfway + (j + 12) * size, 0)
                store(s, halfway + (j + 18) * size, 0)
            shift = load(v, bias + c, 0)
            for i in range(4):
                p, q, r, s, t, u = _six(v, halfway + i * 6 * size, size)
                p, q, r, s = _collect(p, q, r, s, t, u)
                put(p + shift, pixels[4 * i], residual and residuals[4 * i], c, epilogue)
                put(q + shift, pixels[4 * i + 1], residual and residuals[4 * i + 1], c, epilogue)
                put(r + shift, pixels[4 * i + 2], residual and residuals[4 * i + 2], c, epilogue)
                put(s + shift, pixels[4 * i + 3], residual and residuals[4 * i + 3], c, epilogue)
        for index in range(16 if has_activation(epilogue) else 0):
            if pixels[index]:
                activate(epilogue, pixels[index], 0, channels, scratch)
