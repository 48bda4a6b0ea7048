"""Write docs/api.md from the docstrings of the public names. A test fails if it is out of date."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

import rnnpred as rp

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/api.md"
INTRODUCTION = """# API reference

Every public name, after `import rnnpred as rp`. Numbers in brackets are equations of
[Cidota's](cidota.md) or [Astapov's](astapov.md) paper. This page is made from the docstrings by
`python scripts/make_reference.py`."""

# A name goes under the first of these modules that holds its definition.
TOPICS = {
    "Predicting": "online.prediction online.samples online.by_name online.driver online.divergence "
    "metrics loops",
    "Models": "online.learner online.pipelined online.mixture",
    "Cells, scaling and sensitivities": "online.cells online.scaling online.settling "
    "online.sensitivities",
    "Rules": "online.rules",
    "The equations as functions": "online.steps online.process",
    "Coding": "coding",
    "Sweeps": "sweeps.sweeping sweeps",
    "Detecting phonemes": "phonemes.fitting phonemes",
    "Wavelets, heads and training": "wavelets head training",
    "Audio, corpora and labels": "data",
    "Saving": "checkpoint",
    "Plots": "plot.speech plot",
}


def reference() -> str:
    """The whole page."""
    package = griffe.load("rnnpred", search_paths=[ROOT], docstring_parser="google")
    left = dict(public("rp", rp, package))
    index, body = ["| Topic | Names |", "|---|---|"], []
    for title, modules in TOPICS.items():
        links = []
        body.append(f"## {title}")
        for module in modules.split():
            own = {n: x for n, x in left.items() if x.path.startswith(f"rnnpred.{module}.")}
            for name in sorted(own, key=lambda n: (left[n].parent.path, left[n].lineno)):
                links.append(f"[{name.removeprefix('rp.')}](#{name.replace('.', '').lower()})")
                body += entry(name, left.pop(name))
        index.append(f"| {title} | {', '.join(links)} |")
    if left:
        raise ValueError(f"no topic holds {', '.join(left)}")
    return "\n\n".join([INTRODUCTION, "\n".join(index), *body]) + "\n"


def public(prefix: str, module: Any, source: Any) -> Iterator[tuple[str, Any]]:
    for name in module.__all__:
        if (thing := source[name]).is_module:
            yield from public(f"{prefix}.{name}", getattr(module, name), thing)
        else:
            yield f"{prefix}.{name}", thing.final_target if thing.is_alias else thing


def entry(name: str, thing: Any) -> Iterator[str]:
    """A name's paragraphs."""
    if thing.docstring is None:
        raise ValueError(f"{name} has no docstring")
    yield f"### `{name}`"
    if not thing.is_attribute and len(thing.parameters):
        lines = textwrap.wrap(signature(name, thing), 96, subsequent_indent="    ")
        yield "```py\n{}\n```".format("\n".join(lines))
    yield from map(section, thing.docstring.parsed)
    if members := [x for x in thing.members.values() if x.docstring and x.is_public]:
        yield "\n".join(member(x) for x in members if x.name != "__init__")


def signature(name: str, thing: Any) -> str:
    """Names and defaults. The annotations are mostly aliases, which would say little here."""
    parts, stars = [], {"variadic positional": "*", "variadic keyword": "**"}
    for p in thing.parameters:
        if p.name in ("self", "cls") or p.name.startswith("_"):
            continue
        if p.kind.value == "keyword-only" and not any(part[0] == "*" for part in parts):
            parts.append("*")
        star = stars.get(p.kind.value, "")
        parts.append(star + p.name + (f"={p.default}" if p.default and not star else ""))
    return f"{name}({', '.join(parts)})"


def section(part: Any) -> str:
    kind = part.kind.value
    if kind == "text":
        return part.value
    if kind == "parameters":
        return "\n".join(f"- `{p.name}`: {line(p.description)}" for p in part.value)
    if kind == "returns":
        return f"**Returns** {line(' '.join(x.description for x in part.value))}"
    if kind == "raises":
        return "\n".join(f"**Raises** `{x.annotation}`: {line(x.description)}" for x in part.value)
    if kind == "admonition":  # which is how griffe reads "Example:"
        return f"```pycon\n{part.value.description}\n```"
    raise ValueError(f"a docstring has a section of the unknown kind {kind}")


def member(thing: Any) -> str:
    """A field or method, with the first paragraph of its docstring."""
    name = f".{thing.name}" if thing.is_attribute else signature(f".{thing.name}", thing)
    summary, *_ = thing.docstring.value.split("\n\n")
    return f"- `{name}`: {line(summary)}"


def line(text: str) -> str:
    return re.sub(r"\s+", " ", text)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
