"""Small programs for the inner solvers, stored as plain numbers, and their obvious formulation.

``python -m tests.inner.programs`` draws them again, with optima from Clarabel.
"""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np

from cvar_opt._data.matrices.dense import Dense
from cvar_opt._model.standard_form.losses import MaximaBlock
from cvar_opt._model.standard_form.program import Program
from cvar_opt._model.standard_form.slopes import Scores
from cvar_opt._model.standard_form.smooth_terms import SquaresBlock
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock

FILE = Path(__file__).with_name("programs.json")
# Each block's kind, and the outputs that its values count in.
SHAPES = {
    "one tail": [("linear", [0])],
    "two books and a cap": [("linear", [0]), ("linear", [0, 1])],
    "fixed alpha on some variables": [("fixed", [0]), ("linear", [1])],
    "hinges with a mean": [("pieces", [0, 1])],
    "a quadratic cap": [("linear", [0]), ("squares", [0, 1])],
}
N, ALPHA_BOUND, PENALTY = 4, 50.0, 100.0


def stored(name):
    spec = json.loads(FILE.read_text())[name]
    arrays = [{key: np.array(value) for key, value in each.items()} for each in spec["blocks"]]
    return {key: np.array(value) for key, value in spec.items()} | {"blocks": arrays}


def as_program(spec):
    return Program(
        spec["constants"], spec["linear"], tuple(map(as_block, spec["blocks"])),
        tuple(each["coupling"] for each in spec["blocks"]), spec["lower"], spec["upper"],
        ALPHA_BOUND, 1, spec["equal"], PENALTY,
    )  # fmt: skip


def as_block(spec):
    if "hessian" in spec:
        return SquaresBlock(spec["hessian"])
    design = Dense(spec["design"].T.copy())
    if "slopes" in spec:
        scores = Scores(design, 2, slice(N), np.ones(N))
        loss = MaximaBlock.of_scores(scores, spec["offsets"], spec["slopes"])
    else:
        loss = LinearBlock(design, spec["variables"])
    return TailBlock(
        loss, *(spec[key] for key in ("p", "excess", "limits", "remainders", "moving"))
    )


def written_out(spec, take):
    """Return the objective and every slack, in the solver's order, with no variable eliminated.

    `take(count)` gives the next variables, as numbers or in CVXPY: x, the alphas, the elastic
    variables, and then each block's maxima.
    """
    x, blocks = take(N), spec["blocks"]
    alphas = [[take(1)[0] if moves else 0 for moves in each.get("moving", [])] for each in blocks]
    moving = [alpha for own in alphas for alpha in own if not isinstance(alpha, int)]
    elastic, outputs, slacks = (
        take(len(spec["equal"])),
        list(spec["constants"] + spec["linear"] @ x),
        [],
    )
    for block, own in zip(blocks, alphas, strict=True):
        values = block_values(block, x, own, take, slacks)
        for output, weights in enumerate(block["coupling"]):
            outputs[output] += sum(
                by * value for by, value in zip(weights, values, strict=True) if by
            )
    # Breaking an equality costs |v| = 2 max(v, 0) - v.
    equal = np.flatnonzero(spec["equal"])
    objective = outputs[0] + PENALTY * (
        sum(elastic) + sum(elastic[j] - outputs[1 + j] for j in equal)
    )
    box = [*(x - spec["lower"]), *(ALPHA_BOUND + each for each in moving)]
    box += [*(spec["upper"] - x), *(ALPHA_BOUND - each for each in moving)]
    return objective, [
        *box,
        *(t - v for t, v in zip(elastic, outputs[1:], strict=True)),
        *elastic,
        *slacks,
    ]


def block_values(block, x, alphas, take, slacks):
    if "hessian" in block:
        in_cvxpy = isinstance(x, cp.Expression)
        return [(cp.quad_form(x, block["hessian"]) if in_cvxpy else x @ block["hessian"] @ x) / 2]
    n_rows, own = len(block["p"]), []
    maxima = [take(n_rows) for _ in alphas]
    if "slopes" in block:
        scores, tops = [block["design"] @ x[:2], block["design"] @ x[2:]], []
        for _ in block["offsets"]:
            tops.append(take(n_rows))
            own += list(tops[-1])
        losses = sum(tops)
        by_piece = block["offsets"].swapaxes(0, 1), block["slopes"].swapaxes(0, 1)
        for offsets, slopes in zip(*by_piece, strict=True):
            for top, offset, slope in zip(tops, offsets, slopes, strict=True):
                own += list(
                    top - offset - np.diag(slope[0]) @ scores[0] - np.diag(slope[1]) @ scores[1]
                )
    else:
        losses = block["design"] @ x[block["variables"]]
    for top, excess, alpha in zip(maxima, block["excess"], alphas, strict=True):
        slacks += list(top - excess - losses + alpha)
    slacks += [each for top in maxima for each in top] + own
    parts = zip(block["remainders"], alphas, block["limits"], maxima, strict=True)
    return [
        *(rest * alpha + limits @ top for rest, alpha, limits, top in parts),
        block["p"] @ losses,
    ]


def draw(rng, shapes, n_rows=5):
    blocks = []
    for kind, outputs in shapes:
        if kind == "squares":
            block = {"hessian": (root := rng.integers(-2, 3, (N, N)) / 2) @ root.T}
        else:
            n_tails = 1 if kind == "fixed" else 2
            variables = np.array([0, 2, 3]) if kind == "fixed" else np.arange(N)
            block = {
                "variables": variables,
                "design": rng.normal(size=(n_rows, 2 if kind == "pieces" else len(variables))),
                "p": np.full(n_rows, 0.2),
                "excess": rng.normal(size=(n_tails, n_rows)),
                "limits": rng.uniform(0.2, 0.6, (n_tails, n_rows)),
                "remainders": rng.uniform(0.3, 0.8, n_tails),
                "moving": np.full(n_tails, kind != "fixed"),
            }
        if kind == "pieces":
            block |= {
                "offsets": rng.normal(size=(2, 2, n_rows)),
                "slopes": rng.normal(size=(2, 2, 2, n_rows)),
            }
        block["coupling"] = np.zeros((2, 1 + len(block.get("moving", []))))
        block["coupling"][outputs] = rng.uniform(0.2, 1, block["coupling"][outputs].shape)
        block["coupling"][:, -1] *= kind in ("pieces", "squares")
        blocks.append(
            {
                key: np.round(value, 2) if value.dtype == float else value
                for key, value in block.items()
            }
        )
    return {
        "blocks": blocks,
        "constants": np.array([0, -1.5, 0.3, -0.2]),
        "linear": rng.normal(size=(4, N)).round(2),
        "lower": np.full(N, -2.0),
        "upper": np.full(N, 3.0),
        "equal": np.array([False, True, False]),
    }


if __name__ == "__main__":
    lines = []
    for seed, (name, shapes) in enumerate(SHAPES.items()):
        spec = draw(np.random.default_rng(seed), shapes)
        objective, slacks = written_out(spec, cp.Variable)
        program = cp.Problem(cp.Minimize(objective), [each >= 0 for each in slacks])
        spec["optimum"] = program.solve(
            "CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11
        )
        lines.append(f"{json.dumps(name)}: {json.dumps(spec, default=np.ndarray.tolist)}")
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
