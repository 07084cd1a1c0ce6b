"""Every number on which a verdict or a diagnosis turns, each with its reason.

A field's *variation* is its standard deviation. A term's *scale* is the residual that a smooth
error of that size would cause.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._train.batch import PointCounts


@dataclass(frozen=True)
class Trust:
    """What a trusted solution may not exceed. ``python -m benchmarks.calibration`` tests these."""

    error: float = 1.5e-3  # estimated; the promise is 1%, and estimates can be several times low
    promise: float = 1e-2  # what that estimate stands for
    residual: float = 0.1  # of a term's scale; beyond this, the linearisation means little
    narrow: float = 1e-4  # so that an equation may amplify a missed feature a hundredfold
    looseness: float = 3e3  # change of a field per change of the residuals; set on the gallery
    met: float = 1e-4  # a residual so small that freedom cannot be blamed on poor training
    inherited: float = 3.0  # by which a window's share of earlier errors is underestimated
    stubborn: float = 0.3  # the least error for each unit of residual that no step can remove
    blur: float = 3.0  # how far the solver's true error may exceed its estimate
    negligible: float = 0.5  # of the noise's effect: a smaller error adds under 12% to it


@dataclass(frozen=True)
class Variation:
    """When a field's standard deviation is too small to measure its error by."""

    least: float = 1e-6  # of its mean, so that a constant field has a variation at all
    constant_alone: float = 1e-4  # of its level: a field that varies by less is constant
    constant_among_others: float = 3e-3  # held less tightly, since its error shows in the others
    noise_range: float = 10.0  # standard deviations, from end to end of what noise allows
    vanished: float = 1e-5  # of the size that the equations suggest: such a field is zero
    vanished_size: float = 1e-3  # and is judged against this much of that size


@dataclass(frozen=True)
class FreshPoints:
    """Where residuals are measured."""

    seed: int = 2**63  # one that training never uses
    even: int = 8192  # uniform points on each region; they give a mean to about 1%
    graded: int = 2048  # more that crowd its edges, where a network can hide a thin layer
    at_readings: float = 0.1  # of the uniform ones, for an equation with no derivative
    least_density: float = 1 / 16  # of those, in each window of a long march
    farthest: float = 0.1  # of a side: the distance of those from the edge, at most
    decades: int = 4  # and how many powers of ten nearer they may be
    corner: float = 0.02  # of each side: conditions often clash this near a corner
    all_corner: float = 0.9  # a place with this share of its points there is itself a corner
    noise_allowance: float = 1.5  # times the noise: so much residual is no fault of the solver
    balanced: float = 0.01  # of an equation's own derivatives: so small a residual has met it
    spike: float = 0.02  # what a spike's root mean square counts for, beside its integral
    exact: float = 1e-6  # of a term's scale: check allows for constants given to seven digits
    digits: int = 3  # of a coordinate in a message
    narrow_digits: int = 5  # and of one that must point at a narrow feature


@dataclass(frozen=True)
class Linearisation:
    """The estimate of the error, by one more Gauss-Newton step."""

    directions: int = 1500  # parameters that take part; more add little but cost
    last_directions: int = 100  # always among them: the output layer and the unknowns
    # Somewhat more rows than directions, so that the step cannot just interpolate them.
    points: PointCounts = PointCounts(inside={1: 768, 2: 2304}, on_edges={0: 1, 1: 256, 2: 768})
    one_trained_in: int = 3  # of those points, which can resolve a layer that fresh ones miss
    most_readings: int = 20_000  # of a term, which bounds the memory
    most_density: float = 1e6  # so that no point's chance of being chosen is infinite
    probes: int = 512  # points at which the fields' errors are averaged
    shuffles: int = 8  # of the residuals' signs; their mean square is then good to a half
    handover_share: float = 1e-6  # so faint that what is handed on obeys the equations first
    noisy_share: float = 1e-2  # one draw leaves the equations slack, which noise must not take up
    doubtful_from: float = 3e-4  # an estimate from here ...
    doubtful_to: float = 0.1  # ... to here may rest on one point beside a singularity
    draws: int = 3  # of points for such an estimate, of which the least counts
    most_gradient: float = 1e3  # rounding holds a free unknown near 1e7, which must stay loose
    rounding: float = 8  # units in the last place of the trace, which keep a Gram matrix positive
    power_steps: int = 10  # enough for the order of magnitude of a norm


@dataclass(frozen=True)
class Stage:
    """The estimate of the error by a stage of patches. Tables are by the number of coordinates."""

    # Its basis: for a network, polynomials; for patches, their own kind, but richer.
    degrees: Mapping[int, int] = field(default_factory=lambda: {1: 14, 2: 10, 3: 7})
    first_cells: Mapping[int, int] = field(default_factory=lambda: {1: 12, 2: 4, 3: 2})
    more_degrees: Mapping[int, int] = field(default_factory=lambda: {1: 4, 2: 2, 3: 2, 4: 2, 5: 1})
    more_features: float = 1.4  # than waves have, which gains them a digit or two
    wider_band: float = 1.15  # since the error lies in the waves that the answer lacks
    scale_points: int = 512  # enough, since the answer's own variation is known too
    # The weight of noisy readings beside an equation: as faint as the grid's own residual allows.
    pulls: Mapping[int, float] = field(default_factory=lambda: {1: 1e-10, 2: 1e-6})

    # Its effort, in operations: about 1e10 to a second.
    effort: float = 2e10  # for a verdict
    map_effort: float = 6e10  # for a map of the error, or an audit
    most_grids: int = 12
    most_steps: int = 10  # of Newton's method, on one grid
    far: float = 1e-2  # an error from which that takes several
    decisive: float = 0.3  # a doubt under this share of the error needs no finer grid
    usable: float = 2.0  # under this many times the error, it beats a network's own step
    resolved: float = 0.02  # the most that it may leave of a non-linear problem's residual
    rounded: float = 1e-6  # a doubt in a map that float32's rounding can leave, and is no concern
    negligible: float = 1e-10  # an error that needs no closer look: rounding leaves as much

    # What is read from it.
    margin: float = 3.0  # how far the true error may exceed this estimate, which is a close one
    probes: float = 0.5  # points for each coefficient, at which the fields' errors are averaged
    shuffles: int = 4  # of the signs of what the stage leaves
    seen_band: float = 1.25  # times its band: a shorter wave is partly hidden from it
    most_left: float = 0.95  # of the residual; keeps the estimate finite if the stage removes none
    damped: float = 1e-3  # a mode that rounding alone could move so far is partly damped away
    looseness: float = 1e5  # change of a field per change of the residuals, each over its scale
    power_steps: int = 3  # a free mode stands out at once
    exact_readings: int = 300  # up to so many, the effect of each one's noise is worked out
    faintest_mode: float = 1e-6  # of the noise's largest effect; a smaller one is rounding
    noise_draws: int = 100  # and else that of these draws, whose spread is good to a tenth


@dataclass(frozen=True)
class Refit:
    """The estimate of the error of an expansion that was fitted to readings."""

    more_features: float = 1.4  # which gains a smooth field a digit or so
    scale_points: int = 512
    most_steps: int = 5  # from so near the answer, Gauss-Newton takes two or three
    at_rest: float = 0.02  # standard errors
    probes: int = 1024  # points at which errors are averaged
    most_left: float = (
        0.9  # of its residual; keeps the estimate finite if more features remove none
    )
    free_field: float = 3  # times its size: so uncertain a field is held by its prior alone
    free_unknown: float = 30  # and likewise an unknown


@dataclass(frozen=True)
class Noise:
    """The tests of readings. Each wrongly refuses about one honest fit in a thousand."""

    chance: float = 1e-3
    slack: float = 1.1  # a stated noise is seldom known better, which many readings would show
    pattern: float = 3.3  # standard deviations, of a sum whose tail is a little above a normal one
    neighbours: int = 2  # of each reading: on a line, one on either side
    fewest: int = 5  # readings, to estimate a noise at all
    many: int = 20  # readings, to tell a large noise from misfit
    exact: float = 1e-4  # of a term's scale: too small to tell from the solver's error
    large: float = 0.1  # of it: as large as the limit on any residual
    unmendable: float = 0.5  # of a squared miss: if a step leaves more, training is not the cause
    vague: float = 0.5  # of a value: with a larger standard error, its sign is in doubt
    entangled: float = 10  # times the standard error that it would have, were the others known
    least_spread: float = 1e-15  # of a combination of unknowns; less is rounding
    at_bound: float = 1e-9  # of a bound or a standard error: so near, an unknown is on it
    most_digits: int = 15  # that float64 holds
    two_digit_share: float = 0.1  # below it, a percentage needs decimals


@dataclass(frozen=True)
class NarrowFeatures:
    """The search for sources and pulses that points can miss."""

    rare: float = 0.004  # a share of a place that the fresh uniform points meet about 30 times
    usual_points: int = 8192  # that show each value's usual range, down to that share
    first_boxes: int = 2**14  # which sets what is found in a table, where ranges are not sure
    chunk: int = 4096  # boxes at a time, so that one compilation serves all
    fine: float = 1 / 256  # no box keeps a larger share of a feature than this
    thinnest: float = 1e-10  # of a side, well clear of rounding error
    most_rounds: int = 150  # enough to reach that along four coordinates
    rounding: float = 1e-9  # of a value or a box: a difference that means nothing
    most_excess: float = 1e100  # so that a pole has a finite weight
    longer_first: float = 0.01  # a faint preference, so that ties go to the longer side
    most_bent_axes: int = 4  # of a surface whose boxes are bounded by all corners, and not by two
    gentle_power: int = 4  # no higher power of a coordinate is wide enough to be seen for sure


@dataclass(frozen=True)
class NaturalScales:
    """The sizes that equations suggest before anything is solved."""

    points: int = 8192  # on each region, which meet a source that fills 0.1% of it
    most_slopes: int = 2**20  # over all terms and points, which bounds the time for a large system
    fewest_points: int = 128  # even so; they give a mean to a tenth
    most_readings: int = 20_000  # of a table; evenly chosen, they stand for the rest
    rounding: float = 1e-12  # of a level: conditions that differ by less are the same
    levels: tuple[float, float, int] = (1e-15, 1e15, 121)  # tried where a reading fails at zero
    least_own: float = 1e-4  # of the suggested size, for a field on a part that hardly varies
    dwarfed: float = 1e-3  # the rest of an equation, beside one field's part: that scale is wrong
    balanced_from: float = 0.3  # once a scale moves, it goes on until that ratio is from here ...
    balanced_to: float = 3  # ... to here
    step: float = 1 / 3  # the power of the ratio by which it moves; stable up to cubic terms
    most_rounds: int = 40  # enough for any ratio in float64
    data_pull: float = 1e-2  # the weight of noisy data beside an equation's, to which they yield
    contrast: float = 30  # between leading coefficients; up to this, scaled rows cope
    contrast_points: int = 2048  # a hundred in each tail
    tail: float = 0.05  # a coefficient that halves within its lowest 5% vanishes, as r does at 0


@dataclass(frozen=True)
class Symptoms:
    """The rules of thumb of ``diagnose``, set on the failures that the chapters show."""

    most_findings: int = 3  # more would bury the likeliest
    more_time: float = 4  # times as long: less seldom changes the outcome
    far: float = 0.03  # an error at which the shape is wrong, and not just the digits
    stuck_residual: float = 0.05  # half the limit: such a term is stuck if ...
    stuck_share: float = 0.2  # ... a step would leave this much of its square
    telling_residual: float = 0.01  # where a smaller residual lies says nothing
    steep: float = 15  # times the slope of a smooth field of the same variation
    spike: float = 3  # times the best loss so far, which Adam's jitter stays under
    spiky_share: float = 0.02  # of the steps; a few spikes do no harm
    scale_too_large: float = 1e-3  # a field so much smaller than its network drowns in the start
    scale_too_small: float = 50  # and one so much larger needs weights that training never reaches
    follows_noise: float = 10  # an error within this many times the noise's effect comes from it
    early_share: float = 0.85  # of the loss in the first half of the time, where 0.5 is even
    unmet_residual: float = 0.3  # a flat field is trivial only if some term is plainly unmet
    late: float = 0.75  # of the time, by when a trivial solution has forgotten its start
    flat_band: float = 0.1  # of its natural scale: a field within this of one level is flat ...
    flat_share: float = 0.7  # ... if it is so at this share of the points
    overfit: float = 5  # times the training loss on fresh points; a redraw changes it less
    one_point_in: int = 50  # so few points ...
    crowded_share: float = 0.8  # ... that hold this share of the loss mark a feature
    near_worst: float = 10  # a term that misses within this factor of the worst is ignored too
    neglected: float = 30  # times the miss of the strongest term: plainly neglected
    neglected_pull: float = 3  # then a kernel this much weaker is enough to explain it
    unbalanced_pull: float = 20  # and otherwise it takes this
    fewest_points: int = 50  # to count the waves in a residual
    white: float = 0.5  # a rougher residual is noise, and has no waves to count
    fewest_waves: float = 3  # any network learns fewer
    finer: float = 2.5  # times the waves that the network has learned


TRUST = Trust()
VARIATION = Variation()
FRESH = FreshPoints()
LINEARISATION = Linearisation()
STAGE = Stage()
REFIT = Refit()
NOISE = Noise()
NARROW = NarrowFeatures()
SCALES = NaturalScales()
SYMPTOMS = Symptoms()
