"""Made-up grids, and what a report finds on their axes."""

import json
from dataclasses import replace

import numpy as np

from reports.analysis.findings import findings
from reports.exports.summary import summary_json
from tests.reports.studies import grid_study


def noisy(shape=(5, 5, 1), noise=0.0002):
    return np.random.default_rng(0).normal(0.81, noise, shape)


def summary(study):
    return json.loads(summary_json(findings(study)))


def axes(aucs, **fields):
    return summary(grid_study(aucs, **fields))["grid"]["axes"]


def verdicts(aucs, **fields):
    return [axis["verdict"] for axis in axes(aucs, **fields).values()]


def goes_on(study):
    return findings(study).grid.wants_a_round


def led(study):
    winner = study.trials[-1].configuration
    return replace(study, finalists={"dcap": [winner]}, winner=winner)
