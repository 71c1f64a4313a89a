"""An op's parameters and results, in PyTorch's notation: `(Tensor(a!) x, int n=1) -> Tensor`."""

from __future__ import annotations

import ast
import inspect
import keyword
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from autobit.tensor import Tensor

_Parameter = inspect.Parameter
_SCHEMA = re.compile(r"\s*([\w:.]*)\s*\((.*)\)\s*->\s*([^>]*?)\s*", re.DOTALL)
_ARGUMENT = re.compile(r"(\w+(?:\([^)]*\))?[^\s=]*)\s+(\w+)(?:\s*=\s*(.+))?", re.DOTALL)
# Up to a comma that is in no brackets and no quotes.
_ITEM = re.compile(r"""(?:\([^)]*\)|\[[^\]]*\]|"[^"]*"|'[^']*'|[^,])+""")
_TYPES = {"Tensor": "Tensor", "int": "SymInt", "float": "float", "bool": "bool", "str": "str"}
_TYPES |= {"dtype": "ScalarType", "device": "Device", "Number": "Scalar"}
_CLASSES: dict[str, Any] = {"int": int, "SymInt": int, "float": int | float, "bool": bool}
_CLASSES |= {"str": str, "Scalar": int | float | complex}


class Schema(NamedTuple):
    """`name` may be empty. `returns` has the type of each result."""

    name: str
    signature: inspect.Signature
    mutated: tuple[str, ...]
    returns: tuple[str, ...]
    types: tuple[str, ...] = ()  # of the parameters, where a string gave them

    def takes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether a call fits this overload."""
        try:
            given = self.signature.bind(*args, **kwargs).arguments
        except TypeError:
            return False
        pairs = zip(self.signature.parameters, self.types)
        return all(_fits(given[name], kind) for name, kind in pairs if name in given)

    @property
    def is_pure(self) -> bool:
        """Whether the op only makes new tensors."""
        gives_tensors = all(x.startswith("Tensor") and "?" not in x for x in self.returns)
        return gives_tensors and bool(self.returns) and not self.mutated


def _fits(value: Any, kind: str) -> bool:
    if value is None:
        return kind.endswith("?")
    if "[" in kind:
        return isinstance(value, (list, tuple)) or "[]" not in kind
    if kind.startswith("Tensor"):
        return isinstance(value, Tensor)
    return isinstance(value, _CLASSES.get(kind.rstrip("?"), object))


def _items(text: str) -> list[str]:
    return [item.strip() for item in _ITEM.findall(text) if item.strip()]


def _default(op: str, text: str | None) -> Any:
    if text is None:
        return _Parameter.empty
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        raise ValueError(f"{op}: a schema has the default {text}; write it as a literal") from None


def parse(op: str, text: str) -> Schema:
    """The schema that a string describes."""
    problem = f"{op}: cannot read the schema {text!r}; write it like '(Tensor x, int n) -> Tensor'"
    if not (whole := _SCHEMA.fullmatch(text)):
        raise ValueError(problem)
    name, arguments, returns = whole.groups()
    kind: Any = _Parameter.POSITIONAL_OR_KEYWORD
    parameters, mutated, types = [], [], []
    for item in _items(arguments):
        if item == "*":
            kind = _Parameter.KEYWORD_ONLY
            continue
        if not (argument := _ARGUMENT.fullmatch(item)):
            raise ValueError(problem)
        type_name, parameter, default = argument.groups()
        parameter += "_" * keyword.iskeyword(parameter)
        parameters.append(_Parameter(parameter, kind, default=_default(op, default)))
        mutated += [parameter] * ("!" in type_name)
        types.append(type_name)
    results = _items(returns[1:-1] if returns.startswith("(") else returns)
    return Schema(name, inspect.Signature(parameters), tuple(mutated), tuple(results), tuple(types))


def _mutated(op: str, signature: inspect.Signature, given: Iterable[str]) -> tuple[str, ...]:
    chosen = tuple(signature.parameters if given == "unknown" else given)
    if unknown := [name for name in chosen if name not in signature.parameters]:
        raise ValueError(
            f"{op}: mutates_args has {unknown}, but {signature} has no parameter of that name; "
            "pass a sequence of its names"
        )
    return chosen


def _plain(annotation: Any) -> str:
    """An annotation's text, without modules."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"\w+\.|\s", "", text)


def _type_of(text: str) -> str | None:
    if inner := re.fullmatch(r"Optional\[(.*)\]|(.*)\|None", text):
        return (found := _type_of(inner[1] or inner[2])) and f"{found}?"
    if inner := re.fullmatch(r"(?:[lL]ist|Sequence)\[(.*)\]", text):
        return (found := _type_of(inner[1])) and f"{found}[]"
    return _TYPES.get(text)


def _results(signature: inspect.Signature) -> list[str | None]:
    text = _plain(signature.return_annotation)
    several = re.fullmatch(r"[tT]uple\[(.*)\]", text)
    return [] if text == "None" else list(map(_type_of, _items(several[1]) if several else [text]))


def of_function(
    op: str, function: Callable[..., Any], mutates_args: Iterable[str], text: str | None
) -> Schema:
    """The schema in `text`, or else the function's own. That needs no annotations."""
    if text is not None:
        schema = parse(op, text)
        if set(_mutated(op, schema.signature, mutates_args)) != set(schema.mutated):
            raise ValueError(
                f"{op}: the schema writes to {list(schema.mutated)}, but mutates_args is "
                f"{mutates_args}; make them agree"
            )
        return schema
    if not callable(function):
        raise TypeError(f"{op}: the kernel is a {type(function).__name__}; pass a function")
    signature = inspect.signature(function)
    returns = tuple([name or "Tensor" for name in _results(signature)])
    return Schema("", signature, _mutated(op, signature, mutates_args), returns)


def infer_schema(
    prototype_function: Callable[..., Any],
    /,
    *,
    mutates_args: Iterable[str],
    op_name: str | None = None,
) -> str:
    """The schema of a function whose parameters and result are annotated."""
    signature = inspect.signature(prototype_function)
    mutated, results = _mutated("infer_schema", signature, mutates_args), _results(signature)
    types = [_type_of(_plain(x.annotation)) for x in signature.parameters.values()]
    if None in (*types, *results):
        raise ValueError(
            f"infer_schema: {signature} has a type that a schema cannot name; annotate with "
            f"{', '.join(_TYPES)}, or optionals or lists of them"
        )
    items: list[str] = []
    for n, (parameter, name) in enumerate(zip(signature.parameters.values(), map(str, types))):
        if parameter.kind is _Parameter.KEYWORD_ONLY and "*" not in items:
            items.append("*")
        if parameter.name in mutated:
            name = name.replace("Tensor", f"Tensor(a{n}!)")
        default = "" if parameter.default is _Parameter.empty else f"={parameter.default!r}"
        items.append(f"{name} {parameter.name}{default}")
    returns = results[0] if len(results) == 1 else f"({', '.join(map(str, results))})"
    return f"{op_name or ''}({', '.join(items)}) -> {returns}"
