"""A problem: a domain, its fields, and terms whose residuals should vanish."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from .._internal.closures import HoldsCode
from .._internal.formulas import Formula, Written
from .._internal.inputs import (
    as_argument,
    by_name,
    real_array,
    real_number,
    require_known,
    respelled,
)
from .._shapes.solids import lattice
from .names import Derivative, Expression, Vocabulary
from .region import Place, Points, Region

HANDOVER = "handover"  # the term by which a window of time goes on from the one before
ROW = " row"  # a column of a window's readings: their row numbers in the user's table


@dataclass(frozen=True)
class Term(HoldsCode):
    """A place, and a residual that should vanish there.

    Args:
        place: The domain, a part of it such as ``domain.at(x=0)``, or :class:`Points`.
        residual: A function of one point that returns a scalar, or a tuple of them for a system.
            Its argument names say what it needs: a coordinate (``x``), a field (``u``), any
            derivative (``u_xt``), the outward normal derivative (``u_n``) or a component of the
            normal (``n_x``), an unknown, a constant, or a data column. Outer variables that it
            reads must keep their values until the :class:`Problem` is made.
        noise: The standard deviation of a measurement's error, in the residual's units. For a
            deviation ``sd`` that differs by reading, return ``(u - seen) / sd`` and give 1.
    """

    place: Place
    residual: Callable[..., Any]
    _: KW_ONLY
    noise: float | None = None
    written: Written = field(init=False, repr=False, compare=False)

    code: ClassVar[tuple[str, ...]] = ("residual",)

    def __post_init__(self) -> None:
        if not isinstance(self.place, Place):
            raise TypeError(f"A Term takes a place, then a residual; {self.place!r} is no place.")
        if self.noise is not None:
            real_number(self.noise, "noise", positive=True)
        object.__setattr__(self, "written", Written(self.residual))

    def moved(self, place: Place) -> "Term":
        """The same term at another place."""
        twin = copy.copy(self)
        object.__setattr__(twin, "place", place)
        return twin


class Problem:
    """Differential equations with their conditions and data.

    Args:
        domain: A :class:`Box`, a :class:`Disc`, or one of them less others.
        fields: The names of the functions sought, or a mapping from each name to the coordinates
            that it depends on: ``{"u": ("t", "x"), "k": ("x",)}``.
        terms: The terms, by name.
        unknowns: Constants to be fitted, with their first guesses.
        constants: Given numbers or arrays. Changing their values never recompiles.
        scales: The typical size of a field or an unknown, in place of the automatic one.

    >>> from pinnlib import Box, Problem, Term
    >>> time = Box(t=(0, 2))
    >>> law, start = Term(time, lambda u, u_t, k: u_t + k * u), Term(time.at(t=0), lambda u: u - 1)
    >>> Problem(time, ["u"], {"law": law, "start": start}, constants={"k": 3})
    Problem({'t': (0.0, 2.0)}, fields=['u'], terms=['law', 'start'])
    """

    _traced: Mapping[Written, Formula] = MappingProxyType({})  # what replace hands on

    def __init__(
        self,
        domain: Region,
        fields: Sequence[str] | Mapping[str, Sequence[str]],
        terms: Mapping[str, Term],
        *,
        unknowns: Mapping[str, float] | None = None,
        constants: Mapping[str, Any] | None = None,
        scales: Mapping[str, float] | None = None,
    ) -> None:
        if not isinstance(domain, Region) or domain.free != domain.names:
            raise TypeError("The domain must be a Box or a Disc with no coordinate fixed.")
        if not isinstance(terms, Mapping) or not all(isinstance(t, Term) for t in terms.values()):
            raise TypeError("terms must map names to Terms: {'pde': Term(domain, residual)}.")
        self.domain, self.fields, self.terms = domain, _dependence(fields, domain), dict(terms)
        self.unknowns = {
            name: real_number(guess, f"The first guess for {name!r}")
            for name, guess in by_name(unknowns, "unknowns").items()
        }
        self.constants = {
            name: real_array(value, f"Constant {name!r}")
            for name, value in by_name(constants, "constants").items()
        }
        self.scales = {
            name: real_number(scale, f"The scale of {name!r}", positive=True)
            for name, scale in by_name(scales, "scales").items()
        }
        require_known(self.scales, [*self.fields, *self.unknowns], "field or unknown")
        names = [*domain.names, *self.fields, *self.unknowns, *self.constants]
        names = [as_argument(str(name)) for name in names]
        for name in names:
            if not name.isidentifier():
                raise ValueError(f"The name {name!r} cannot be an argument of a Python function.")
            if names.count(name) > 1:
                raise ValueError(f"The name {name!r} reads two ways: it is defined twice.")
        shapes = {name: value.shape for name, value in self.constants.items()}
        self.vocabulary = Vocabulary(domain.names, self.fields, tuple(self.unknowns), shapes)
        self.expressions = {name: self._bind(name, term) for name, term in self.terms.items()}
        self._require_all_used()
        self.used: dict[str, int] = {}  # in a window of time, how many of a term's points count
        self.estimated: dict[str, np.ndarray] = {}  # noise that was not stated, by component

    @property
    def equations(self) -> list[str]:
        """The terms whose place has no coordinate fixed, unlike conditions and data."""
        return [name for name, term in self.terms.items() if term.place.fills_domain]

    @property
    def equations_on_points(self) -> list[str]:
        """The terms on given points that stand in for an equation which no region has."""
        equations = [self.expressions[name] for name in self.equations]
        if sum(e.formula.components for e in equations) >= len(self.fields):
            return []
        taken = [d for expression in equations for d in expression.derivatives]

        def is_highest(d: Derivative) -> bool:
            return d.order > max((o.order for o in taken if o.field == d.field), default=0)

        return [
            name
            for name, term in self.terms.items()
            if isinstance(term.place, Points) and not term.noise and name != HANDOVER
            if any(map(is_highest, self.expressions[name].derivatives))
        ]

    @property
    def readings(self) -> dict[str, np.ndarray]:
        """The terms that are measurements, with each component's noise; zero if it is not known.

        A term that states no noise counts if it takes a data column, unless it is an equation, or
        the boundary values of a problem with no unknowns.
        """
        found, equations = {}, self.equations_on_points
        for name, term in self.terms.items():
            formula, place = self.expressions[name].formula, term.place
            if not term.noise:
                if not isinstance(place, Points) or name in (HANDOVER, *equations):
                    continue
                if not (set(formula.names) - set(self.domain.names)) & set(place.columns):
                    continue
                is_fitted = self.unknowns or ROW in place.columns  # even at a window's edge
                if not is_fitted and self.domain.on_boundary(place.columns).all():
                    continue
            noise = term.noise or self.estimated.get(name, 0.0)
            found[name] = np.full(formula.components, noise, float)
        return found

    def replace(self, **changes: Any) -> "Problem":
        """A copy with other arguments: ``problem.replace(constants={"nu": 0.1})``.

        The terms that it keeps mean what they did, whatever has become of their outer variables.
        """
        names = ("domain", "fields", "terms", "unknowns", "constants", "scales")
        changed = object.__new__(Problem)
        changed._traced = {t.written: self.expressions[n].formula for n, t in self.terms.items()}
        Problem.__init__(changed, **{name: getattr(self, name) for name in names} | changes)
        del changed._traced
        return changed

    def with_constants(self, values: Mapping[str, Any]) -> "Problem":
        """A copy with other values for some constants. Its residuals are not traced again."""
        values = respelled(values, self.constants)
        require_known(values, self.constants, "constant")
        changed = copy.copy(self)
        changed.constants = dict(self.constants)
        for name, value in values.items():
            new, old = real_array(value, f"Constant {name!r}"), self.constants[name]
            if new.shape != old.shape:
                raise ValueError(f"Constant {name!r} has shape {old.shape}, not {new.shape}.")
            changed.constants[name] = new
        return changed

    def with_new_constant(self, name: str, value: float) -> "Problem":
        """A copy in which new terms may take one more constant."""
        grown = copy.copy(self)
        grown.constants = self.constants | {name: np.array(value)}
        shapes = {**self.vocabulary.constants, name: ()}
        grown.vocabulary = dataclasses.replace(self.vocabulary, constants=shapes)
        return grown

    def with_scales(self, scales: Mapping[str, float]) -> "Problem":
        """A copy that has these scales where it stated none."""
        changed = copy.copy(self)
        changed.scales = {**scales, **self.scales}
        return changed

    def with_noise(self, estimated: Mapping[str, Any]) -> "Problem":
        """A copy with estimates of the noise, for the readings that state none."""
        changed = copy.copy(self)
        changed.estimated = dict(estimated)
        return changed

    def with_term(self, name: str, term: Term) -> "Problem":
        """A copy with a term added or replaced. The other residuals are not traced again."""
        grown = copy.copy(self)
        grown.terms = self.terms | {name: term}
        grown.expressions = self.expressions | {name: self._bind(name, term)}
        return grown

    def __repr__(self) -> str:
        return f"Problem({self.domain.bounds}, fields={[*self.fields]}, terms={[*self.terms]})"

    def _bind(self, name: str, term: Term) -> Expression:
        label, place, coordinates = f"Term {name!r}", term.place, self.domain.names
        require_within(place, self.domain, label)
        data = tuple(column for column in place.data_names if column not in coordinates)
        if isinstance(place, Region):
            normal = tuple(axis for axis, component in place.normal.items() if component)
        else:
            space = tuple(axis for axis in coordinates if axis != "t")
            normal = space if all(f"n_{axis}" in data for axis in space) else ()
        vocabulary = dataclasses.replace(self.vocabulary, data=data, normal=normal)
        traced = self._traced.get(term.written)
        expression = vocabulary.bind(term.residual, label, traced)
        if traced is None:
            term.written.require_unchanged(label)
        if not expression.derivatives and not set(expression.formula.names) & set(self.unknowns):
            raise ValueError(f"{label} takes no field and no unknown, so nothing can change it.")
        return expression

    def _require_all_used(self) -> None:
        fields, used = list(self.fields), set()
        for expression in self.expressions.values():
            used |= {*expression.formula.names, *(fields[d.field] for d in expression.derivatives)}
        for name in (*self.fields, *self.unknowns):
            if name not in used:
                raise ValueError(
                    f"No term takes {name!r} as an argument. If a residual mentions it, that is "
                    "some outer variable: add it to the residual's arguments."
                )


def require_within(place: Place, region: Region, label: str) -> None:
    """Refuse a place that lacks a coordinate of ``region``, or reaches outside it."""
    if isinstance(place, Points):
        columns = place.columns
    else:
        assert isinstance(place, Region)
        if place.names != region.names:
            raise ValueError(f"{label} has the coordinates {place.names}, not {region.names}.")
        columns = {name: np.array(ends) for name, ends in place.bounds.items()}
    if missing := [name for name in region.names if name not in columns]:
        raise ValueError(f"{label} has no column for the coordinate {missing[0]!r}.")
    try:
        if isinstance(place, Points):
            region.require_inside(columns)
        else:
            region.require_within_bounds(columns)
            if region.shape:
                region.require_inside(place.from_unit(lattice(len(place.names), 256)))
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None


def _dependence(fields: Any, domain: Region) -> dict[str, tuple[str, ...]]:
    """The coordinates of each field, in the domain's order."""
    listed = lambda names: [names] if isinstance(names, str) else list(names)
    if not isinstance(fields, Mapping):
        fields = dict.fromkeys(listed(fields), domain.names)
    if not fields:
        raise ValueError("A problem needs at least one field.")
    for name, coordinates in fields.items():
        require_known(listed(coordinates), domain.names, "coordinate")
        if not coordinates:
            raise ValueError(f"Field {name!r} depends on no coordinate: make it an unknown.")
    return {f: tuple(c for c in domain.names if c in listed(on)) for f, on in fields.items()}
