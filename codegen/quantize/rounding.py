"""Weight rounding that lets the weights not yet rounded make up for each error.

The method is that of GPTQ (Frantar et al., arXiv:2210.17323).
"""

import numpy as np

_BLOCK = 1024  # inputs whose correlations are used together; the work is cubic in this
_PANEL = 64  # errors are passed on to later inputs this many at a time


def round_weights(weights: np.ndarray, inputs: np.ndarray, limit: int) -> np.ndarray:
    """Integers within ±`limit` near `weights` `[G, O, K]`, for sample `inputs` `[G, rows, K]`."""
    blocks = (slice(start, start + _BLOCK) for start in range(0, weights.shape[2], _BLOCK))
    return np.concatenate([_round(weights[..., b], inputs[..., b], limit) for b in blocks], axis=2)


def _round(weights: np.ndarray, inputs: np.ndarray, limit: int) -> np.ndarray:
    _, rows, size = inputs.shape
    # The mean is left out: bias correction removes the error that it causes.
    centred = inputs - inputs.mean(axis=1, keepdims=True)
    covariance = (centred.transpose(0, 2, 1) @ centred).astype(np.float64)
    energy = np.diagonal(covariance, axis1=1, axis2=2)
    order = np.argsort(-energy.sum(axis=0), kind="stable")  # the strongest inputs go first
    # With few samples for so many inputs, the correlations are mostly chance.
    damping = max(0.01, size / rows / 4) * energy.mean(axis=1) + 1e-6
    covariance = covariance[:, order][:, :, order] + damping[:, None, None] * np.eye(size)
    spread = np.linalg.cholesky(np.linalg.inv(covariance)).transpose(0, 2, 1)
    spread /= np.diagonal(spread, axis1=1, axis2=2)[..., None].copy()

    pending = weights[..., order]
    free = pending != 0  # a pruned weight stays zero, and so costs no hardware
    codes = np.empty(weights.shape, np.int64)
    for start in range(0, size, _PANEL):
        stop = min(start + _PANEL, size)
        errors = np.empty((*weights.shape[:2], stop - start))
        for k in range(start, stop):
            codes[..., order[k]] = np.rint(pending[..., k]).clip(-limit, limit) * free[..., k]
            errors[..., k - start] = pending[..., k] - codes[..., order[k]]
            pending[..., k:stop] -= errors[..., k - start, None] * spread[:, None, k, k:stop]
        pending[..., stop:] -= errors @ spread[:, start:stop, stop:]
    return codes
