"""A log of the action taken on each example, its cost, and the chance that it was taken."""

from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cvar_opt._data.inputs.checks import (
    NotNumbersError,
    check_floats,
    check_unmasked,
    check_weights,
)
from cvar_opt._data.inputs.labels import aligned, index_of, shared_index
from cvar_opt._data.measures import mean_cvar
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.base.inputs import take_rows
from cvar_opt._learn.costs.partial import PartialCosts
from cvar_opt._learn.costs.tables import distinct_values, first_few
from cvar_opt._learn.logged.propensity import Chances, estimate_propensity
from cvar_opt._learn.logged.weights import check_overlap, importance_weights
from cvar_opt._learn.validation.groups import group_codes

_ROUNDED_ONE = 1e-6  # a chance that was summed or stored in float32 can be this far from 1
_LEAST_ROWS = 10  # of each action, for a forecast: the fewest on which a regression is tried
_ROWS_FOR_ACTION = 3  # on average. With fewer, the "actions" are amounts or identifiers


@dataclass(frozen=True, eq=False, repr=False)
class LoggedCosts(PartialCosts):
    """A log, which takes the place of a cost table as `y`. It splits by rows as an array does.

    Attributes
    ----------
    actions : ndarray of shape (n,)
        The action taken on each row.
    costs : ndarray of shape (n,)
        What that action cost.
    propensity : ndarray of shape (n,), or None
        The chance that it had of being taken. None means that it is to be estimated.
    action_names : ndarray of shape (n_actions,)
        The actions of the whole log, sorted. A part of the log keeps them all.
    """

    costs: Floats
    propensity: Floats | None
    action_names: NDArray[Any]
    _codes: Indices = field()
    _index: Any = field()

    @property
    def actions(self) -> NDArray[Any]:
        """The action taken on each row."""
        return self.action_names[self._codes]

    @property
    def shape(self) -> tuple[int]:
        """The number of rows, as scikit-learn asks for it."""
        return self.costs.shape

    def weights(self, decisions: Any, X: Any = None, *, groups: Any = None) -> Floats:
        """Return the row weights under which `costs` stand for the costs of another rule.

        A row counts one over its propensity if the rule takes the logged action there, and
        otherwise nothing. Pass the result as `sample_weight` to `cvar` or `compare`.

        Parameters
        ----------
        decisions : array-like of shape (n,), or one action
            The rule's action on each row, or the one that it always takes. Decisions with no row
            labels are in the order of X, if that is given, and otherwise in the log's.
        X : array-like of shape (n, n_features), optional
            The features. They are needed only if the propensities are to be estimated.
        groups : array-like of shape (n,), optional
            Rows that belong together, such as one customer's. That estimate holds them out whole.

        Returns
        -------
        ndarray of shape (n,)
            In the order of the log's rows.

        Raises
        ------
        ValueError
            If the log cannot speak for the rule, as it never tried the rule's action on such rows.
        """
        decisions, groups = (_labelled_as(X, each) for each in (decisions, groups))
        _, decisions, X, groups = aligned(logged=self, decisions=decisions, X=X, groups=groups)
        chosen = np.asarray(decisions)
        if chosen.shape not in ((), self.shape):
            raise ValueError(
                f"decisions has shape {chosen.shape}, but the log has {len(self)} rows. Give one "
                "action for each row. A log does not show what shares of the actions would cost."
            )
        seen, places = distinct_values(np.broadcast_to(chosen, self.shape), "decisions")
        names = self.action_names.tolist()
        if unknown := [action for action in seen if action not in names]:
            raise ValueError(
                f"The rule takes {first_few(unknown)}, which the log never does: its actions are "
                f"{first_few(names)}. So the log cannot say what the rule would cost."
            )
        chosen = np.array([names.index(action) for action in seen])[places]
        chances = self._chances(X, group_codes(groups, len(self)))
        return importance_weights(chosen, self._codes, chances)

    def _risk(
        self, decisions: Any, X: Any, beta: float, mean_weight: float, weights: Any, groups: Any
    ) -> float:
        given, log = check_weights(weights, len(self)), replace(self, _index=None)
        if given is not None and not given.all() and len(decisions) == len(self):
            rows = np.flatnonzero(given)
            log, given = log[rows], given[rows]
            decisions, X, groups = (take_rows(each, rows) for each in (decisions, X, groups))
        own = log.weights(decisions, X, groups=groups)
        return mean_cvar(log.costs, beta, mean_weight, own if given is None else own * given)

    def _chances(self, X: Any, groups: Indices | None) -> Chances:
        """Return the propensities, from X in the log's order if they were not given."""
        if self.propensity is not None:
            return Chances(self.propensity)
        if X is None:
            raise ValueError('With propensity="estimate", the weights need the features. Pass X.')
        return estimate_propensity(X, self._codes, len(self.action_names), groups)

    def _with_actions_of(self, rows: Indices) -> "LoggedCosts":
        """Keep only the actions that these rows took. The other rows are not to be used."""
        kept = np.unique(self._codes[rows])
        codes = np.searchsorted(kept, self._codes)
        return replace(self, action_names=self.action_names[kept], _codes=codes)

    def __len__(self) -> int:
        return len(self.costs)

    def __getitem__(self, rows: Any) -> "LoggedCosts":
        rows = np.atleast_1d(np.arange(len(self))[rows])
        return replace(
            self,
            costs=self.costs[rows],
            propensity=None if self.propensity is None else self.propensity[rows],
            _codes=self._codes[rows],
            _index=None if self._index is None else self._index[rows],
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise NotNumbersError(
            "These are logged costs, with one action's cost in each row, and not a table of "
            "numbers. ForecastPolicy learns from them. To judge a rule on them, use its score, "
            "cvar_scorer, or compare(logged, sample_weight={name: logged.weights(decisions)})."
        )

    def __repr__(self) -> str:
        counts = np.bincount(self._codes, minlength=len(self.action_names)).tolist()
        by_action = dict(zip(self.action_names.tolist(), counts, strict=True))
        return f"LoggedCosts({len(self):,} rows: {by_action})"


def _labelled_as(X: Any, values: Any) -> Any:
    """Give the row labels of X, if it has any, to a value for each row that has none."""
    if (index := index_of(X)) is None or index_of(values) is not None:
        return values
    if np.shape(values) != (len(index),):
        return values
    import pandas as pd

    return pd.Series(np.asarray(values), index)


def logged_costs(actions: ArrayLike, costs: ArrayLike, *, propensity: Any) -> LoggedCosts:
    """Gather a log that holds only the cost of the action taken, as an A/B test's does.

    The result is the `y` of `ForecastPolicy`, of its `score`, and of `cvar_scorer`.

    Parameters
    ----------
    actions : array-like of shape (n,)
        The action taken on each example, by name or number.
    costs : array-like of shape (n,)
        What it cost. Larger is worse.
    propensity : float, array-like of shape (n,) or "estimate"
        The chance that the past policy had of taking the action that it took, above 0 and at most
        1. In a trial with four equal arms that is 0.25. "estimate" learns the chances from the
        features, which must then hold everything that the past policy went by.

    Returns
    -------
    LoggedCosts
        scikit-learn's splitters and searches divide it by rows, as they do any `y`.

    Examples
    --------
    >>> logged = logged_costs(["post", "courier", "post"], [4, 9, 60], propensity=[0.8, 0.2, 0.5])
    >>> logged
    LoggedCosts(3 rows: {'courier': 1, 'post': 2})
    >>> logged.weights("post")
    array([1.25, 0.  , 2.  ])
    """
    actions, costs, propensity = aligned(actions=actions, costs=costs, propensity=propensity)
    check_unmasked(actions, "actions")
    taken, amounts = np.asarray(actions), check_floats(costs, "costs").copy()
    if taken.shape != amounts.shape:
        raise ValueError(
            f"actions has shape {taken.shape}, but costs has {len(amounts)} rows. Give the one "
            "action that was taken on each row."
        )
    names, codes = distinct_values(taken, "actions")
    _check_names(names, len(codes))
    index = shared_index(*map(index_of, (actions, costs, propensity)))
    return LoggedCosts(
        amounts, _read_propensity(propensity, len(codes)), np.array(names), codes, index
    )


def _check_names(names: list[Any], n_rows: int) -> None:
    if len(names) > max(n_rows / _ROWS_FOR_ACTION, 10):
        raise ValueError(
            f"actions holds {len(names):,} different values in {n_rows:,} rows, such as "
            f"{first_few(names)}. Pass the actions first and the costs second, and group amounts "
            "such as doses into a few levels."
        )
    spellings: dict[str, Any] = {}
    for name in (each for each in names if isinstance(each, str)):
        if (other := spellings.setdefault(name.strip().casefold(), name)) != name:
            raise ValueError(
                f"actions holds both {other!r} and {name!r}. If they are one action, spell them "
                "alike. If not, give them names that differ by more than case or spaces."
            )


def _read_propensity(propensity: Any, n_rows: int) -> Floats | None:
    if isinstance(propensity, str | None):
        if propensity != "estimate":
            raise ValueError(f'propensity must be numbers or "estimate", got {propensity!r}.')
        return None
    chances = check_floats(propensity, "propensity", (0, 1, 2))
    if chances.shape not in ((), (n_rows,)):
        raise ValueError(
            f"propensity has shape {chances.shape}, but there are {n_rows} rows. Give one number "
            "for each row: the chance of the action that was taken there."
        )
    if (wrong := np.ravel((chances <= 0) | (chances > 1 + _ROUNDED_ONE))).any():
        value, where = np.ravel(chances)[wrong][0], f" in row {wrong.argmax()}" * chances.ndim
        raise ValueError(
            f"propensity must be above 0 and at most 1, got {value:g}{where}. It is the chance of "
            "the action that was taken: a fraction, and not a percentage or an inverse weight."
        )
    return np.where(chances > 1 - _ROUNDED_ONE, 1.0, chances) * np.ones(n_rows)


def checked_log(log: LoggedCosts, X: Any, groups: Indices | None) -> tuple[Indices, Floats]:
    """Return the actions' positions and the propensities, if a rule can be learned from a log."""
    names, codes = log.action_names.tolist(), log._codes
    counts = np.bincount(codes, minlength=len(names))
    if len(names) == 1:
        raise ValueError(
            f"The log holds only the action {names[0]!r}, so it cannot show what any other would "
            "cost. Learning a rule needs a log in which the actions were randomised."
        )
    if counts.min() < _LEAST_ROWS:
        raise ValueError(
            f"The log has {counts.min()} rows of the action {names[counts.argmin()]!r}, too few to "
            f"forecast its cost. Each action needs {_LEAST_ROWS}. Drop its rows, or log more."
        )
    check_overlap(codes, names, chances := log._chances(X, groups))
    return codes, chances.values
