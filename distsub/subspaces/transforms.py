"""Fixed bases: the lowest frequencies of the DFT, the DCT and the angular radial transform (thesis chapter 2)."""

from functools import cache

import numpy as np

from distsub.arrays import Array


def _separable(signals: Array, matrices: list[Array]) -> Array:
    """Each of the last axes times its own (size, order) matrix."""
    lead = signals.ndim - len(matrices)
    for matrix in reversed(matrices):
        signals = np.moveaxis(signals @ matrix, -1, lead)
    return signals.reshape(*signals.shape[:lead], -1)


def dft(signals: Array, order: int, axes: int) -> Array:
    """The first `order` coefficients along each of the last axes, real parts and then imaginary ones.

    A real signal's first coefficient has no imaginary part, which leaves 2 * order**axes - 1 numbers.
    """
    coefficients = _separable(signals, [_fourier_waves(size, order) for size in signals.shape[-axes:]])
    imaginary = coefficients.imag
    if not np.iscomplexobj(signals):
        imaginary = imaginary[..., 1:]
    return np.concatenate([coefficients.real, imaginary], -1)


def _fourier_waves(size: int, order: int) -> Array:
    frequencies = np.arange(min(order, size))
    waves: Array = np.exp(-2j * np.pi * np.outer(np.arange(size), frequencies) / size)
    return np.asarray(waves.astype(np.complex64) / np.float32(np.sqrt(size)))


def dct(signals: Array, order: int, axes: int) -> Array:
    """The first `order` coefficients of the orthonormal DCT-II along each of the last axes."""
    return _separable(signals, [_cosine_waves(size, order) for size in signals.shape[-axes:]])


def _cosine_waves(size: int, order: int) -> Array:
    frequencies = np.arange(min(order, size))
    waves = np.cos(np.pi * np.outer(np.arange(size) + 0.5, frequencies) / size)
    return np.asarray(waves / np.linalg.norm(waves, axis=0), np.float32)


def blocks(images: Array, rows: int, columns: int) -> Array:
    """(image, block, height, width): a grid of equal blocks, less any last rows and columns that do not fit."""
    height = images.shape[1] // rows
    width = images.shape[2] // columns
    cut = images[:, : rows * height, : columns * width].reshape(-1, rows, height, columns, width)
    return cut.swapaxes(2, 3).reshape(len(images), rows * columns, height, width)


@cache
def _art_basis(size: int, order: int) -> Array:
    """(pixel, radial order x angular order), complex."""
    across = (np.arange(size) - (size - 1) / 2) / (size / np.sqrt(2))  # the corners lie on the unit circle
    pixels = (across[:, None] * 1j + across).ravel()
    orders = np.arange(order)
    radial = np.where(orders > 0, 2, 1) * np.cos(np.pi * np.outer(np.abs(pixels), orders))
    angular = np.exp(-1j * np.outer(np.angle(pixels), orders)) / (2 * np.pi)
    basis = radial[:, :, None] * angular[:, None]
    return np.asarray(basis.reshape(size * size, -1) / size, np.complex64)


def art(images: Array, order: int) -> Array:
    """The order x order magnitudes of square images' ART, which a turn about the centre leaves alone."""
    basis = _art_basis(images.shape[-1], order)
    # One real product gives the real and imaginary parts interleaved, at half the cost of a complex one.
    interleaved = images.reshape(len(images), -1) @ basis.view(np.float32)
    magnitudes: Array = np.abs(interleaved.view(np.complex64))
    return magnitudes
