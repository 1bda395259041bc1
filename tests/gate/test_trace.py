import subprocess
from pathlib import Path

import numpy as np
import pytest

import prequent as pq
from prequent.cases.files.log import column_names
from prequent.cases.files.model_file import model_text, read_model
from prequent.cases.gate import models, streams
from prequent.gate.driver import Driver
from prequent.gate.zoo import FAULTY, RIGHT
from prequent_reference.models import MODELS

ZOO = {specimen.name: specimen for specimen in RIGHT + FAULTY}
RIDGE = pq.Ridge(dim=2, prior_var=2.5, noise_var=0.3)


def columns_of(make, model, rounds=40, seed=0, inputs=lambda values: values):
    """A log's columns, for inputs that no short decimal holds."""
    random = np.random.default_rng(seed)
    xs, ys = streams.synthesise(model, "plain", rounds, random)
    if xs.dtype.kind == "f":
        xs = inputs(xs * 0.98 + random.random(xs.shape) / 100)
    if ys.dtype.kind == "f" and not getattr(model, "classifies", False):
        ys = inputs(ys + random.random(ys.shape) / 100)
    track = Driver(make, model).play(xs, ys)
    track.pop("returned", None)
    if "var" in track:
        track["var"] = np.diagonal(track["var"], axis1=1, axis2=2)
    columns = {}
    for stem, values in ({"x": xs, "y": ys} | track).items():
        values = values.reshape(rounds, -1)
        columns |= dict(zip(column_names(stem, values.shape[1]), values.T, strict=True))
    return columns


def text_of(columns, form="%.17g", input_form=None):
    forms = [
        "%d" if v.dtype.kind == "i" else (k[0] in "xy" and input_form) or form
        for k, v in columns.items()
    ]
    rows = (
        ",".join(f % v for f, v in zip(forms, row, strict=True))
        for row in zip(*columns.values(), strict=True)
    )
    return "\n".join([",".join(columns), *rows]) + "\n"


def judge(text, model=RIDGE, encoding="utf-8", **options):
    Path("log.csv").write_bytes(text.encode(encoding))
    return pq.trace("log.csv", model, **options).results[0]


CLEAN = text_of({"t": np.arange(1, 41)} | columns_of(ZOO["ridge.covariance"].make, RIDGE), "%.9g")


@pytest.mark.parametrize("form", ["%.17g", "%.9g", "%.6g", "%.4f", "%.5e"])
@pytest.mark.parametrize(
    "name",
    [
        "ridge.covariance",
        "linear-gaussian.potter",
        "state-space.kalman",
        "kernel-gp.refit",
        "gp.sparse",
        "beta-bernoulli.counts",
        "sequence.quadrature",
        "gibbs.quadrature",
    ],
)
def test_a_right_log_holds_however_it_is_printed(name, form):
    specimen = ZOO[name]
    for seed, model in enumerate(
        models.some_models(specimen.model, specimen.options.get("params", {}), 2)
    ):
        text = text_of(columns_of(specimen.make, model, 24, seed), form)
        result = judge(text, model, rank=specimen.options.get("rank"))
        assert result.verdict == "holds", str(result)


def test_the_tolerance_follows_the_digits():
    make = ZOO["ridge.covariance"].make
    for factor, fine, coarse in ((1 + 1e-6, "%.12g", "%.4f"), (1.02, "%.5f", "%.2f")):
        columns = columns_of(lambda m, f=factor: make(m.replace(prior_var=f * m.prior_var)), RIDGE)
        assert judge(text_of(columns, fine)).verdict == "violated"
        assert judge(text_of(columns, coarse)).verdict != "violated"
    assert judge(text_of(columns_of(make, RIDGE), "%.1f")).verdict == "undecided"


def test_short_inputs_may_be_rounded_or_exact():
    right, nudged = ZOO["ridge.covariance"].make, ZOO["ridge.prior_nudged"].make
    rounded = judge(text_of(columns_of(right, RIDGE), input_form="%.3f"))
    assert rounded.verdict == "undecided"
    assert "--exact-inputs" in rounded.detail
    logs = {
        name: text_of(columns_of(make, RIDGE, inputs=lambda v: v.round(2)), input_form="%.2f")
        for name, make in (
            ("right", right),
            ("nudged", nudged),
            ("gross", ZOO["ridge.noise_left_out"].make),
        )
    }
    assert judge(logs["right"]).verdict == "holds"
    assert judge(logs["nudged"], exact_inputs=True).verdict == "violated"
    assert judge(logs["gross"]).verdict == "violated"


def test_a_violation_names_its_line_and_replays(cli):
    Path("model.toml").write_text(model_text(RIDGE))
    Path("log.csv").write_text(text_of(columns_of(ZOO["ridge.one_round_late"].make, RIDGE), "%.6g"))
    done = cli("trace", "log.csv", "--model", "model.toml")
    assert done.returncode == 1
    assert "line 3 (round 2)" in done.stdout
    assert "one round late" in done.stdout
    assert cli("replay", ".prequent/trace.agreement.json").returncode == 1


def test_other_columns_and_interleaved_streams():
    logs = [columns_of(ZOO["ridge.covariance"].make, RIDGE, 10, seed) for seed in (1, 2)]
    both = {name: np.column_stack([log[name] for log in logs]).ravel() for name in logs[0]}
    both |= {"stream": np.tile([7, 8], 10), "t": np.repeat(np.arange(10), 2)}
    both |= {"sd": np.sqrt(both["var"]), "logp": -both["loss"]}
    assert judge(text_of(both)).verdict == "holds"
    for name in ("mean", "var", "sd", "loss", "logp"):
        wrong = both | {
            name: np.where(
                np.arange(20) == 13, np.nan if name == "mean" else -both[name], both[name]
            )
        }
        assert "line 15 (stream 8, round 7)" in judge(text_of(wrong)).detail


def test_an_approximate_log_is_judged_by_its_budget():
    text = text_of(columns_of(ZOO["ridge.precision_for_variance"].make, RIDGE))
    assert judge(text, budget=0.5).verdict == "holds"
    assert judge(text, budget=1e-4).verdict == "violated"


def european(text):
    return text.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (european, "cp1252"),
        (lambda text: text.replace(",", "\t"), "utf-16"),
        (lambda text: text.replace(",", "  "), "utf-8"),
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: text.replace("\n", "\r"), "utf-8"),
        (lambda text: text.replace("\n", "\n\n,,,,,,\n"), "utf-8"),
        (lambda text: text.replace("t,x0,x1,y,mean,var", '# T, X0 ,x_1,"Y", Mean,VAR'), "utf-8"),
        (lambda text: "Résumé of y, by Zoë\n\n" + text, "cp1252"),
        (lambda text: "sep=;\n" + european(text), "utf-8"),
        (
            lambda text: text.replace("\n", ',"a note, with\nbreaks"\n').replace(
                '"a note, with\nbreaks"', "note", 1
            ),
            "utf-8",
        ),
        (lambda text: text.replace("-", "\u2212"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it(change, encoding):
    clean, saved = judge(CLEAN), judge(change(CLEAN), encoding=encoding)
    assert (saved.verdict, saved.ratio, saved.cases) == ("holds", clean.ratio, 40)


def with_line(number, change):
    lines = CLEAN.splitlines()
    lines[number - 1 : number] = filter(None, [change(lines[number - 1])])
    return "\n".join(lines)


def with_cell(number, place, cell):
    return with_line(
        number,
        lambda line: ",".join([*line.split(",")[:place], cell, *line.split(",")[place + 1 :]]),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_line(6, lambda line: None), "line 6: t is 6 where 5 is due; a row is missing"),
        (with_line(2, lambda line: None), "line 2: t is 2 where 1 is due"),
        (
            with_line(6, lambda line: f"{line}\n{line}"),
            "line 7: t is 5 where 6 is due; a row is repeated",
        ),
        (with_line(41, lambda line: line[:20]), "line 41: has 3 fields"),
        (with_line(9, lambda line: line + ",5"), "line 9: has 8 fields"),
        (with_cell(4, 3, ""), "line 4: column y: the cell is empty"),
        (with_cell(4, 1, "nan"), "line 4: x: [nan,"),
        (with_cell(4, 4, "oops"), "line 4: column mean: 'oops' is not a number"),
        (with_cell(4, 4, '"1,5"'), "line 4: column mean: '1,5' is not a number, given"),
        (with_cell(4, 4, '"1.5'), "line 4: bad quoting"),
        (with_cell(1, 3, "why"), "line 1: no column is named 'y'; the columns are t, x0, x1, why"),
        (with_cell(1, 2, "x2"), "needs the columns x0, x1"),
        (with_cell(1, 0, "y"), "more than one column is named 'y'"),
        ("x0,x1,y,guess\n1,2,3,4\n", "no prediction to check"),
        (
            "x0;x1;y;mean\n1.250;2;3;0\n",
            "line 2: '1.250' could be a decimal or a count of thousands",
        ),
        ("x0,x1,y,mean\n", "has no rows"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_names_the_line_and_the_cause(cli, text, message):
    Path("model.toml").write_text(model_text(RIDGE))
    Path("log.csv").write_text(text)
    done = cli("trace", "log.csv", "--model", "model.toml")
    assert done.returncode == 2
    assert message in done.stderr


def test_a_log_past_the_limit_is_refused():
    model = pq.KernelGP(kernel="rbf", lengthscale=1, amplitude=1, noise_var=1, dim=1)
    with pytest.raises(pq.InputError, match="more than 5,000 rows"):
        judge("x,y,mean\n" + "1,1,0\n" * 5001, model)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dim = 2", "model: must be one of"),
        ('model = "ridge"\ndim = 2', "prior_var: is missing"),
        (model_text(RIDGE) + "nosie = 1", "nosie: is not a field"),
        ("model = ridge", "line 1"),
    ],
)
def test_a_bad_model_file(text, message):
    Path("model.toml").write_text(text)
    with pytest.raises(pq.InputError, match=message):
        read_model(Path("model.toml"))


@pytest.mark.parametrize("kind", MODELS)
def test_cases_are_written_for_every_model(cli, kind):
    assert cli("cases", "--model", kind, "out").returncode == 0
    model = read_model(Path("out/plain.toml"))
    assert (model.name, model_text(model)) == (kind, Path("out/plain.toml").read_text())
    assert cli("cases", "--model", kind, "out").returncode == 0
    Path("out/plain.csv").write_text("mine")
    assert cli("cases", "--model", kind, "out").returncode == 2
    assert Path("out/plain.csv").read_text() == "mine"


def test_the_awk_example_passes_every_case_and_a_fault_in_it_does_not(cli, project):
    cli("cases", "--model", "ridge", "out")
    source = (project / "examples" / "ridge.awk").read_text()
    for stream in sorted(Path("out").glob("*.csv")):
        model = stream.with_suffix(".toml")
        for program, verdict in (
            (source, "holds"),
            (source.replace('= model["noise_var"]', '= 1e-6 + model["noise_var"]'), "violated"),
        ):
            log = subprocess.check_output(["awk", program, model, stream], text=True)
            assert judge(log, model).verdict == verdict, stream
    assert len(list(Path("out").iterdir())) == 16
