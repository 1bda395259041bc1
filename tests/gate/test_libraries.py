"""The example adapters, on the real libraries."""

import pytest

import prequent as pq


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
