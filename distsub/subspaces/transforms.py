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
    waves = [np.exp(-2j * np.pi * np.outer(np.arange(n), np.arange(min(order, n))) / n) for n in signals.shape[-axes:]]
    found = _separable(signals, [wave.astype(np.complex64) / np.float32(np.sqrt(len(wave))) for wave in waves])
    return np.concatenate([found.real, found.imag[..., 0 if np.iscomplexobj(signals) else 1 :]], -1)


def dct(signals: Array, order: int, axes: int) -> Array:
    """The first `order` coefficients of the orthonormal DCT-II along each of the last axes."""
    waves = [np.cos(np.pi * np.outer(np.arange(n) + 0.5, np.arange(min(order, n))) / n) for n in signals.shape[-axes:]]
    return _separable(signals, [(wave / np.linalg.norm(wave, axis=0)).astype(np.float32) for wave in waves])


def blocks(images: Array, rows: int, columns: int) -> Array:
    """(image, block, height, width): a grid of equal blocks, less any last rows and columns that do not fit."""
    height, width = images.shape[1] // rows, images.shape[2] // columns
    cut = images[:, : rows * height, : columns * width].reshape(-1, rows, height, columns, width)
    return cut.swapaxes(2, 3).reshape(len(images), rows * columns, height, width)


@cache
def _art_basis(size: int, order: int) -> Array:
    across = (np.arange(size) - (size - 1) / 2) / (size / np.sqrt(2))  # the corners lie on the unit circle
    position = (across[:, None] * 1j + across).ravel()
    radial = np.where(np.arange(order) > 0, 2, 1) * np.cos(np.pi * np.outer(np.abs(position), np.arange(order)))
    angular = np.exp(-1j * np.outer(np.angle(position), np.arange(order))) / (2 * np.pi)
    return np.asarray((radial[:, :, None] * angular[:, None]).reshape(size * size, -1) / size, np.complex64)


def art(images: Array, order: int) -> Array:
    """The order x order magnitudes of square images' ART, which a turn about the centre leaves alone."""
    basis = _art_basis(images.shape[-1], order)
    magnitudes: Array = np.abs((images.reshape(len(images), -1) @ basis.view(np.float32)).view(np.complex64))
    return magnitudes
