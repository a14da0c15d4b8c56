"""Write docs/api.md from the package's signatures and docstrings: python docs/make_api.py"""

import inspect
import pkgutil
import re
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
SECTIONS = """
    tinygrad_nn Tensor autograd autograd.functional nn nn.Module nn.functional nn.init nn.utils
    nn.utils.rnn optim optim.Optimizer optim.lr_scheduler utils.checkpoint utils.data distributions
    cuda accelerator compiler training study vision.datasets vision.transforms
    vision.transforms.functional vision.transforms.v2 vision.models vision.io vision.utils
    utils.tensorboard estimators distributed testing errors func linalg random version
    backends.cudnn backends.mps
"""
INTRODUCTION = """# API reference

Each public name, with its parameters and the first paragraph of its docstring. `help(name)` gives
the rest. A name without a description is as in PyTorch, apart from
[the listed differences](from-pytorch.md). `python docs/make_api.py` writes this page.
"""


def resolve(section):
    return pkgutil.resolve_name(section if section == "tinygrad_nn" else f"tinygrad_nn.{section}")


def members(owner):
    """The public names of a class or a module, without those that it merely imports."""
    if inspect.isclass(owner):
        return {name: getattr(owner, name) for name in sorted(vars(owner)) if name[0] != "_"}
    names = getattr(owner, "__all__", None) or [
        name
        for name, value in vars(owner).items()
        if name[0] != "_" and (inspect.isclass(value) or inspect.isfunction(value))
        if value.__module__.startswith(owner.__name__) and value.__name__ == name
    ]
    values = {name: getattr(owner, name) for name in sorted(names)}
    return {name: value for name, value in values.items() if not inspect.ismodule(value)}


def parameters(value, is_method):
    """A signature without annotations, or nothing for a value that is not called."""
    if not callable(value):
        return ""
    try:
        signature = inspect.signature(value)
    except ValueError:  # A class written in C.
        return ""
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    if is_method and inspect.isfunction(value) and bare[0].kind is not bare[0].VAR_POSITIONAL:
        del bare[0]
    text = re.sub(r"dtype\('(\w+)'\)", r"\1", str(inspect.Signature(bare)))
    return re.sub(r"<[^<>]*>", "...", text)


def summary(value):
    documented = inspect.isroutine(value) or inspect.isclass(value) or isinstance(value, property)
    text = " ".join(((documented and value.__doc__) or "").split("\n\n")[0].split())
    # Outside code spans, Markdown would read a formula's symbols as markup.
    return re.sub(r"(`[^`]*`)|([*<\[])", lambda match: match[1] or "\\" + match[2], text)


def page():
    sections = SECTIONS.split()
    links = (f"[{section}](#{section.replace('.', '').lower()})" for section in sections)
    lines, functions = [INTRODUCTION, " · ".join(links)], members(resolve("tinygrad_nn"))
    for section in sections:
        owner, repeats = resolve(section), []
        lines += ["", f"## {section}", ""]
        for name, value in members(owner).items():
            if section != "tinygrad_nn" and functions.get(name) is value:
                repeats.append(f"`{name}`")
                continue
            entry, text = f"- `{name}{parameters(value, inspect.isclass(owner))}`", summary(value)
            if text and name.endswith("_") and hasattr(value, "__wrapped__"):
                text = f"In place: {text}"
            lines.append(f"{entry}: {text}" if text else entry)
        if repeats:
            lines.append(f"- As in `tinygrad_nn`: {', '.join(repeats)}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
