"""One series over all of space, against closed forms."""

from copy import replace
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.polynomial import Legendre
from scipy.optimize import brentq
from scipy.special import erf

from benchmarks.patch_problems import membrane, quenched_bar
from pinnlib import Box, Disc, Problem, Term, load, save, solve
from pinnlib._internal.formulas import taking
from pinnlib._internal.precision import precision
from pinnlib._methods.piecewise import Piecewise
from pinnlib._methods.stages import Deadline
from pinnlib._patches.faces import rows_of
from pinnlib._patches.gmres import gmres
from pinnlib._patches.series import Series, series_in, whole_axes
from pinnlib._solve.patch_fits import OutOfReach, PatchFits
from pinnlib._solve.policy import POLICY, Budget
from pinnlib._solve.series_ladder import ever_finer
from pinnlib._solve.series_march import SeriesMarch
from pinnlib._solve.series_pace import Pace
from pinnlib._solve.trainer import Trainer
from pinnlib.gallery import Case

SQUARE = Box(t=(0, 1), x=(0, 1), y=(0, 1))
GRID = {"t": 11, "x": 31, "y": 21}


def assert_solved(case, tolerance):
    solution = solve(case.problem, tolerance=tolerance)
    assert all(series_in(window.solution.model.ansatz) for window in solution.windows)
    error = case.varying_error(solution)
    assert error < tolerance
    assert 0.5 < solution.verdict.errors["u"] / error < 3
    return solution


def march_of(problem, deadline=None, **series):
    budget = Budget(np.inf, 1)
    fits = PatchFits(Trainer(problem, 0, deadline or Deadline(None), None), budget, budget)
    fits.policy = replace(fits.policy, series=replace(fits.policy.series, **series))
    return SeriesMarch(fits, "t")


def marched(problem, target):
    return march_of(problem).reach(target)


def assert_judged(case, solution, bound):
    """It is trusted, and rightly."""
    error = case.varying_error(solution)
    assert solution.verdict.trusted and error < bound
    assert 0.5 < max(solution.verdict.errors.values()) / error < 4


class Work(Deadline):
    """A clock that counts a march's operations, so that every run is the same."""

    fits = None

    @property
    def elapsed(self):
        return self.fits.spent / 1e10 if self.fits else 0.0


def test_a_series_has_the_derivatives_of_its_terms_on_the_host_and_compiled():
    coefficients = np.zeros((1, 5, 7))
    coefficients[0, 3, 3], coefficients[0, 2, 6] = 1, 2
    series = Series(whole_axes(Box(t=(1, 4), x=(-2, 2), periodic=["x"])), coefficients)
    points = np.random.default_rng(0).uniform((1, -2), (4, 2), (20, 2)).T
    t, x = points
    cubic, square = (np.sqrt(4 * n + 2) * Legendre.basis(n, (1, 4)).deriv()(t) for n in (3, 2))
    k = 1.5 * np.pi
    expected = cubic * np.pi * np.cos(np.pi * x) - 2 * square * k * np.sin(k * x)
    np.testing.assert_allclose(series(points, [(0, 1)])[0, 1][0], expected, atol=1e-12)
    with precision("float64"):
        compiled = jax.jit(lambda at: series.ansatz.fields_at(at, [(0, 1)])[0, 1])(points)
    np.testing.assert_allclose(compiled[0], expected, atol=1e-12)


def test_windows_with_as_many_coefficients_keep_their_own_degrees():
    rng = np.random.default_rng(0)
    first = Series(whole_axes(Box(t=(0, 1), x=(0, 1))), rng.normal(size=(1, 3, 5)))
    second = Series(whole_axes(Box(t=(1, 2), x=(0, 1))), rng.normal(size=(1, 5, 3)))
    both = Piecewise(0, [first.ansatz, second.ansatz], np.array([1.0]))
    point = np.array([[1.3], [0.2]])
    np.testing.assert_allclose(both.on_host(point, [()])[()], second(point, [()])[()])


def test_a_pulse_on_a_membrane():
    case = membrane()
    assert_solved(Case(case.problem, case.reference, {"t": 6, "x": 31, "y": 16}), 1e-3)


def test_a_bar_whose_start_does_not_suit_its_walls():
    case = quenched_bar()
    assert case.varying_error(solve(case.problem, tolerance=5e-4)) < 5e-4


def soliton(span, start):
    ring = Box(t=(0, span), x=(-20, 20), periodic=["x"])
    wave = lambda xp, t, x: 2 / xp.cosh(x - start - 4 * t) ** 2
    terms = {
        "pde": Term(ring, lambda u, u_t, u_x, u_xxx: u_t + 6 * u * u_x + u_xxx),
        "start": Term(ring.at(t=0), lambda u, x: u - wave(jnp, 0, x)),
    }
    return Case(Problem(ring, ["u"], terms), lambda t, x: wave(np, t, x), {"t": 21, "x": 301})


def test_a_soliton_on_a_ring_with_its_map_and_its_file(tmp_path):
    case = soliton(span=1, start=-4)
    solution = assert_solved(case, 1e-3)
    error = case.predicted(solution) - case.exact
    assert np.linalg.norm(solution.error(**case.grid)["u"] - error) < 0.1 * np.linalg.norm(error)
    assert solution.windows[-1].solution.verdict.trusted
    save(solution, tmp_path / "soliton.npz")
    loaded = load(tmp_path / "soliton.npz", case.problem)
    np.testing.assert_array_equal(case.predicted(loaded), case.predicted(solution))


def test_a_non_linear_equation_with_moving_walls_and_time_last():
    box = Box(x=(0, 1), y=(0, 1), t=(0, 1))
    front = lambda xp, t, x, y: 1 / (1 + xp.exp(2.5 * (x + y - t)))
    given = lambda u, t, x, y: u - front(jnp, t, x, y)
    terms = {
        "pde": Term(
            box, lambda u, u_t, u_x, u_y, u_xx, u_yy: u_t + u * (u_x + u_y) - 0.2 * (u_xx + u_yy)
        ),
        "start": Term(box.at(t=0), given),
        "walls": Term(box.boundary(), given),
    }
    assert_solved(Case(Problem(box, ["u"], terms), lambda t, x, y: front(np, t, x, y), GRID), 1e-5)


def test_a_strip_between_all_points_of_the_grids_counts_in_the_estimate():
    box = Box(t=(0, 1), x=(0, 1), y=(0, 1), periodic=["y"])
    start = lambda u, x: u - jnp.sin(np.pi * x) - 0.05 * (abs(x - 0.545) < 0.025)
    terms = {
        "heat": Term(box, lambda u_t, u_xx, u_yy: u_t - 1e-5 * (u_xx + u_yy)),
        "start": Term(box.at(t=0), start),
        "walls": Term(box.boundary(), lambda u: u),
    }

    def reference(t, x, y):
        edges = [erf((x - edge) / np.sqrt(4e-5 * t)) for edge in (0.52, 0.57)]
        return np.sin(np.pi * x) * np.exp(-1e-5 * np.pi**2 * t) + 0.025 * np.subtract(*edges)

    case = Case(Problem(box, ["u"], terms), reference, {"t": [0.1, 0.5, 1], "x": 401, "y": 2})
    solution = marched(case.problem, 1e-5)
    assert not solution.verdict.trusted
    assert 0.5 < solution.verdict.errors["u"] / case.varying_error(solution) < 3


def heat(domain=SQUARE, **places):
    terms = {name: Term(place, lambda u: u - 1) for name, place in places.items()}
    terms["heat"] = Term(domain, lambda u_t, u_xx, u_yy: u_t - u_xx - u_yy)
    terms["start"] = Term(domain.at(t=0), lambda u: u)
    return Problem(domain, ["u"], terms)


def test_a_series_needs_one_condition_on_each_whole_wall():
    three = {"left": SQUARE.at(x=0), "right": SQUARE.at(x=1), "low": SQUARE.at(y=0)}
    assert rows_of(heat(**three, high=SQUARE.at(y=1)))
    assert rows_of(heat(walls=SQUARE.boundary()))
    assert not rows_of(heat(**three))
    assert not rows_of(heat(**three, high=SQUARE.at(y=1, x=(0, 0.5))))
    assert not rows_of(heat(**three, high=SQUARE.at(y=0.9)))
    assert not rows_of(heat(walls=SQUARE.at(t=(0, 0.5)).boundary()))
    assert not rows_of(heat(walls=SQUARE.boundary(), again=SQUARE.at(x=0)))
    disc = Disc(t=(0, 1), x=0, y=0, radius=1)
    assert not rows_of(heat(disc, rim=disc.boundary()))


def test_a_system_needs_each_field_to_lead_an_equation_and_have_its_conditions():
    def system(law, wall):
        terms = {"law": Term(SQUARE, law), "walls": Term(SQUARE.boundary(), wall)}
        terms["start"] = Term(SQUARE.at(t=0), lambda u, v: (v, u - 1))
        return Problem(SQUARE, ["u", "v"], terms)

    mixing = lambda u, v, u_t, v_t, lap_u, lap_v: (v_t - lap_v - u, u_t - lap_u + u * v)
    rows = rows_of(system(mixing, lambda u, v, u_n: (u_n + u - v, v)))
    assert [(row.component, row.field) for row in rows[:2]] == [(1, 0), (0, 1)]
    assert not rows_of(system(mixing, lambda u, u_n: (u, u_n)))
    turning = lambda u_t, v_t, lap_u, lap_v: (u_t + lap_v, v_t - lap_u)
    assert not rows_of(system(turning, lambda u, v: (u, v)))


@pytest.mark.parametrize(("dtype", "share"), [(np.float32, 1e-4), (np.float64, 1e-11)])
def test_gmres_bounds_the_error_and_not_just_the_residual(dtype, share):
    rng = np.random.default_rng(0)
    matrix = np.diag(np.geomspace(0.01, 2, 30)) + np.triu(rng.normal(0, 0.003, (30, 30)), 1)
    target = rng.normal(size=30).astype(dtype)
    found, gain = gmres(lambda x: matrix.astype(dtype) @ x, target, share, 0, 60)
    exact = np.linalg.solve(matrix, target)
    assert found.dtype == dtype and np.linalg.norm(found - exact) < share * np.linalg.norm(exact)
    assert gain == pytest.approx(np.linalg.norm(np.linalg.inv(matrix), 2), 0.05)


def test_a_reacting_system_with_its_map_its_shares_and_its_file(tmp_path):
    """A wave train of the λ-ω system, with one field in units a thousand times smaller."""
    box = Box(t=(0, 1), x=(0, 2 * np.pi), y=(0, 3), periodic=["x"])

    def train(xp, t, x, y):
        phase = x + 2 * y - 3 * t
        return 0.5**0.5 * xp.cos(phase), 1e3 * 0.5**0.5 * xp.sin(phase)

    def law(u, v, u_t, v_t, lap_u, lap_v):
        growth = 1 - u**2 - (v / 1e3) ** 2
        return v_t - 0.1 * lap_v - growth * v + 3e3 * u, u_t - 0.1 * lap_u - growth * u - 3e-3 * v

    def given(u, v, t, x, y):
        return u - train(jnp, t, x, y)[0], v - train(jnp, t, x, y)[1]

    terms = {"law": Term(box, law), "start": Term(box.at(t=0), given)}
    terms["walls"] = Term(box.boundary(), given)
    reference = lambda t, x, y: np.array(train(np, t, x, y))
    case = Case(Problem(box, ["u", "v"], terms), reference, {"t": 9, "x": 15, "y": 31})
    solution = marched(case.problem, 1e-3)
    assert_judged(case, solution, 1e-4)
    assert sum(solution.verdict.shares.values()) == pytest.approx(1)
    errors = case.predicted(solution) - case.exact
    for error, mapped in zip(errors, solution.error(**case.grid).values(), strict=True):
        assert np.linalg.norm(mapped - error) < 0.1 * np.linalg.norm(error)
    save(solution, tmp_path / "train.npz")
    loaded = load(tmp_path / "train.npz", case.problem)
    np.testing.assert_array_equal(case.predicted(loaded), case.predicted(solution))
    traced = jax.jit(lambda t: loaded(t=t, x=1.0, y=2.0)["v"])(0.7)
    assert traced == pytest.approx(train(np, 0.7, 1, 2)[1], 1e-4)


def test_a_flow_whose_pressure_is_given_at_its_outlet_alone():
    """Taylor and Green's vortices, which a stream carries along."""
    box = Box(t=(0, 0.5), x=(0, 4), y=(0, 3))

    def flow(xp, t, x, y):
        fading = xp.exp(-0.4 * t)
        x, y = 2 * (x - t), 2 * y
        pressure = -(fading**2) * (xp.cos(2 * x) + xp.cos(2 * y)) / 4
        return 1 - fading * xp.cos(x) * xp.sin(y), fading * xp.sin(x) * xp.cos(y), pressure

    def law(u, v, u_t, v_t, u_x, u_y, v_x, v_y, p_x, p_y, lap_u, lap_v):
        along_x = u_t + u * u_x + v * u_y + p_x - 0.05 * lap_u
        return along_x, v_t + u * v_x + v * v_y + p_y - 0.05 * lap_v, u_x + v_y

    wall = lambda u, v, t, x, y: (u - flow(jnp, t, x, y)[0], v - flow(jnp, t, x, y)[1])
    outlet = lambda p, v, t, x, y: (p - flow(jnp, t, x, y)[2], v - flow(jnp, t, x, y)[1])
    places = [box.at(t=0), box.at(x=0), box.at(y=0), box.at(y=3)]
    terms = {f"given {k}": Term(place, wall) for k, place in enumerate(places)}
    terms["law"] = Term(box, law)
    fields = ["u", "v", "p"]
    assert not rows_of(Problem(box, fields, terms | {"shut": Term(box.at(x=4), wall)}))
    problem = Problem(box, fields, terms | {"outlet": Term(box.at(x=4), outlet)})
    middles = (np.arange(40) + 0.5) / 40
    grid = {"t": 9, "x": 4 * middles, "y": 3 * middles}
    case = Case(problem, lambda t, x, y: np.array(flow(np, t, x, y)), grid)
    assert_judged(case, marched(problem, 1e-2), 2e-3)


@pytest.mark.parametrize(("order", "contrast"), [(1, 1000), (2, 20)])
def test_a_medium_of_strong_contrast(order, contrast):
    box = Box(t=(0, 0.3), x=(0, 1), y=(0, 1))
    medium = lambda x, y: contrast ** ((jnp.sin(5 * x) * jnp.cos(4 * y) - 1) / 2)
    answer = lambda xp, t, x, y: xp.cos(4 * t) * xp.sin(11 * x + 9 * y)
    given = lambda u, t, x, y: u - answer(jnp, t, x, y)

    def law(rate, lap_u, t, x, y):
        own = (-4 * jnp.sin(4 * t), -16 * jnp.cos(4 * t))[order - 1] * jnp.sin(11 * x + 9 * y)
        return rate - own - medium(x, y) * (lap_u + 202 * answer(jnp, t, x, y))

    terms = {"start": Term(box.at(t=0), given), "walls": Term(box.boundary(), given)}
    terms["law"] = Term(box, taking(["u_" + "t" * order, "lap_u", "t", "x", "y"], law))
    if order == 2:
        terms["rest"] = Term(box.at(t=0), lambda u_t: u_t)
    case = Case(Problem(box, ["u"], terms), lambda t, x, y: answer(np, t, x, y), GRID)
    assert_judged(case, marched(case.problem, 1e-2), 1e-3)


def test_a_jump_in_the_medium_that_the_grids_misplace_is_refused():
    box = Box(t=(0, 0.1), x=(0, 1), y=(0, 1), periodic=["y"])
    joint = 0.43
    matched = lambda k: k / np.tan(k * joint) + k / 4 / np.tan(k / 4 * (1 - joint))
    k = brentq(matched, 1, np.pi / joint - 1e-6)
    height = np.sin(k * joint) / np.sin(k / 4 * (1 - joint))
    mode = lambda xp, x: xp.where(x < joint, xp.sin(k * x), height * xp.sin(k / 4 * (1 - x)))
    terms = {
        "law": Term(box, lambda u_t, lap_u, x: u_t - jnp.where(x < joint, 1, 16) * lap_u),
        "start": Term(box.at(t=0), lambda u, x: u - mode(jnp, x)),
        "walls": Term(box.boundary(), lambda u: u),
    }
    reference = lambda t, x, y: np.exp(-(k**2) * t) * mode(np, x)
    case = Case(Problem(box, ["u"], terms), reference, {"t": 11, "x": 101, "y": 2})
    solution = marched(case.problem, 1e-2)
    error = case.varying_error(solution)
    assert error > 0.01 and not solution.verdict.trusted
    assert 0.5 < solution.verdict.errors["u"] / error < 10


def steepening():
    """A sine that becomes a shock at t = 1, by its characteristics."""
    ring = Box(t=(0, 2), x=(-np.pi, np.pi), periodic=["x"])
    terms = {
        "law": Term(ring, lambda u, u_t, u_x, u_xx: u_t + u * u_x - 1e-4 * u_xx),
        "start": Term(ring.at(t=0), lambda u, x: u + jnp.sin(x)),
    }
    foot = lambda t, x: brentq(lambda s: s - t * np.sin(s) - abs(x), 1e-9, 4)
    reference = np.vectorize(lambda t, x: -np.sign(x) * np.sin(foot(t, x)))
    return Case(Problem(ring, ["u"], terms), reference, {"t": 11, "x": 100})


def test_a_shock_beyond_the_highest_degree_gets_a_rough_answer_that_is_refused():
    case = steepening()
    march = march_of(case.problem, degrees=(12, 30, 72))
    with pytest.raises(OutOfReach):
        march.reach(1e-2)
    solution = march.reach(1e-2, Pace(march.policy, march.deadline, np.inf, 1e-2))
    assert march.was_capped and not solution.shortfall and not solution.verdict.trusted
    assert 0.01 < case.varying_error(solution) < 0.15


def test_marches_get_finer_for_as_long_as_the_work_allows():
    case = soliton(span=3, start=-6)
    clock = Work(1.6)
    march = march_of(case.problem, clock)
    clock.fits = march.fits
    answers = list(ever_finer(march))
    errors = [case.varying_error(one) for one in answers]
    assert len(answers) > 1 and errors == sorted(errors, reverse=True) and clock.left > 0
    assert not any(one.shortfall for one in answers)
    assert_judged(case, answers[-1], 1e-3)


def test_a_pace_coarsens_a_march_that_is_late_and_relents_when_it_is_not():
    clock = SimpleNamespace(elapsed=0.0)
    pace = Pace(POLICY.patches.series, clock, 100, 1e-3)
    for clock.elapsed, done in [(10, 0.01), (20, 0.15)]:  # only the first window was slow
        pace.review(done, 1000)
    assert pace.miss == 1e-3 and pace.most == np.inf
    for clock.elapsed, done in [(30, 0.16), (40, 0.17)]:
        pace.review(done, 1000)
    assert pace.miss > 1e-2 and pace.most < 500
    for clock.elapsed, done in zip(range(41, 48), np.linspace(0.3, 0.9, 7), strict=True):
        pace.review(done, 300)
    assert pace.miss == 1e-3 and pace.most > 1000
