"""One choice from each list, at the least total price within a budget: an integer program."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array


def choose(
    prices: Sequence[np.ndarray], needs: Sequence[np.ndarray], budget: np.ndarray
) -> list[int]:
    """`needs[n]` is [choice, resource]. If no choices stay within `budget`, gives those that
    exceed it by the least share.
    """
    cheapest = [int(price.argmin()) for price in prices]
    if (sum(need[n] for need, n in zip(needs, cheapest, strict=True)) <= budget).all():
        return cheapest

    kept = [_undominated(np.column_stack(pair)) for pair in zip(prices, needs, strict=True)]
    price = np.concatenate([price[keep] for price, keep in zip(prices, kept, strict=True)])
    need = np.concatenate([need[keep] for need, keep in zip(needs, kept, strict=True)])
    owner = np.repeat(np.arange(len(kept)), [len(keep) for keep in kept])
    count, resources = need.shape
    one_each = csr_array(
        (np.ones(count), (owner, np.arange(count))), (len(kept), count + resources)
    )
    # One slack variable a resource, priced far above any design, keeps the program feasible.
    excess = np.hstack([need.T, -np.eye(resources)])
    result = milp(
        np.concatenate([price / price.max(), 1e4 * len(kept) / np.maximum(budget, 1)]),
        constraints=[LinearConstraint(one_each, 1, 1), LinearConstraint(excess, -np.inf, budget)],
        integrality=np.arange(count + resources) < count,
        bounds=Bounds(0, np.inf),
        options={"mip_rel_gap": 0.005},
    )
    taken = np.concatenate(kept)[result.x[:count] > 0.5]
    return taken.tolist()


def _undominated(costs: np.ndarray) -> np.ndarray:
    """Rows that no other row equals or beats in every column."""
    _, distinct = np.unique(costs, axis=0, return_index=True)
    rows = costs[distinct]
    return distinct[(rows[:, None] >= rows).all(axis=2).sum(axis=1) == 1]
