"""Turn the results into the tables of the report."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.kashima.models import MODELS
from benchmarks.kashima.paper import printed
from benchmarks.kashima.splits import LEVELS, TESTED

DATASETS = {"synthetic": "Synthetic", "german": "German Credit"}
DECISIONS = {"action": "one action", "shares": "shares"}
LABELS = {
    "paper_least_mean": "Paper: perceptron",
    "paper": "Paper: MetaRisk",
    **{name: model.label for name, model in MODELS.items()},
    "population": "Population optimum",
}
_ACTIONS = {
    "synthetic": {"first": "+1", "second": "-1"},
    "german": {"first": "approve", "second": "decline"},
}
_CONSTANTS = ["always_first", "always_second", "constant_shares"]
_PEERS = [*_CONSTANTS, "perceptron", "meta_risk", "meta_risk_scan", "boosting"]
_HEADS = [f"{level:g}" for level in LEVELS]


def with_paper(results: pd.DataFrame) -> pd.DataFrame:
    """Return the results and the paper's figures together, in the order of the tables."""
    both = pd.concat([printed(), results], ignore_index=True)
    both["place"] = both["model"].map(list(LABELS).index)
    return both.sort_values(["place", "trained"], kind="stable")


def diagonals(both: pd.DataFrame, dataset: str, decision: str, kind: str = "cvar") -> pd.DataFrame:
    """Return each model's figure at each level, when trained for that level or for none."""
    rows = both[(both["dataset"] == dataset) & (both["decision"] == decision)]
    columns = {
        head: rows[rows["trained"].isin([0, level])].set_index("model")[f"{kind}_{head}"]
        for head, level in zip(_HEADS, LEVELS, strict=True)
    }
    return pd.DataFrame(columns, index=rows["model"].unique())


def best_constant(figures: pd.DataFrame) -> pd.Series:
    """Return the least test figure of the constant rules, at each level."""
    return figures.reindex(_CONSTANTS).min()


def make_tables(results: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each table with its name in the report."""
    both = with_paper(results)
    for dataset in DATASETS:
        for decision in DECISIONS:
            yield f"{dataset}-{decision}", paper_table(both, dataset, decision)
    yield "reproduction", _reproduction(both)
    yield "against-peer", _relative(both, "german", "peer")
    yield "against-paper", _relative(both, "german", "paper")
    yield "against-constant", _relative(both, "german", "constant")
    yield "against-population", _relative(both, "synthetic", "population")


def paper_table(both: pd.DataFrame, dataset: str, decision: str) -> pd.DataFrame:
    """Return one of the paper's four tables, with our lines under its own."""
    lines = []
    for _, row in both[(both["dataset"] == dataset) & (both["decision"] == decision)].iterrows():
        digits = 3 if dataset == "synthetic" and not row["model"].startswith("paper") else 2
        line = {
            "Model": LABELS[row["model"]].format(**_ACTIONS[dataset]),
            "Trained for": f"{row['trained']:g}" if row["trained"] else "",
        }
        for level in TESTED:
            value, error = f"{row[f'cvar_{level:g}']:z.{digits}f}", row[f"se_{level:g}"]
            cell = f"**{value}**" if level and level == row["trained"] else value
            head = f"CVaR {level:g}" if level else "Mean cost"
            line[head] = cell if pd.isna(error) else f"{cell} ± {error:.{digits}f}"
        lines.append(line)
    return pd.DataFrame(lines)


def _reproduction(both: pd.DataFrame) -> pd.DataFrame:
    pairs = [
        ("action", "perceptron", "paper_least_mean"),
        ("action", "meta_risk", "paper"),
        ("action", "meta_risk_scan", "paper"),
        ("shares", "boosting", "paper"),
    ]
    lines = []
    for dataset, title in DATASETS.items():
        for decision, ours, theirs in pairs:
            figures = diagonals(both, dataset, decision).reindex([ours, theirs])
            errors = diagonals(both, dataset, decision, "se").loc[theirs]
            change = figures.loc[ours] - figures.loc[theirs]
            cells = [
                f"{change[h] / figures.loc[theirs, h]:+z.1%} ({change[h] / errors[h]:+z.1f})"
                for h in _HEADS
            ]
            lines.append([title, LABELS[ours], *cells])
    return pd.DataFrame(lines, columns=["Data", "Baseline", *_HEADS])


def _relative(both: pd.DataFrame, dataset: str, reference: str) -> pd.DataFrame:
    ours = [
        "policy",
        "forecast",
        "forecast_veto",
        "plug_in",
        "allocator",
        "ensemble",
        "forecast_shares",
        "forecast_shares_veto",
        "plug_in_shares",
    ]
    untuned = ["plug_in_untuned", "plug_in_shares_untuned"]
    shown = ours + (untuned if reference in ("paper", "peer") else ["meta_risk", "boosting"])
    rivals = {"constant": _CONSTANTS, "peer": _PEERS}.get(reference, [reference])
    lines = []
    for decision, title in DECISIONS.items():
        figures = diagonals(both, dataset, decision)
        ratios = figures / figures.reindex(rivals).min() - 1
        for model, row in ratios[ratios.index.isin(shown)].iterrows():
            lines.append([title, LABELS[model], *(f"{value:+z.1%}" for value in row)])
    return pd.DataFrame(lines, columns=["Decision", "Model", *_HEADS])
