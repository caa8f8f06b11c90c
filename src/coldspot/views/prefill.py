"""How long a call waits for its first token, fitted to the log's own timings.

    wait = fixed + a × computed + b × computed × (read + computed / 2) + c × read + d × output

The second term is attention, which grows with all that a token follows. The last is for a reply
that is not streamed, whose first byte comes only once it is whole.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coldspot.model.columns import Column, Flags

FEWEST_CHECKED = 4
"""Calls that computed much, and as many that computed little, on which a fit is checked."""
FOLDS = 5
EARNED = 0.8
"""A further term must cut the error on unseen calls to this share, or it only fits the noise."""
STALLED = 0.1
"""The share of calls that may have waited for something else, such as a queue."""
TOLERANCE = 0.25
"""By how much of its own figure a fit may misjudge the unseen calls."""
STANDARD_ERRORS = 5
"""By which the calls that computed much must be slower. Noise alone then all but never passes."""

_PLAIN, _ATTENTION, _READ = (0, 1, 4), (2,), (3,)
"""Positions in the formula."""
_ROUNDS = 20
_NO_ERROR = 1e-4
"""Seconds that no clock of a log can be trusted to."""

Matrix = NDArray[np.float64]


class Timings(NamedTuple):
    """Of one model's calls. The output is 0 where it does not delay the first byte."""

    computed: Column
    read: Column
    output: Column
    seconds: Column


class Prefill(NamedTuple):
    """What reading a token in place of computing it saves, by its position in the prompt."""

    first_token: float
    more_per_position: float


def fit_prefill(calls: Timings) -> Prefill | None:
    """The seconds that a read saves, or None unless calls that the fit did not see bear it out."""
    if len(calls.seconds) < 2 * FEWEST_CHECKED or np.ptp(calls.seconds) < _NO_ERROR:
        return None
    terms = _terms(calls.computed, calls.read, calls.output)
    if_read = _terms(0 * calls.computed, calls.read + calls.computed, calls.output)

    def error(weights: Matrix) -> float:
        errors = np.sort(np.abs(calls.seconds - (terms * weights).sum(1)))
        return float(errors[: round((1 - STALLED) * len(errors))].mean())

    used: tuple[int, ...] = _PLAIN
    unseen = _fit_on_the_others(terms, calls.seconds, used)
    for more in _ATTENTION, _READ:
        richer = _fit_on_the_others(terms, calls.seconds, used + more)
        if error(richer) < EARNED * error(unseen):
            used, unseen = used + more, richer

    unavoidable = (if_read * unseen).sum(1)
    if not _holds((terms * unseen).sum(1) - unavoidable, calls.seconds - unavoidable):
        return None
    _, computing, attention, reading, _ = _fit(terms, calls.seconds, used).tolist()
    return Prefill(computing - reading, attention)


def _terms(computed: Column, read: Column, output: Column) -> Matrix:
    attention = computed * (read + computed / 2)
    return np.column_stack([np.ones(len(read)), computed, attention, read, output])


def _fit_on_the_others(terms: Matrix, seconds: Column, used: tuple[int, ...]) -> Matrix:
    """For each call, the weights of a fit that did not see it."""
    folds = np.arange(len(seconds)) % FOLDS
    fits = [_fit(terms[folds != fold], seconds[folds != fold], used) for fold in range(FOLDS)]
    return np.array(fits)[folds]


def _fit(terms: Matrix, seconds: Column, used: tuple[int, ...]) -> Column:
    """Weights of 0 or more with the least absolute error, which a stalled call cannot move."""
    scales = terms.max(0)
    kept = [at for at in used if scales[at] > 0]
    if not kept:
        return np.zeros(terms.shape[1])
    scaled, trust = terms[:, kept] / scales[kept], np.ones(len(seconds))
    for _ in range(_ROUNDS):
        found = np.linalg.lstsq(scaled * trust[:, None], seconds * trust, rcond=None)[0]
        trust = np.maximum(np.abs(seconds - scaled @ found), _NO_ERROR) ** -0.5
    if found.min() < 0:
        del kept[found.argmin()]
        return _fit(terms, seconds, tuple(kept))
    weights = np.zeros(terms.shape[1])
    weights[kept] = found / scales[kept]
    return weights


def _holds(predicted: Column, observed: Column) -> bool:
    """Whether the calls that should have waited long did, by as much and beyond their scatter."""
    ranked, errors = np.sort(predicted), observed - predicted
    is_long = predicted > (ranked[FEWEST_CHECKED - 1] + ranked[-FEWEST_CHECKED]) / 2
    if min(is_long.sum(), (~is_long).sum()) < FEWEST_CHECKED:
        return False

    def gap(seconds: Column) -> float:
        return float(np.median(seconds[is_long]) - np.median(seconds[~is_long]))

    def variance_of_median(side: Flags) -> float:
        return float(np.pi / 2 * max(_scatter(errors), _scatter(errors[side])) ** 2 / side.sum())

    doubt = (variance_of_median(is_long) + variance_of_median(~is_long)) ** 0.5
    is_close = abs(gap(errors)) <= TOLERANCE * gap(predicted)
    return is_close and gap(observed) > max(STANDARD_ERRORS * doubt, _NO_ERROR)


def _scatter(errors: Column) -> float:
    """The standard deviation that they would have without their outliers."""
    return 1.4826 * float(np.median(np.abs(errors)))
