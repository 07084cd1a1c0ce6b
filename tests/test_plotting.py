import numpy as np
import pytest

from pinnlib import MLP, Constrained, gallery
from pinnlib.plotting import legend, panels, plot_error, plot_losses, plot_points, plot_solution


@pytest.fixture(scope="module")
def known(untrained):
    problem = gallery.burgers().problem
    problem = problem.replace(terms=problem.terms | {r"_cost in $\oops$": problem.terms["left"]})
    return untrained(problem, Constrained(MLP((2,)), u=lambda t, x: t + 10 * x))


def test_a_map_has_the_first_coordinate_across(known):
    ax = plot_solution(known)
    values = ax.collections[0].get_array()
    assert (ax.get_xlabel(), values[0, -1], values[-1, 0]) == ("t", -9, 10)


def test_curves_show_the_solution_and_its_error(known):
    x, u = plot_solution(known, t=0.5).lines[0].get_data()
    np.testing.assert_allclose(u, 0.5 + 10 * x, atol=1e-14)
    np.testing.assert_allclose(
        plot_error(known, lambda t, x: 10 * x, t=0.5).lines[0].get_ydata(), 0.5
    )
    with pytest.raises(ValueError, match="one or two free"):
        plot_solution(known, t=0, x=0)


@pytest.mark.parametrize("plot", [plot_losses, plot_points])
def test_term_names_stay_text(known, plot):
    ax = plot(known)
    ax.figure.canvas.draw()
    assert ax.get_legend().get_texts()[-1].get_text() == r"_cost in \$\oops\$"


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("count", [2, 12])
def test_a_legend_is_framed_and_clear_of_data_and_labels(columns, count):
    ax = np.ravel(panels(columns))[0]
    for k in range(count):
        ax.plot([0, k], label=f"curve {k}")
    ax.set(xlabel="x")
    box = legend(ax)
    ax.figure.canvas.draw()
    assert box.get_frame_on() and box.get_window_extent().y0 >= 0
    assert box.get_window_extent().y1 < ax.xaxis.label.get_window_extent().y0
    assert ax.get_window_extent().height > 1.8 * ax.figure.dpi
