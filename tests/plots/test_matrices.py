import numpy as np
import pandas as pd
import pytest

from cvar_opt import plots


def names(ax):
    return [[t.get_text() for t in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis)]


def test_confusion_is_true_by_predicted_in_the_order_given():
    ax = plots.confusion_matrix(
        pd.Series(list("aab")), list("abb"), labels=list("bac"), sample_weight=[1, 3, 2]
    )
    assert ax.images[0].get_array().tolist() == [[1, 0, 0], [0.75, 0.25, 0], [0, 0, 0]]
    assert {text.get_position(): text.get_text() for text in ax.texts}[0, 1] == "75%\n3"
    assert names(ax) == [list("bac")] * 2


def test_confusion_of_one_class():
    assert plots.confusion_matrix([1, 1], [1, 1]).texts[0].get_text() == "100%\n2"


def test_a_frame_names_outcomes_and_actions():
    matrix = pd.DataFrame([[0, 1, -2], [15000, 3, 0]], ["good", "bad"], ["lend", "ask", "refuse"])
    ax = plots.cost_matrix(matrix)
    assert names(ax) == [["good", "bad"], ["lend", "ask", "refuse"]]
    assert [text.get_text() for text in ax.texts] == ["0", "1", "-2", "15,000", "3", "0"]
    assert [text.get_color() for text in ax.texts[2:4]] == ["black", "white"]


def test_labels_reorder_a_frame_that_has_them_and_name_anything_else():
    costs, classes = [[0, 1], [5, 0]], ["bad", "good"]
    named = pd.DataFrame(costs, ["good", "bad"], ["good", "bad"])
    for matrix, shown in [(named, [[0, 5], [1, 0]]), (pd.DataFrame(costs), costs), (costs, costs)]:
        ax = plots.cost_matrix(matrix, labels=classes)
        assert ax.images[0].get_array().tolist() == shown
        assert names(ax) == [classes, classes]
    ax = plots.cost_matrix(named.set_axis(["lend", "refuse"], axis=1), labels=classes)
    assert ax.images[0].get_array().tolist() == [[5, 0], [0, 1]]
    assert names(ax) == [classes, ["lend", "refuse"]]


@pytest.mark.parametrize(
    ("plot", "arguments", "options", "message"),
    [
        (plots.confusion_matrix, ([0, 1], [0.2, 0.7]), {}, "not scores"),
        (plots.confusion_matrix, ([0, 1], ["a", "b"]), {}, "of one type"),
        (plots.confusion_matrix, ([0, 1], [0, 1, 1]), {}, "inconsistent numbers"),
        (plots.confusion_matrix, ([0, 1], [0, 2]), {"labels": [0, 1]}, r"hold \[0, 1, 2\]"),
        (plots.cost_matrix, ([[0, np.nan]],), {}, "matrix must be finite"),
        (plots.cost_matrix, (np.eye(2),), {"labels": ["a"]}, "1 names, but matrix has 2 rows"),
        (plots.cost_matrix, (np.ones((1000, 2)),), {}, "a row for each class"),
    ],
)
def test_bad_input(plot, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        plot(*arguments, **options)


def test_series_are_matched_by_their_indexes():
    truth = pd.Series(["a", "a", "b"], list("xyz"))
    ax = plots.confusion_matrix(truth, truth[::-1])
    assert ax.images[0].get_array().tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="index of y_pred"):
        plots.confusion_matrix(truth, truth.set_axis(list("wxy")))


def test_labels_do_not_give_a_row_the_name_of_another():
    with pytest.raises(ValueError, match="matrix has the index"):
        plots.cost_matrix(pd.DataFrame([[0, 1], [5, 0]], ["well", "ill"]), labels=["ill", "Well"])
