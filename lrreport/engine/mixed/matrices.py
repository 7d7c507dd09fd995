"""Algebra on many matrices at once. Tiny ones have their indices first, so that each step is one long array."""

import numpy as np

from lrreport.arrays import Array, pieces

_LARGE = 30  # the order from which LAPACK's routines for positive matrices repay a loop
_VAST = 300  # and that from which it pays to skip the zeros of a triangle
_STRIP = 64  # lines of a vast matrix that are mirrored at a time


def invert(matrices: Array, *, overwrite: bool = False) -> tuple[Array, Array]:
    """The inverses of matrices (..., d, d), and their log determinants: NaN where one is not positive."""
    if matrices.shape[-1] >= _LARGE:
        return _invert_by_cholesky(np.array(matrices, order="C", copy=None if overwrite else True))
    sign, log_det = np.linalg.slogdet(matrices)
    sound = (sign > 0) & np.isfinite(log_det)
    if not sound.all():
        matrices = np.where(sound[..., None, None], matrices, np.eye(matrices.shape[-1]))
    return np.linalg.inv(matrices), np.where(sound, log_det, np.nan)


def _invert_by_cholesky(matrices: Array) -> tuple[Array, Array]:
    from scipy.linalg import lapack

    size = matrices.shape[-1]
    halves, pivots = matrices.reshape(-1, size, size), np.full((matrices.size // size**2, size), np.nan)
    for half, diagonal in zip(halves.mT, pivots, strict=True):  # each is in LAPACK's order, and is worked in place
        if not lapack.dpotrf(half, lower=True, overwrite_a=True)[1]:
            diagonal[:] = half.diagonal()
            (lapack.dtrtri if size < _VAST else lapack.dpotri)(half, lower=True, overwrite_c=True)
    log_dets = 2 * np.log(pivots).sum(axis=1)
    if (failed := ~np.isfinite(log_dets)).any():
        halves[failed], log_dets[failed] = np.eye(size), np.nan
    if size < _VAST:
        inverses = halves @ halves.mT
    else:
        inverses = halves
        for strip in pieces(size, cells=_STRIP):
            inverses[:, strip.start :, strip] += np.triu(halves[:, strip, strip.start :], 1).mT
    return inverses.reshape(matrices.shape), log_dets.reshape(matrices.shape[:-2])


def singular_cholesky(covariance: Array) -> Array:
    """The Cholesky factors of matrices (..., d, d) that may be singular."""
    left, root = covariance.copy(), np.zeros_like(covariance)
    for k in range(covariance.shape[-1]):
        pivot = left[..., k, k, None]
        pivot = np.where(pivot > 1e-10 * covariance[..., k, k, None], pivot, np.inf)
        root[..., k:, k] = left[..., k:, k] / np.sqrt(pivot)
        left -= root[..., :, k, None] * root[..., None, :, k]
    return root


def outer_sum(left: Array, right: Array) -> Array:
    """(members, i, j): the sum over items of left · rightᵀ, for arrays (i or j, ..., members, items)."""
    members = tuple(range(1, left.ndim - 1))
    products = left.transpose(*members, 0, -1) @ right.transpose(*members, -1, 0)
    return products if products.ndim == 3 else products.sum(axis=0)


def times_small(matrices: Array, vectors: Array) -> Array:
    """The products of many small matrices, (i, j, members, items), and vectors, (j, ..., members, items)."""
    return np.einsum("ijmn,j...mn->i...mn", matrices, vectors)


def invert_small(matrices: Array) -> tuple[Array, Array]:
    """Invert many small positive definite matrices, (q, q, ...), in place. Also gives their log determinants."""
    log_det = np.zeros(matrices.shape[2:])
    for k in range(len(matrices)):
        log_det += np.log(matrices[k, k])
        reciprocal = 1 / matrices[k, k]
        matrices[k, k] = 1
        matrices[k] *= reciprocal
        for other in (*range(k), *range(k + 1, len(matrices))):
            multiple = matrices[other, k].copy()
            matrices[other, k] = 0
            matrices[other] -= multiple * matrices[k]
    return matrices, log_det
