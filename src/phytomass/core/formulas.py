"""Parse and evaluate the user's formulas from their syntax tree, without `eval`."""

import ast
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing, suggestion

MAX_CHARACTERS = 2000
MAX_DEPTH = 100

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "exp": np.exp,
    "ln": np.log,
    "log": np.log,
    "log10": np.log10,
    "max": np.maximum,
    "min": np.minimum,
    "sqrt": np.sqrt,
}
CONSTANTS = {"pi": np.pi}


@dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    arguments: tuple["_Term", ...]


_Term = _Call | str | float  # a string is the name of a variable


class Formula:
    """Arithmetic on named arrays: + - * /, powers as ** or ^, `pi` and a few functions.

    >>> Formula("2 * D^2", ["D", "H"]).evaluate({"D": np.array([3.0])})
    array([18.])
    """

    def __init__(self, text: str, variables: Iterable[str]) -> None:
        self.text = text
        self._variables = tuple(variables)
        self._used: dict[str, None] = {}
        self._term = self._to_term(self._parse(), depth=0)

    @property
    def names(self) -> tuple[str, ...]:
        """Return the variables that the formula uses, in order of appearance."""
        return tuple(self._used)

    def evaluate(self, values: Mapping[str, Any]) -> Array:
        """Compute the result. It is float32 if the inputs are, and NaN where it is not finite."""
        arrays = {name: _as_floats(values[name]) for name in self.names}
        with np.errstate(all="ignore"):
            result = _evaluate(self._term, arrays)
        infinite = np.isinf(result)
        return np.where(infinite, np.nan, result) if infinite.any() else np.asarray(result)

    def _parse(self) -> ast.expr:
        if len(self.text) > MAX_CHARACTERS:
            raise self._error(f"is longer than {MAX_CHARACTERS} characters. Shorten it.")
        if "#" in self.text:
            raise self._error("contains a '#'. Move comments outside the quotes.")
        plain = " ".join(self.text.translate(str.maketrans("×·−", "**-")).split())
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(plain.replace("^", "**"), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._error(
                "cannot be read. Check its brackets, and write * for every product."
            ) from None

    def _to_term(self, node: ast.expr, depth: int) -> _Term:
        if depth > MAX_DEPTH:
            raise self._error(f"is nested more than {MAX_DEPTH} levels deep. Simplify it.")
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return float(str(number))  # via str, a huge integer becomes inf, not an error
            case ast.Name(id=name):
                return self._variable_or_constant(name)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                function, operands = OPERATORS[type(op)], [left, right]
            case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
                function, operands = OPERATORS[type(op)], [operand]
            case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]):
                function = self._function(name, len(operands))
            case _:
                raise self._error(
                    "is not plain arithmetic. Use numbers with a decimal point, names, "
                    f"+ - * / ^ and the functions {listing(FUNCTIONS)}."
                )
        return _call_or_constant(
            function, tuple(self._to_term(operand, depth + 1) for operand in operands)
        )

    def _variable_or_constant(self, name: str) -> _Term:
        if name in self._variables:
            self._used[name] = None
            return name
        if name in CONSTANTS:
            return CONSTANTS[name]
        raise self._error(f"uses the unknown name '{name}'. {suggestion(name, self._variables)}")

    def _function(self, name: str, count: int) -> np.ufunc:
        if name not in FUNCTIONS:
            raise self._error(f"uses the unknown function '{name}'. {suggestion(name, FUNCTIONS)}")
        if count != FUNCTIONS[name].nin:
            needed = FUNCTIONS[name].nin
            raise self._error(f"gives {name}() {count} value(s), but it takes {needed}.")
        return FUNCTIONS[name]

    def _error(self, problem: str) -> InputError:
        shown = self.text if len(self.text) <= 80 else f"{self.text[:77]}..."
        return InputError(f"The formula '{shown}' {problem}")


def _call_or_constant(function: Callable[..., Any], arguments: tuple[_Term, ...]) -> _Term:
    """Build a call, or compute it now if all its arguments are constants.

    Constants stay Python floats, because a NumPy float64 would turn float32 arrays into float64.
    """
    if all(isinstance(argument, float) for argument in arguments):
        with np.errstate(all="ignore"):
            return float(function(*arguments))
    return _Call(function, arguments)


def _as_floats(values: Any) -> Array:
    array = np.asarray(values)
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def _evaluate(term: _Term, arrays: Mapping[str, Array]) -> Any:
    if isinstance(term, _Call):
        return term.function(*(_evaluate(argument, arrays) for argument in term.arguments))
    return arrays[term] if isinstance(term, str) else term
