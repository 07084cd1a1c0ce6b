import numpy as np
import optax
import pytest

from pinnlib import MLP, Box, History, Problem, Study, Term, study, train
from pinnlib.plotting import plot_study

LINE = Box(x=(0, 1))
PROBLEM = Problem(LINE, ["u"], {"only": Term(LINE.at(x=0.5), lambda u: u)})
VALUE = {"u": lambda solution: solution(x=0.5)["u"]}


def run(seed, rate, label=""):
    """Each step multiplies u, which starts at seed + 1, by 1 - 2 rate."""
    network = MLP((), initializer=lambda rng, n, m: (np.zeros((m, n)), np.full(m, seed + 1.0)))
    return train(PROBLEM, network, optax.sgd(rate), steps=3)


@pytest.mark.parametrize("workers", [1, 2])
def test_medians_ranges_and_divergence(workers):
    results = study(run, VALUE, rate=[0.25, 1e200], seeds=[0, 1, 5], workers=workers)
    assert results.rows[0] == {"rate": 0.25, "seed": 0, "outcome": "finished", "u": 0.125}
    assert results.summary() == [
        {"rate": 0.25, "runs": 3, "diverged": 0, "u": (0.25, 0.125, 0.75)},
        {"rate": 1e200, "runs": 3, "diverged": 3, "u": (np.inf,) * 3},
    ]
    assert "| 0.25 | 0.25 (0.125 to 0.75) | 0 of 3 |" in results._repr_markdown_()
    np.testing.assert_array_equal(
        plot_study(results, "rate", "u").lines[0].get_ydata(), [0.25, np.inf]
    )


def test_seeds_and_learning_rates_share_one_compilation(compilations):
    def adam(seed, rate):
        schedule = optax.exponential_decay(rate, 10, 0.5)
        return train(
            PROBLEM, MLP((11,), initializer="lecun_bias"), optax.adam(schedule), steps=3, seed=seed
        )

    results = study(adam, VALUE, rate=[1e-3, 1e-2], workers=2)
    assert len(set(results.values("u"))) == 10
    assert sum("run" in name for name in compilations) == 1


def test_a_recorded_study_resumes(tmp_path):
    calls, file = [], tmp_path / "runs.jsonl"
    counted = lambda **job: (calls.append(job), run(**job))[1]
    study(counted, VALUE, rate=[0.25], label=[(1, 2)], seeds=2, file=file)
    whole = study(counted, VALUE, rate=[0.25], label=[(1, 2)], seeds=3, file=file)
    assert [job["seed"] for job in calls] == [0, 1, 2]
    assert Study.load(file).median("u", label=(1, 2)) == whole.median("u") == 0.25
    with pytest.raises(ValueError, match="another study"):
        study(run, VALUE, rate=[0.25], file=file)
    assert len(Study.load(file).rows) == 3


def test_settings_stay_text():
    table = study(run, VALUE, rate=[0.25], label=["<b>|$x$\n"], seeds=1)._repr_markdown_()
    assert not set("<$") & set(table) and table.count("|") == 12


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rate": 0.1}, "must list"),
        ({"rate": []}, "must list"),
        ({"rate": [print]}, "numbers or names"),
        ({"u": [1]}, "'u' is taken"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        study(run, VALUE, **settings)


def test_fluctuation():
    history = lambda losses: History({"a": np.array(losses)}, np.zeros(len(losses)), "finished", "")
    assert history([9.0, 5, 1, 0]).fluctuation == 0
    assert history([1e9, 1e12, 1, 1, 100, 10]).fluctuation == pytest.approx(3 / 4)


def test_an_empty_file_is_a_study_with_no_runs_yet(tmp_path, untrained):
    (file := tmp_path / "empty.jsonl").touch()
    with pytest.raises(ValueError, match="is empty"):
        Study.load(file)
    run = lambda seed: untrained(PROBLEM)
    assert study(run, {"steps": lambda s: s.history.steps}, seeds=1, file=file).median("steps") == 0


def test_a_column_keeps_to_one_notation_and_the_table_says_what_it_holds():
    rows = [{"seed": k, "outcome": "finished", "u": u} for k, u in enumerate([0.079, 0.127, 3])]
    table = Study((), ("u",), rows, [None] * 3)._repr_markdown_()
    assert table.startswith("*Medians of 3 seeds") and "1.3e-01 (7.9e-02 to 3.0e+00)" in table


def test_a_run_above_the_ceiling_is_a_cross():
    ax = plot_study(study(run, VALUE, rate=[0.25, -2], seeds=1), "rate", "u", ceiling=10)
    assert list(ax.lines[1].get_xdata()) == [-2]
