"""What an argument's name asks for: a coordinate, a derivative, an unknown, a data column."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .._internal.formulas import Formula, parameters
from .._internal.inputs import as_argument, suggestion
from .._networks.jets import COMBINED, Index, Jet, closure
from .region import Columns


@dataclass(frozen=True)
class Derivative:
    """An argument that is a field or one of its derivatives."""

    name: str
    field: int
    # The argument is a sum of these derivatives, each times a column if one is named (for u_n).
    summands: tuple[tuple[Index, str | None], ...]

    @property
    def index(self) -> Index:
        return self.summands[0][0]

    @property
    def order(self) -> int:
        return len(self.index)

    def read(self, jet: Jet, columns: Columns) -> Array:
        """Its value at each point, given the jet of the fields."""
        first, *others = (
            jet[index][self.field] * (columns[factor] if factor else 1)
            for index, factor in self.summands
        )
        return sum(others, first)


@dataclass(frozen=True)
class Expression:
    """A formula, with the derivatives that its argument names ask for.

    ``combined`` are those that it only needs as one linear combination, which is cheaper.
    """

    formula: Formula
    derivatives: tuple[Derivative, ...]
    combined: tuple[Derivative, ...]

    @property
    def indices(self) -> list[Index]:
        return [index for derivative in self.derivatives for index, _ in derivative.summands]

    def read(self, jet: Jet, columns: Columns) -> Columns:
        """``columns``, with a new column for each derivative."""
        return columns | {d.name: d.read(jet, columns) for d in self.derivatives}

    def mix(self, columns: Columns, shared: Mapping[str, Any]) -> dict[Index, Array]:
        """The coefficient of each combined derivative: a scalar, or one for each point."""
        if not self.combined:
            return {}
        zero = {d.name: jnp.zeros(()) for d in self.derivatives}

        def slopes(row: Columns) -> Any:
            return jax.grad(lambda d: self.formula.at_point({**shared, **row, **d})[0])(zero)

        uniform = all(self.formula.is_linear_in(d.name, [d.name, *columns]) for d in self.combined)
        found = (
            slopes({n: c[0] for n, c in columns.items()}) if uniform else jax.vmap(slopes)(columns)
        )
        return {d.index: found[d.name] for d in self.combined}

    def evaluate(self, jet: Jet, columns: Columns, shared: Mapping[str, Array]) -> Array:
        """The formula at each point, shape (components, N), given the jet of the fields."""
        # A combined derivative is not among the jet's parts, so it reads as zero here.
        values = self.formula(self.read(jet, columns), shared)
        return values + jet[COMBINED][self.combined[0].field] if jet.mix else values


@dataclass(frozen=True)
class Vocabulary:
    """The names that a function of one point may take as arguments."""

    coordinates: tuple[str, ...]
    fields: Mapping[str, tuple[str, ...]]
    unknowns: tuple[str, ...]
    constants: Mapping[str, tuple[int, ...]]
    data: tuple[str, ...] = ()
    normal: tuple[str, ...] = ()  # the coordinates along which the normal has a component

    def bind(
        self, function: Callable[..., Any], label: str, traced: Formula | None = None
    ) -> Expression:
        """Work out what each argument means, and trace the function, unless it is ``traced``."""
        shapes, derivatives = {}, []
        plain = {as_argument(n): n for names in self._plain_names().values() for n in names}
        spelling = plain | {as_argument(field): field for field in self.fields}
        for argument, has_default in parameters(function, label).items():
            name = spelling.get(argument, argument)
            meanings = self._meanings(name)
            if len(meanings) > 1:
                raise ValueError(
                    f"{label} takes {name!r}, which reads two ways: as "
                    f"{' and as '.join(meanings)}. Rename one of them."
                )
            if meanings and has_default:
                raise ValueError(
                    f"{label} gives a default to {name!r}, which is {next(iter(meanings))}. "
                    "Remove the default, or rename the argument."
                )
            if meanings:
                shapes[name] = self.constants.get(name, ())
                derivatives += [meaning for meaning in meanings.values() if meaning]
            elif not has_default:
                raise ValueError(f"{label} takes {name!r}, {self._why_not(name)}")
        if traced is None:
            formula = Formula(function, shapes, label)
        else:
            formula = traced if traced.shapes == shapes else Formula(traced.function, shapes, label)
        return Expression(formula, tuple(derivatives), self._combinable(formula, derivatives))

    def _combinable(
        self, formula: Formula, derivatives: list[Derivative]
    ) -> tuple[Derivative, ...]:
        """The derivatives that nothing else needs, and that enter with known coefficients."""
        variables = [*(d.name for d in derivatives), *self.unknowns]
        found = tuple(
            d
            for d in derivatives
            if d.summands[0][1] is None
            and d.index not in closure(i for o in derivatives if o is not d for i, _ in o.summands)
            and formula.is_linear_in(d.name, variables)
        )
        one_field = len({d.field for d in found}) == 1
        return found if formula.components == 1 and one_field and len(found) > 1 else ()

    def _plain_names(self) -> dict[str, Any]:
        return {
            "a coordinate": self.coordinates,
            "an unknown": self.unknowns,
            "a constant": self.constants,
            "a data column": self.data,
        }

    def _meanings(self, name: str) -> dict[str, Derivative | None]:
        meanings: dict[str, Derivative | None] = {
            kind: None for kind, names in self._plain_names().items() if name in names
        }
        for row, (field, depends_on) in enumerate(self.fields.items()):
            if name == field:
                meanings["a field"] = Derivative(name, row, (((), None),))
            prefix = f"{as_argument(field)}_"
            if not name.startswith(prefix):
                continue
            suffix = name.removeprefix(prefix)
            for spelling in _spellings(suffix, depends_on):
                index = tuple(sorted(map(self.coordinates.index, spelling)))
                kind = f"the derivative of {field} in {', '.join(sorted(spelling))}"
                meanings[kind] = Derivative(name, row, ((index, None),))
            if suffix == "n" and self.normal:
                summands = tuple(((self.coordinates.index(c),), f"n_{c}") for c in self.normal)
                meanings[f"the normal derivative of {field}"] = Derivative(name, row, summands)
        return meanings

    def _why_not(self, name: str) -> str:
        if name.endswith("_n") and name[:-2] in self.fields:
            return "but its place has no normal: that needs a boundary, or one edge in space."
        valid = [name for names in self._plain_names().values() for name in names]
        for field, depends_on in self.fields.items():
            orders = range(1, max(2, min(4, len(name) - len(field) - 1)) + 1)
            spellings = (s for k in orders for s in combinations_with_replacement(depends_on, k))
            valid += [field, *(f"{field}_{''.join(s)}" for s in spellings)]
            valid += [f"{field}_n"] * bool(self.normal)
        return f"which the problem does not define. {suggestion(name, valid)}"


def _spellings(suffix: str, coordinates: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Every way to read a suffix as a run of coordinates, with or without underscores between."""
    for first in coordinates:
        if suffix == first:
            yield (first,)
        elif suffix.startswith(first):
            for rest in _spellings(suffix.removeprefix(first).removeprefix("_"), coordinates):
                yield (first, *rest)
