"""Build the API reference, `docs/api/`, from the docstrings: `make docs`."""

import enum
import importlib
import inspect
import re
from pathlib import Path

import autobit

FOLDER = Path(__file__).parent / "api"
_LISTED = """
    autobit autobit.Tensor autobit.autograd autobit.autograd.forward_ad autobit.autograd.functional
    autobit.autograd.graph autobit.compiler autobit.cuda autobit.distributed autobit.distributions
    autobit.distributions.constraints autobit.fft autobit.func autobit.futures autobit.hub
    autobit.library autobit.linalg autobit.nn autobit.nn.functional autobit.nn.init
    autobit.nn.parallel autobit.nn.utils autobit.nn.utils.parametrizations
    autobit.nn.utils.parametrize autobit.nn.utils.prune autobit.nn.utils.rnn autobit.optim
    autobit.optim.lr_scheduler autobit.optim.swa_utils autobit.overrides autobit.profiler
    autobit.serialization autobit.signal.windows autobit.sparse autobit.special autobit.testing
    autobit.testing.strategies autobit.utils.checkpoint autobit.utils.data autobit.utils.dlpack
    autobit.utils.tensorboard autobit.viz
"""
NAMESPACES = _LISTED.split()
# The classes whose methods are listed too.
BASES = {"Distribution", "Function", "Generator", "LRScheduler", "Module", "Optimizer"}


def members(owner):
    """The public functions, classes and properties of a module or class."""
    names = getattr(owner, "__all__", None) or [x for x in dir(owner) if not x.startswith("_")]
    found = {name: getattr(owner, name) for name in sorted(names, key=str.lower)}
    return {
        name: x
        for name, x in found.items()
        if inspect.isroutine(x) or inspect.isclass(x) or isinstance(x, property)
    }


def public_names(namespace):
    """Each name of a namespace, with what it stands for."""
    owner = autobit.Tensor if namespace == "autobit.Tensor" else importlib.import_module(namespace)
    for name, member in members(owner).items():
        yield name, member
        if name in BASES and member.__name__ == name:
            yield from ((f"{name}.{method}", x) for method, x in members(member).items())


def _parameters(member, is_method):
    if isinstance(member, enum.EnumType):  # whose signature is Python's own, and changes with it
        return ""
    try:
        signature = inspect.signature(member)
    except (TypeError, ValueError):
        return ""
    bare = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    text = str(inspect.Signature(bare[is_method:]))
    text = re.sub(r"<module '([\w.]+)' from '[^']*'>", r"\1", text)
    return re.sub(r"<function (\w+) at \w+>", r"\1", re.sub(r"<\S+ object at \w+>", "...", text))


def page(namespace):
    lines = [f"# `{namespace}`", "", "Built from the docstrings by `make docs`."]
    for name, member in public_names(namespace):
        is_method = namespace == "autobit.Tensor" and inspect.isfunction(member)
        if is_method and inspect.unwrap(getattr(autobit, name, None)) is inspect.unwrap(member):
            text = f"As [`autobit.{name}`](autobit.md)."
        else:
            text = inspect.getdoc(member)
        lines += ["", f"**`{name}{_parameters(member, is_method)}`**", "", text or ""]
    return "\n".join(lines) + "\n"


def pages():
    links = "".join(f"- [`{namespace}`]({namespace}.md)\n" for namespace in NAMESPACES)
    return {"README.md": f"# API reference\n\n{links}"} | {f"{x}.md": page(x) for x in NAMESPACES}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for filename, text in pages().items():
        (FOLDER / filename).write_text(text, "utf-8", newline="\n")
