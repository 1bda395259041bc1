import copy
import dataclasses
import pickle

import numpy as np
import pytest

import prequent as pq

BOX = pq.Box(lower=[-1, -2], upper=[1, 2])
GIBBS = pq.LinearGibbs(loss="square", domain=BOX, penalty=0.1)
SEQUENCE = pq.SequenceModel(family="poisson", bound=2, smoothness=1)
GP = pq.SpectralGP(smoothness=2, noise_sd=0.5)
LINEAR = pq.LinearGaussian(prior_mean=[0, 1], prior_cov=[[2, 1], [1, 2]], noise_var=1)
FILTER = pq.StateSpace(prior_mean=[0], prior_cov=[[1]], transition=0.5, process_cov=0, noise_cov=2)
KERNEL = pq.KernelGP(kernel="rbf", lengthscale=1, amplitude=2, noise_var=1, dim=2)


@pytest.mark.parametrize(
    ("base", "field", "value"),
    [
        (BOX, "upper", [1, -2]),
        (BOX, "upper", [1]),
        (BOX, "lower", [np.nan, 0]),
        (GIBBS, "loss", "hinge"),
        (GIBBS, "penalty", 0),
        (GIBBS, "eta", -1),
        (GIBBS, "eta", "1"),
        (GIBBS, "delta", 1.0),
        (GIBBS, "domain", [-1, 1]),
        (GIBBS, "prior_precision", -1),
        (SEQUENCE, "family", "binomial"),
        (SEQUENCE, "bound", np.inf),
        (SEQUENCE, "smoothness", np.nan),
        (GP, "dim", 4),
        (GP, "dim", 1.5),
        (GP, "noise_sd", True),
        (LINEAR, "prior_cov", [[1, 2], [2, 1]]),
        (LINEAR, "prior_cov", [[2, 1], [0, 2]]),
        (LINEAR, "prior_cov", [[1]]),
        (FILTER, "noise_cov", 0),
        (FILTER, "transition", [[1, 0]]),
        (KERNEL, "kernel", "matern12"),
    ],
)
def test_a_bad_field_is_named(base, field, value):
    with pytest.raises(pq.InputError, match=f"^{field}: "):
        base.replace(**{field: value})


@pytest.mark.parametrize("model", [BOX, GIBBS, SEQUENCE, GP, LINEAR, FILTER, KERNEL])
def test_models_are_frozen_values(model):
    twin = pickle.loads(pickle.dumps(model))
    assert twin == model == copy.deepcopy(model)
    assert hash(twin) == hash(model)
    for name, value in vars(twin).items():
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(twin, name, value)
        assert not (isinstance(value, np.ndarray) and value.flags.writeable)
    with pytest.raises(TypeError):
        type(model)(*model.fields().values())


def test_a_model_does_not_keep_the_callers_array():
    lower = np.array([-1.0])
    box = pq.Box(lower=lower, upper=[1])
    lower[0] = 5
    assert box.lower[0] == -1


def test_coordinates_are_never_rounded():
    big = 2**63 - 1
    assert SEQUENCE.inputs([1, big]).tolist() == [1, big]
    assert SEQUENCE.inputs(np.array([3.0])).tolist() == [3]
    for bad in ([1, big + 1], [1, 2**70], [1, 2.0**60], [1, 1.5], [1, 0]):
        with pytest.raises(pq.InputError, match="xs, row 1"):
            SEQUENCE.inputs(bad)


def test_laws():
    assert pq.Normal(mean=np.array([1]), sd=np.float32(2)) == pq.Normal(mean=1.0, var=4.0)
    assert pq.MultivariateNormal(mean=[[0], [1]], factor=[[2], [1]]).cov.tolist() == [
        [4, 2],
        [2, 1],
    ]
    for make in (
        lambda: pq.Normal(mean=0.0),
        lambda: pq.Normal(mean=0.0, var=1.0, sd=1.0),
        lambda: pq.Normal(mean=0.0, sd=-1.0),
        lambda: pq.Normal(mean=np.nan, var=1.0),
        lambda: pq.Bernoulli(p=1.5),
        lambda: pq.Discrete(points=[0, 1], weights=[1]),
        lambda: pq.MultivariateNormal(mean=[0, 1], cov=[[1]]),
    ):
        with pytest.raises(pq.InputError):
            make()


def test_laws_take_their_arguments_as_the_manual_writes_them():
    assert pq.Point(1.0) == pq.Point(mean=1.0)
    assert pq.Draws([[1, 2]]) == pq.Draws(points=[[1, 2]])
    assert pq.Bernoulli(0.5).p == pq.Marginals([1], [0.5], [2]).mean[0]
    assert pq.MultivariateNormal([0], [[4]]).cov[0, 0] == pq.Normal(0, sd=2).var
    with pytest.raises(TypeError):  # A variance or an sd?
        pq.Normal(0, 2)


def test_a_normal_keeps_the_sd_that_it_was_given():
    law = pq.Normal(1, sd=0.3)
    assert law == pq.Normal(1, var=0.3 * 0.3)
    assert law.replace(mean=2).fields() == {"mean": 2, "sd": 0.3}
    assert law.replace(var=4).sd == 2


MASKED = np.ma.array([0.1, 0.2, 0.3], mask=[False, True, False])


@pytest.mark.parametrize(
    ("xs", "ys"),
    [
        (MASKED, [1, 2, 3]),
        (MASKED.data, MASKED),
        (MASKED.data, list(MASKED)),
        (list(MASKED[:, None]), [1, 2, 3]),
    ],
)
def test_masked_entries_are_refused(xs, ys):
    with pytest.raises(pq.InputError, match="row 1: has a masked entry"):
        pq.SparseGP(GP.replace(dim=1), 3).update_many(xs, ys)
