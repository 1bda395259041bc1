"""The example adapters, on the real libraries. The heavy ones are in tests/libraries."""

import math
import runpy
from fractions import Fraction

import numpy as np
import pytest

import prequent as pq


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("adapter", "model"),
    [
        ("river_adapter.py:OneByOne", "ridge"),
        ("padasip_adapter.py:Rls", "ridge"),
        ("filterpy_adapter.py:Kalman", "state-space"),
        ("filterpy_adapter.py:SquareRoot", "state-space"),
        ("sklearn_adapter.py:Refit", "kernel-gp"),
    ],
)
def test_right_uses_pass(project, adapter, model):
    report = pq.check(f"{project}/examples/{adapter}", model)
    assert report.ok, str(report)


@pytest.mark.parametrize(
    ("adapter", "params"),
    [("padasip_adapter.py:Discounted", {}), ("river_adapter.py:Discounted", {"prior_var": 1.0})],
)
@pytest.mark.parametrize("check", ["agreement", "long_stream"])
def test_forgetting_is_discounted_ridge(project, adapter, params, check):
    params = params | {"prior_fades": True}
    report = pq.check(
        f"{project}/examples/{adapter}", "discounted-ridge", params=params, pattern=check
    )
    assert report.ok, str(report)


FORGETS = {"contracts_only": True, "params": {"dim": 1}}


@pytest.mark.parametrize(
    ("adapter", "model", "options", "check", "message"),
    [
        (
            "river_adapter.py:WithBatches",
            "ridge",
            {},
            "batch_equals_online",
            "precision and variance",
        ),
        (
            "river_adapter.py:Smoothed",
            "ridge",
            FORGETS,
            "finite_when_quiet",
            "x=[1.0], y=1.0 repeated, round 31",
        ),
        (
            "river_adapter.py:Discounted",
            "discounted-ridge",
            {"params": {"prior_fades": True}},
            "agreement",
            "precision and variance",
        ),
        (
            "padasip_adapter.py:Forgetting",
            "ridge",
            FORGETS,
            "finite_when_quiet",
            "x=[0.0], y=0.0 repeated, round 67",
        ),
        (
            "filterpy_adapter.py:Functions",
            "state-space",
            {},
            "update_loss",
            "scored after learning",
        ),
    ],
)
def test_known_faults_are_found(project, adapter, model, options, check, message):
    result = pq.check(f"{project}/examples/{adapter}", model, pattern=check, **options)[check]
    assert result.verdict == "violated"
    assert message in result.detail


def test_river_starts_from_the_prior_variance_without_the_reference(project):
    adapters = runpy.run_path(f"{project}/examples/river_adapter.py")
    prior, noise, rate = Fraction("0.6"), Fraction("0.42"), Fraction("0.8")
    fields = {"dim": 1, "prior_var": 0.6, "noise_var": 0.42}
    smoothed = adapters["Discounted"](
        pq.DiscountedRidge(**fields, forgetting=0.8, prior_fades=True)
    )
    smoothed.update(np.ones(1), 1.0)
    batched = adapters["WithBatches"](pq.Ridge(**fields))
    batched.update_many(np.ones((1, 1)), np.ones(1))
    for learner, weight in ((smoothed, rate), (batched, 1)):
        right, swapped = (1 / (1 + noise * weight * start) for start in (1 / prior, prior))
        assert learner.predict(np.ones(1)).mean == pytest.approx(float(swapped), rel=1e-12)
        assert swapped - right > 0.1


def test_filterpy_scores_the_corrected_mean_without_the_reference(project):
    one = [[1.0]]
    model = pq.StateSpace(
        prior_mean=[0], prior_cov=one, transition=one, process_cov=one, noise_cov=one
    )
    learner = runpy.run_path(f"{project}/examples/filterpy_adapter.py")["Functions"](model)
    residual = 0.5  # It is 1 before learning, with a variance of 2.
    loss = math.log(4 * math.pi) / 2 + residual**2 / 4
    assert learner.update(np.ones((1, 1)), np.ones(1)) == pytest.approx(loss, rel=1e-12)
