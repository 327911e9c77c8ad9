import pytest

from tests.data.tables import IN_ORDER, prepared, refusal, stacked


def labels(path, values, **options):
    """Repeated, so that there are rows enough to split."""
    dataset = prepared(path, {"user": "a", "click": values * 5}, split=IN_ORDER, **options)
    return stacked(dataset, "labels").tolist()[: len(values)]


@pytest.mark.parametrize(
    "values",
    [
        ["0", "1", "1"],
        ["-1", "1", "+1"],
        ["false", "True", "TRUE"],
        ["No", "yes", " YES "],
        ["0.0", "1.0", "1.000000e+00"],
        ["N", "Y", "y"],
    ],
)
def test_usual_labels_need_no_option(csv, values):
    assert labels(csv, values) == [0, 1, 1]


@pytest.mark.parametrize(
    ("values", "positive", "expected"),
    [
        (["view", "buy"], "buy", [0, 1]),
        (["1", "2.0"], 2, [0, 1]),
        (["0", "1"], 0, [1, 0]),
        (["no", "yes"], True, [0, 1]),
        (["view", "cart", "buy", "leave"], ["cart", "buy"], [0, 1, 1, 0]),
        (["2", "3", "3.5"], "> 3", [0, 0, 1]),
        (["2", "3", "3.5"], ">=3", [0, 1, 1]),
        (["-2", "-1.5", "0"], "< -1.5", [1, 0, 0]),
    ],
)
def test_positive_names_a_value_a_list_or_a_threshold(csv, values, positive, expected):
    assert labels(csv, values, positive=positive) == expected


@pytest.mark.parametrize(
    ("values", "positive", "cause"),
    [
        (["view", "buy"], None, "`data.positive`"),
        (["0", "1", "0.5"], None, "line 4, column 'click': the label '0.5'"),
        (["0", "1", "0", "-1"], None, "line 5, column 'click': the label '-1'"),
        (["0", "1", "NA"], None, "line 4, column 'click': the label 'NA'"),
        (["view", "buy", "view", "cart"], "buy", "line 5, column 'click': the label 'cart' is a"),
        (["view", "buy"], "bought", "no label is 'bought'"),
        (["1", "5", "good"], "> 3", "line 4, column 'click': the label 'good' is no number"),
        (["view", "buy", ""], ["buy"], "line 4, column 'click': the label is missing"),
    ],
)
def test_a_label_is_never_guessed(csv, values, positive, cause):
    assert cause in refusal(labels, csv, values, positive=positive)


def test_a_row_of_totals_does_not_pass_a_threshold(csv):
    table = {"user": [*"ab" * 15, "Total"], "click": [*[2, 5] * 15, 105]}
    message = refusal(prepared, csv, table, positive="> 3")
    assert "line 32, column 'click': the label '105' is the sum of all others" in message


def test_a_split_with_one_class_is_a_warning_until_training(csv):
    dataset = prepared(csv, {"user": "a", "click": [0, 1] * 9 + [0, 0]}, split=IN_ORDER)
    assert "The test split (2 rows) has no positive label" in dataset.warnings[0]
    assert refusal(dataset.require_both_classes) == dataset.warnings[0]


@pytest.mark.parametrize(
    ("values", "positive", "cause"),
    [
        (["view", "buy", "cart"], ["buy", "carts"], "never occurs in 'click'. Is it 'cart'"),
        (["view", "buy", "cart"], ["buy", "basket"], "'basket' never occurs"),
        (["no", "yes", "yes!"], ["yes"], "'yes!' is nearly a positive one"),
        (["view", "click", "clicks"], ["click"], "'clicks' is nearly a positive one"),
    ],
)
def test_a_slip_in_a_list_of_positives_is_refused_unless_trusted(csv, values, positive, cause):
    assert cause in refusal(labels, csv, values, positive=positive)
    assert labels(csv, values, positive=positive, trusted=["click"]) == [0, 1, 0]


@pytest.mark.parametrize("values", [["<50K", ">50K", ">=50K"], ["unclicked", "clicked", "type1"]])
def test_labels_that_differ_in_meaning_are_no_slip(csv, values):
    assert labels(csv, values, positive=[values[1]]) == [0, 1, 0]


def test_too_few_positives_are_refused(csv):
    table = {"user": "a", "click": [0, 1] * 800 + [0] * 191 + [1] * 9 + [0, 1] * 100}
    message = refusal(prepared(csv, table, split=IN_ORDER).require_both_classes)
    assert "validation split (200 rows) has too few positives to compare models on: 9" in message
    assert prepared(csv, split=IN_ORDER | {"min_positives": 9}).warnings == []
