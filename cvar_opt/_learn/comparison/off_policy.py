"""Intervals for rules that each weigh the rows in their own way, as on logged costs.

Few rows carry each tail, and some of them weigh much. A sample that lacks the heaviest then looks
both safe and precise, and percentile intervals miss on the high side. The bootstrap-t allows for
that (Efron and Tibshirani, chapter 12). Each end is the farther of the two methods' ends.

No resample holds a row that the log lacks. So a CVaR's high end also allows for one unseen row, of
the rule's largest weight and the log's largest cost, as Fay and Feuer's interval for a rate does.
"""

import numpy as np

from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.comparison.bootstrap import BATCH_ENTRIES, Measures, in_blocks

_ROUNDING = 1e-12  # of a mean: what its sum leaves of equal amounts


def off_policy_intervals(
    table: Floats,
    weights: Floats,
    levels: list[float],
    baseline: int,
    confidence_level: float,
    n_resamples: int,
    block_size: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return the ends as `intervals` does, where `weights` has a column for each rule."""
    n_rows, n_rules = table.shape
    rules = [Measures(table[:, [rule]], weights[:, rule], levels) for rule in range(n_rules)]

    def figures(rows: Indices) -> Floats:
        """Return values and differences, and errors: (2, 2, measures, rules, resamples)."""
        values = np.concatenate([rule(rows) for rule in rules], axis=1)
        counts = np.array([np.bincount(each, minlength=n_rows) for each in rows], dtype=float)
        errors = np.zeros((2, *values.shape))
        for measure, level in enumerate([0.0, *levels]):
            if level < 1:  # the VaR and the largest cost have no such error
                thresholds = (
                    values[2 * measure - 1] if measure else np.full_like(values[0], -np.inf)
                )
                errors[:, 2 * measure] = _errors(table, weights, counts, thresholds, baseline)
                errors[:, 2 * measure] /= 1 - level
        return np.array([[values, values - values[:, [baseline]]], errors])

    step, tails = max(BATCH_ENTRIES // n_rows, 1), np.array([-1, 1]) * confidence_level / 2 + 0.5
    sizes = np.diff([*range(0, n_resamples, step), n_resamples])
    with np.errstate(all="ignore"):  # a resample may have no row of some rule, or no spread
        (values, errors), batches = figures(np.arange(n_rows)[None])[..., 0], []
        for size in sizes:
            batches.append(
                figures(in_blocks(rng.integers(n_rows, size=(size, n_rows)), block_size))
            )
        resampled, resampled_errors = np.concatenate(batches, axis=-1)
        ratios = (resampled - values[..., None]) / resampled_errors
    low, high = np.nanquantile(resampled, tails, axis=-1)
    least, most = np.quantile(np.where(np.isfinite(ratios), ratios, 0), tails, axis=-1)
    low, high = np.minimum(low, values - most * errors), np.maximum(high, values - least * errors)
    # In a difference, a row that the rule shares with the baseline cancels.
    is_own = (weights != weights[:, [baseline]]) | (table != table[:, [baseline]])
    heaviest = np.array([weights.max(axis=0), (weights * is_own).max(axis=0)]) / weights.sum(axis=0)
    for place, level in enumerate(levels, 1):
        if not 0 < level < 1:
            continue
        at, excess = (slice(None), 2 * place), table.max(axis=0) - values[0, 2 * place - 1]
        unseen = excess * np.minimum(heaviest / (1 - level), 1)
        high[at] = values[at] + np.hypot(high[at] - values[at], unseen)
        # A tail's skew puts the percentile's low end too far down.
        by_t = (values - most * errors)[0, 2 * place]
        low[0, 2 * place] = np.where(errors[0, 2 * place] > 0, by_t, low[0, 2 * place])
    return low, high


def _errors(
    table: Floats, weights: Floats, counts: Floats, thresholds: Floats, baseline: int
) -> Floats:
    """Return the standard errors of the means of ``max(cost, threshold)``, and of differences.

    They come from each row's influence on that mean, in each resample.
    """

    def influence(rule: int) -> Floats:
        amounts = np.maximum(table[:, rule], thresholds[rule][:, None])
        shares = weights[:, rule] / (counts @ weights[:, rule])[:, None]
        mean = np.vecdot(counts * shares, amounts)[:, None]
        deviations = amounts - mean
        return shares * deviations * (np.abs(deviations) > _ROUNDING * np.abs(mean))

    of_baseline, errors = influence(baseline), []
    for own in map(influence, range(table.shape[1])):
        errors.append([np.vecdot(counts, each**2) for each in (own, own - of_baseline)])
    return np.sqrt(errors).swapaxes(0, 1)
