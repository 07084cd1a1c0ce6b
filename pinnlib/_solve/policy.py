"""Every budget and threshold by which ``solve`` decides, each with its reason.

An *error* here is the verdict's estimate, over a field's variation. Where a value depends on the
number of coordinates, the last entry serves any higher number too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from .._patches.network import RICHNESS, Richness
from .._train.batch import PointCounts


class MarchBudget(NamedTuple):
    runs: int  # after so many, one window takes the rest, unless a time was given
    steps: float  # to be shared out among the windows, by their lengths


@dataclass(frozen=True)
class Budget:
    operations: float  # about 1e10 to a second
    time_share: float  # of the time that is left


@dataclass(frozen=True)
class Rung:
    richness: Richness | int  # waves, or the degree of polynomials
    floor: float  # below this miss, richer patches gain more than smaller cells do
    fine: bool = False  # whether the solve must keep all digits


@dataclass(frozen=True)
class SeriesPolicy:
    """For one series over all of space. A *tail* is the size of its last terms along an axis."""

    dimensions: tuple[int, ...] = (3, 4)  # with time; in these a grid of patches is dear
    # In space. Each is about 4/3 of the last, so that few windows differ in shape.
    degrees: tuple[int, ...] = (12, 16, 22, 30, 40, 54, 72, 96, 128, 172, 230, 308, 410, 548)
    # Between walls, rounding grows as a power of the degree: up to the second order, and above it.
    most_degrees: tuple[int, int] = (308, 128)
    most_coefficients: int = 3_200_000  # of a window, so that its stage stays under 3 GiB
    most_kept: int = 150_000_000  # of all windows, which a solution holds twice: 2.4 GB
    time_degrees: tuple[int, ...] = (4, 6, 9, 14)  # the last, unless windows must be short anyway
    kept_points: int = 512  # of each face's grid, which a window's solution shows as its points
    spare: float = (
        0.3  # a degree is lowered if the tail would be under this share of the target ...
    )
    wary_spare: float = (
        0.01  # ... or this, as a non-linear equation may magnify a calm spell's error
    )

    linear_target: float = 0.1  # the first target of a tail, as a share of the tolerance
    other_target: float = 1e-3  # a non-linear equation may magnify an early error
    least_miss: float = 1e-13  # to aim for
    rounding: float = 1e-14  # of the field, with its level: a smaller tail is noise
    settled: float = 0.01  # of the target, to which Newton's method goes

    first_span: float = 1  # in the equations' own time scale
    shortest: float = 1e-5  # of that
    order: float = 0.7  # of its degree: about the power of its length by which a tail in time grows
    aim: float = 0.3  # of the target, for that tail, so that few windows must be fitted twice
    longest_step: float = 2.0
    # Of GMRES in a window; after more, a longer one would not settle. Then for linear diffusion.
    iterations: tuple[int, int] = (80, 240)
    contraction: float = 0.15  # of Newton's method, to aim for; a larger one soon fails ...
    contraction_order: float = 4  # ... as it grows by about this power of a window's length
    least_cut: float = 0.7  # of a window that was too long; at a sharp start, less gains nothing

    # With a tolerance or with no deadline, they leave patches and the network their turn.
    first_window: Budget = Budget(6e10, 0.25)
    first_march: Budget = Budget(3e11, 0.5)

    # With a deadline alone. Shares are of the time that is left.
    rough_miss: float = 1e-2  # the first target, which shows what a march costs
    rough_share: float = 0.3  # in which that march is to be done ...
    later_share: float = 0.95  # ... and a later one, which is lost if it runs out of time
    planned: float = 0.7  # for a later one, so that it seldom has to hurry ...
    trusted: float = 2e-3  # ... unless it needs more to reach this error, which a verdict trusts
    decade_costs: tuple[float, float, float] = (1.5, 4, 10)  # of a target: least, usual and most
    least_decades: float = 0.3  # a march that would not even halve the error is not worth its time
    most_decades: float = 3  # from one march to the next, since their costs are foretold poorly
    idle: float = 0.01  # a target that has fallen so far with no gain has met some other limit ...
    lost: float = 0.1  # ... but a larger error says nothing of whether a finer march would gain
    review: float = 1 / 12  # after so much of the time or of the span, the pace is reviewed
    hastes: tuple[float, float] = (0.6, 4)  # by which one review may speed a march up, at most
    most_miss: float = 0.03  # a target is loosened up to this, and then the degrees are capped ...
    thinning: float = 2 / 3  # ... by this power of the haste, since windows then grow longer too
    # A degree is not raised if the window would take more than these shares of the march's time.
    window_lead: float = 6  # times its share of the span, as later ones may be easier ...
    any_window: float = 1 / 50  # ... or else this, however short it is
    with_verdict: float = 3  # what a window costs in all, in the time of its fit


@dataclass(frozen=True)
class PatchPolicy:
    """A *miss* is the scaled residual of a fit. Errors are from one to a thousand times that."""

    series: SeriesPolicy = field(default_factory=SeriesPolicy)

    # The grid. The patches get richer whenever a verdict fails, or a miss has reached its floor.
    first_cells: Mapping[int, int] = field(default_factory=lambda: {1: 2, 2: 2, 3: 1})
    rungs: Mapping[int, tuple[Rung, ...]] = field(
        default_factory=lambda: {
            1: (Rung(22, 1e-12),),
            2: (Rung(10, 1e-8), Rung(13, 1e-12, fine=True)),
            3: (Rung(9, 1e-8),),
            # With more coordinates there is one patch, of up to about 3,000 features.
            4: (Rung(6, inf), Rung(9, inf), Rung(12, inf)),
            5: (Rung(5, inf), Rung(7, inf), Rung(9, inf)),
            6: (Rung(4, inf), Rung(6, inf), Rung(8, inf)),
            7: (Rung(4, inf), Rung(6, inf)),
        }
    )
    rough_tolerance: float = 1e-4  # from here up, poorer patches are quicker
    rough_rungs: Mapping[int, tuple[Rung, ...]] = field(
        default_factory=lambda: {1: (), 2: (Rung(8, 1e-6),), 3: ()}
    )
    high_order_rungs: Mapping[int, tuple[Rung, ...]] = field(
        default_factory=lambda: {2: (Rung(13, 1e-8), Rung(16, 1e-11, fine=True))}
    )
    # Cells that a wall cuts cost Cholesky's method a digit more, so reflections take over sooner.
    shaped_rungs: Mapping[int, tuple[Rung, ...]] = field(
        default_factory=lambda: {
            2: (Rung(10, 2e-7), Rung(11, 1e-10, fine=True), Rung(13, 1e-12, fine=True))
        }
    )
    # Singular features then outnumber the patches, and a degree multiplies their cost.
    many_parts_rungs: Mapping[int, tuple[Rung, ...]] = field(
        default_factory=lambda: {2: (Rung(6, 1e-6), Rung(8, 1e-8))}
    )
    # In three coordinates, small cells of a low degree follow holes and waves at less cost.
    coarse_rungs: Mapping[int, Rung] = field(default_factory=lambda: {3: Rung(5, 1e-5)})
    coarse: float = 1e-2  # a miss from which that is so ...
    dear: float = 1e11  # ... once the next grid would take more operations than this
    lean_rung: Rung = Rung(12, 1e-12)  # on a line with so many readings that degrees are dear
    rich: float = 20  # radians across the domain, from which waves do better than polynomials
    wave_rungs: Mapping[int, tuple[Rung, ...]] = field(
        default_factory=lambda: {
            2: (Rung(RICHNESS[2], 1e-5), Rung(Richness(100, 7.5), 3e-9)),
        }
    )
    most_steps: int = 12  # on one grid; Newton's method takes few if it works at all
    shares: tuple[float, ...] = (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1 / 2)  # of the data, if it fails
    steps_on_the_way: int = 2  # for each of those on a dear grid, where each starts near its answer

    # Refining. The miss at which to judge is a share of the tolerance.
    first_target: float = 0.2
    parts_target: float = 1e-2  # a field on a part may vary far less than its neighbour errs
    many_parts_target: float = 1.0  # each has its own variation for a scale from the start
    line_target: float = 1e-2  # a line is cheap to refine ...
    line_march_target: float = 1e-4  # ... and in time, it may magnify an early error
    many_fields: int = 8  # with more, a line is as dear to refine as a plane
    most_gap: float = 1e-3  # by which a failed verdict lowers that target, at most
    most_verdicts: int = 4
    progress: float = 0.7  # a miss or an error that is no lower than this has not fallen
    patience: int = 4  # such rounds in a row; the miss of a sharp front wavers for a few
    blind_rounds: int = 16  # or on coarse grids, by when cells have shrunk ten millionfold
    unresolved: float = 1e-3  # above this miss, some wave or layer is too fine for the grid

    rough: float = 0.1  # under this, an answer is still worth judging if a time is given
    tempering: tuple[float, ...] = (1, 0.5, 0.25)  # powers of a refinement, until one is in reach

    first_look: float = 2e-2  # a miss at which a non-linear problem with corners is first judged
    astray: float = 0.1  # an error at which a steady, non-linear problem is begun again ...
    afresh: float = 1.2  # ... with this many times the most cells along every axis
    converging: float = 0.15  # of the miss, that one patch's next degree leaves on a smooth field

    # Corners. One that is not surely singular gets its features once the loss gathers there.
    corner_share: float = 0.05
    telling_cells: int = 6  # on fewer, every point is near some corner

    # A curved layer. Degrees: over the box, along the layer, and across it for a unit of asinh φ.
    ridge_degrees: tuple[tuple[int, int, float], ...] = ((10, 3, 2.5), (12, 3, 5.0), (16, 5, 5.5))
    ridge_budget: Budget = Budget(1e11, 0.25)  # after which no higher degrees are begun
    ridge_seconds: float = 5  # with fewer left, even the search for its curve could run over
    ridge_growth: float = 4  # of a fit's time, from one of those to the next
    ridge_verdict: float = 3  # in the time of its fit ...
    ridge_survey: float = 1.2  # ... and of the search for the curve, which it repeats for each term

    # Readings.
    pulls: tuple[float, ...] = (1e-2, 1e-4, 1e-6, 1e-8)  # their weights, on the way to the last
    most_readings: int = 5000  # while the grid is chosen

    # Marching.
    before_marching: float = 6e9  # operations of a fit over all time, unless it holds many waves
    first_span: float = 2  # in the equations' own time scale
    shortest: float = 1e-4  # of that
    stretch: float = 0.2  # of a window, to save a short last one
    least_miss: float = 2e-11  # to aim for; rounding leaves as much in a stiff system
    rounded: float = 2e-9  # under this miss, a step that fails is no sign of too long a window
    window_patience: int = 2  # rounds in which a window's miss does not fall
    order: float = 12  # about the power of its length by which that miss grows
    roomy: float = 10  # a window whose miss is this far under the target is followed by a longer
    idle_step: float = 1.5  # as is one whose miss does not come from its length
    longest_step: float = 2.0
    typical: float = 0.8  # the quantile of the windows' misses that stands for all
    scale_points: int = 128  # for a window's own scales
    steady_windows: int = 8  # if so many have not doubled in length, they show what the rest ...
    hopeless: float = 2  # ... will cost, and over this many budgets it is given up
    most_windows: int = 2000  # more would take minutes to judge

    # Marching roughly, around small holes.
    rough_march_rungs: tuple[Rung, ...] = (Rung(5, 0), Rung(7, 0), Rung(9, 0))
    rough_target: float = 1.5e-4  # of the first march, which leaves an error of about 0.2% ...
    rough_gain: float = 20  # ... and by how much that of each later one is lower
    rough_span: float = 1 / 64  # of the time, at most, for the first window
    rough_step: float = 4  # times as long as the last, since a layer thickens only as √t
    rough_stretch: float = 0.5  # of a window, to save a last one and its stage

    # For the map of an answer's error, and an audit.
    mapping: Budget = Budget(2e11, 1)  # to solve the problem anew
    map_share: float = 0.1  # of the answer's error, which the new one may have ...
    map_tolerance: float = 3e-3  # ... up to this
    telling_stage: float = 0.5  # one that leaves more of the residual does not show that error
    map_points: int = 2048  # at which the two are compared
    imitating: float = 6e9  # operations to fit patches to a function's values
    float32_miss: float = 1e-5  # at which they stop, well above such a function's rounding

    # The budget, which leaves the network its turn.
    most_operations: float = 6e11  # without max_seconds
    untimed_operations: float = 3e11  # and with no tolerance either, as the network follows
    time_share: float = 0.85  # once they resolve the problem, they are the likelier to finish
    exploring_share: float = 0.4  # until then, with a tolerance
    exploring: Budget = Budget(7e10, 0.3)  # and without: the network must be left its accuracy
    tolerances: tuple[float, ...] = (1e-4, 1e-6, 1e-7)  # which they meet in turn, if none is given
    fewest_steps: int = 30  # which a network needs to gain anything
    first_pace: float = 1e-10  # seconds for an operation, until a fit has shown it
    telling_operations: float = 3e9  # a smaller fit's time says little of a larger one's
    usual_steps: int = 2  # of a non-linear fit, from a good guess
    verdict_cost: float = 3  # in fits
    stage_cost: float = 1.3  # or in fits of its stage, if that is more
    most_bytes: float = 1.7e9  # of a fit, so that its verdict stays under 4 GiB
    thinnest: float = 1e-11  # of an axis; conditions that clash would draw cells in without end
    most_cells: int = 1024  # along one axis; more would amplify rounding beyond any use


@dataclass(frozen=True)
class Policy:
    """They were set on the gallery, for a minute or two on two cores."""

    patches: PatchPolicy = field(default_factory=PatchPolicy)

    # When an answer is good enough.
    finest: float = 1e-9  # with no tolerance; a network seldom does better than this
    finest_march: float = 3e-7  # or than this, where patches have had to march through space
    good: float = 1e-4  # an error a hundred times under the promise; no need for another method
    easy: float = 1e-6  # nor for a wider network, even if training has stalled
    stage_gain: float = 0.5  # a stage that leaves more of a network's error would only slow it down
    lost: float = 0.1  # after such a window, no later one can be trusted

    # The network: deep tanh layers can make fronts and corners, and sines suit what swings in time.
    tanh_widths: Mapping[int, tuple[int, ...]] = field(
        default_factory=lambda: {1: (12,) * 3, 2: (12,) * 5}
    )
    sine_widths: Mapping[int, tuple[int, ...]] = field(
        default_factory=lambda: {1: (12,) * 3, 2: (16,) * 3}
    )
    tanh_gain: float = 2.0  # of the first layer, so that it starts with some detail
    sine_gain: float = 4.0  # and with about one wave across the domain
    growths: tuple[float, ...] = (1.5, 2.0)  # of the width; a step costs as its fourth power
    new_weights: float = 4  # the spread of new first-layer units: steep, for finer detail
    new_biases: float = 2  # and placed all over the domain
    widening_gain: float = 2  # by which the error must fall, or a yet wider network is no use

    # Points, which are drawn afresh at every step.
    points: PointCounts = PointCounts(inside={1: 512, 2: 2048}, on_edges={})  # 3 to a parameter
    edge_points: Mapping[int, int] = field(default_factory=lambda: {1: 2, 2: 80, 3: 200})
    sides: int = 5  # an edge of a shape can be all of its sides together
    pool: int = 8  # candidates for each point; their residuals cost a fraction of a step

    # One run.
    first_steps: int = 250  # enough to tell whether one network will do
    more_attempts: int = 3  # with max_seconds, after one that is not trusted; more would agree
    first_share: float = 0.8  # of the time, so that some is left for another method
    steps: int = 750  # more; divided by the square of the number of networks, as they cost
    timed_steps: int = 10**6  # with max_seconds, time is the only limit
    widened_steps: int = 250
    cold_damping: float = 0.1  # cautious, on a random field
    warm_damping: float = 1e-8  # next to none, when going on from a minimum
    stall_checks: int = 4  # calls of stop, before which no run counts as stalled
    stall_gain: float = 2  # by which some loss must fall over the last half of a run
    verdict_seconds: float = 0.3  # kept back from each run, to judge it
    spare_share: float = 0.05  # of max_seconds is kept back too, for the last verdict's stage ...
    most_spare: float = 2.0  # ... up to these seconds
    grace: float = 0.3  # seconds by which that stage may run over
    overrun: float = 0.06  # of max_seconds, after which work on the host is dropped ...
    least_overrun: float = 0.6  # ... or these seconds; either leaves room for one more long call
    compiling: float = 4.0  # seconds that this takes on two cores, and ...
    compiling_each: float = 0.3  # ... for each term, and each derivative in an equation
    compiling_pair: float = 0.06  # and for each pair of a term and a field, in a large system
    one_core: float = 2  # times as long, where the training and the verdict compile in turn
    surely_needed: float = 0.7  # of that estimate, even on a fast machine
    compilations: float = 3  # another method needs this many compilations' time to gain anything

    # Conditions first, since on a random field the equations pull towards a steady state.
    condition_steps: int = 10  # a fit to values takes few
    condition_share: float = 0.2
    faint_equations: float = 1e-6  # their weight meanwhile

    # Readings.
    refit_steps: int = 60  # from a good fit, after the weight of its data has changed
    refit_share: float = 0.5
    pull_step: float = 100  # by how much that weight falls at a time
    faintest_pull: float = 1e-7  # fainter data drown in the equations' own residuals
    unbending: float = 3  # by which the equations' miss must fall, if the data were bending them

    # Marching.
    window: float = 8  # the first length, in the equations' own time scale: a wave or two
    fewest_windows: float = 2  # a shorter span is tried whole
    retry_windows: float = 64  # after that fails; a sharp start is the usual trouble
    march_budgets: Mapping[int, MarchBudget] = field(
        default_factory=lambda: {
            1: MarchBudget(600, 9000),
            2: MarchBudget(60, 1125),
            3: MarchBudget(20, 150),
        }
    )
    most_window_steps: int = 250  # which the first gets, since it has no warm start
    fewest_window_steps: int = 100
    idle_window_steps: int = 60  # when digits would be wasted ...
    wasted: float = 100  # ... since an earlier window is this many times worse
    first_window_share: float = 0.25  # of the time, at least
    stretch: float = 0.2  # of a window, to save a short last one
    halving_gain: float = 0.7  # a half window whose error is no lower than this was no use
    shortest: float = 100  # times shorter than the first length
    window_share: float = 0.5  # of the error that the whole may have, for any one window
    worst_window: float = 10  # times that whole error, however short the window
    much_easier: float = 10  # than the first window: then the next is longer ...
    much_longer: float = 4  # ... by this
    easier: float = 2  # and likewise, for a smaller gain
    longer: float = 2
    trivial: float = 1e-7  # an error at which a window is lengthened whatever the first's was


POLICY = Policy()
