"""What an argument's name asks for: a coordinate, a derivative, an unknown, a data column."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from jax import Array

from .checks import suggestion
from .derivatives import Index, Jet
from .domains import Columns
from .formulas import Formula, parameters


class Derivative(NamedTuple):
    """An argument that is a field or one of its derivatives."""

    name: str
    field: int
    # The argument is a sum of these derivatives, each times a column if one is named (for u_n).
    summands: tuple[tuple[Index, str | None], ...]

    @property
    def order(self) -> int:
        return max(len(index) for index, _ in self.summands)

    def read(self, jet: Jet, columns: Columns) -> Array:
        """Its value at each point, given the jet of the fields."""
        first, *others = (
            jet[index][self.field] * (columns[factor] if factor else 1)
            for index, factor in self.summands
        )
        return sum(others, first)


@dataclass(frozen=True)
class Expression:
    """A formula, with the derivatives that its argument names ask for."""

    formula: Formula
    derivatives: tuple[Derivative, ...]

    @property
    def indices(self) -> list[Index]:
        return [index for derivative in self.derivatives for index, _ in derivative.summands]

    def read(self, jet: Jet, columns: Columns) -> Columns:
        """``columns``, with a new column for each derivative."""
        return columns | {d.name: d.read(jet, columns) for d in self.derivatives}


@dataclass(frozen=True)
class Vocabulary:
    """The names that a function of one point may take as arguments."""

    coordinates: tuple[str, ...]
    fields: Mapping[str, tuple[str, ...]]
    unknowns: tuple[str, ...]
    constants: Mapping[str, tuple[int, ...]]
    data: tuple[str, ...] = ()
    normal: tuple[str, ...] = ()  # the coordinates along which the normal has a component

    def bind(self, function: Callable[..., Any], label: str) -> Expression:
        """Work out what each argument means, and trace the function."""
        shapes, derivatives = {}, []
        for name, has_default in parameters(function, label).items():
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
        return Expression(Formula(function, shapes, label), tuple(derivatives))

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
            if not name.startswith(f"{field}_"):
                continue
            suffix = name.removeprefix(f"{field}_")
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
            return "but its place has no normal: that needs exactly one edge in space."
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
