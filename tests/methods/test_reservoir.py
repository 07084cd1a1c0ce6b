import numpy as np
import pandas as pd
import pytest

from pinnlib import Reservoir, gallery, horizon

FLOW = gallery.lorenz_flow()
SERIES, TEST = FLOW.series(2500), FLOW.series(2000, seed=1)


def median_horizon(model):
    starts = range(0, 1000, 100)
    forecasts = model.forecast([TEST[s : s + 100] for s in starts], 900)
    truths = [TEST[s + 100 : s + 1000] for s in starts]
    return np.median(horizon(forecasts, truths, FLOW.dt, FLOW.exponent))


def test_the_readout_and_forecast_are_those_of_a_plain_loop():
    model = Reservoir(20, radius=0.7, ridge=1e-6, washout=10).fit(SERIES)
    wiring, data, matrix = model.wiring, model.standardised(SERIES), np.zeros((20, 20))
    np.add.at(matrix, (np.arange(20), wiring.neighbours), wiring.strengths)
    assert np.isclose(np.abs(np.linalg.eigvals(matrix)).max(), 0.7)
    state, rows = np.zeros(20), []
    for sample in data:
        state = np.tanh(matrix @ state + wiring.gain * sample[wiring.source] + wiring.bias)
        rows.append([*(r**2 if i % 2 else r for i, r in enumerate(state)), 1])
    inputs, targets = np.array(rows[10:-1]), data[11:]
    gram = inputs.T @ inputs + 1e-6 * len(inputs) * np.eye(21)
    readout = np.linalg.solve(gram, inputs.T @ targets)
    np.testing.assert_allclose(model.readout, readout, atol=1e-6)
    expected = model.mean + model.spread * (rows[-1] @ readout)
    np.testing.assert_allclose(model.forecast(SERIES, 3)[0], expected, atol=1e-6)


def test_it_forecasts_lorenz_and_the_equation_makes_up_for_little_data():
    assert median_horizon(Reservoir().fit(SERIES)) > 7
    plain, informed = (Reservoir().fit(SERIES[:200], equation=e) for e in (None, FLOW.step))
    assert median_horizon(informed) > median_horizon(plain) + 2


def test_units_tables_and_constant_columns_change_nothing():
    reservoir = Reservoir(50, ridge=1e-6)
    clean = reservoir.fit(SERIES).forecast(TEST[:60], 20)
    convert = lambda a: pd.DataFrame(a * [1e-6, 1, 1e5] + [0, 300, 0])
    converted = reservoir.fit(convert(SERIES)).forecast(convert(TEST[:60]), 20)
    np.testing.assert_allclose(converted, convert(clean), rtol=1e-4)
    reservoir = Reservoir(100)
    wave = np.sin(0.1 * np.arange(600))
    both = np.stack([wave, np.full(600, 0.3)], axis=1)
    forecast = reservoir.fit(both[:500]).forecast(both[:500], 100)
    np.testing.assert_allclose(forecast, both[500:], atol=0.01)
    forecast = reservoir.fit(wave[:500]).forecast(list(wave[:500]), 100)
    np.testing.assert_allclose(forecast, wave[500:], atol=0.01)


def test_the_horizon_ends_at_the_first_large_error():
    truth = np.ones((10, 4))
    forecast = truth + np.array([0, 0.1, 0.19, 0.21, 0, 0, 0, 0, 0, 0])[:, None]
    assert horizon(forecast, truth, 0.5, 2.0) == 3
    assert horizon([truth, truth * np.nan], [truth, truth], 0.5, 2.0).tolist() == [10, 0]


def test_bad_input_is_refused():
    broken = SERIES.copy()
    broken[7, 1] = np.nan
    for series, message in [(SERIES.T, "3 samples"), (broken, "nan in row 7")]:
        with pytest.raises(ValueError, match=message):
            Reservoir().fit(series)
    with pytest.raises(MemoryError, match="fewer units"):
        Reservoir(10**6).fit(SERIES)
    with pytest.raises(ValueError, match="equation must return"):
        Reservoir(20).fit(SERIES, equation=lambda state: state[:2])
    with pytest.raises(ValueError, match="2 variables"):
        Reservoir(20).fit(SERIES).forecast(TEST[:, :2], 5)
