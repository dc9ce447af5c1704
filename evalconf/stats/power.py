"""What a paired comparison can show: the smallest change, and the cases that a change needs.

Both use Connor's approximation, with a continuity correction because the test is the exact one.
"""

from math import ceil, sqrt

from evalconf.stats.paired import Paired
from evalconf.stats.proportions import Z95

POWER = 0.8
_Z_POWER = 0.8416212335729143


def cases_for(change: float, flipping: float) -> float:
    """How many cases show a true `change`, when a share `flipping` of them goes either way."""
    flipping = max(flipping, change)  # a change cannot come about with fewer flips
    spread = Z95 * sqrt(flipping) + _Z_POWER * sqrt(flipping - change**2)
    return ((spread + sqrt(spread**2 + 4 * change)) / (2 * change)) ** 2


def detectable_change(table: Paired) -> float | None:
    """The smallest true change that these cases would show. None if they are too few for any."""
    flipping = (table.fixed + table.broke) / (table.n or 1)
    low, high = 0.0, 1.0
    if cases_for(high, flipping) > table.n:
        return None
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if cases_for(middle, flipping) > table.n else (low, middle)
    return high


def cases_needed(table: Paired) -> int | None:
    """How many cases would show the observed change, were it the true one."""
    if not table.delta:
        return None
    needed = ceil(cases_for(abs(table.delta), (table.fixed + table.broke) / table.n))
    # More than two digits would claim a precision that the estimate lacks.
    step: int = 10 ** max(0, len(str(needed)) - 2)
    return ceil(needed / step) * step
