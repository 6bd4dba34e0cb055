"""Write commands.md and python.md from the commands' help and the public docstrings: python docs/reference.py"""

import copy
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

import elpgv_dist
from elpgv_dist.cli import elpgv

NOTE = "<!-- Written by docs/reference.py. Edit the source, and run that script. -->"
SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def commands() -> str:
    """The help of every command."""
    context = click.Context(elpgv, info_name="elpgv", terminal_width=110, **elpgv.context_settings)
    return page("Command reference", helps(context, set()))


def helps(context: click.Context, shown: set) -> Iterator[str]:
    """Each command's help, in which an option that an earlier command has is only named."""
    command, repeated = copy.copy(context.command), []
    command.params, command.add_help_option = [], False
    for each in context.command.params:
        record = each.get_help_record(context)
        (repeated if isinstance(each, click.Option) and record in shown else command.params).append(each)
        shown.add(record)
    names = ", ".join(f"`{each.opts[0]}`" for each in repeated)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```" + (
        names and f"\n\nAlso, as above: {names}."
    )
    for name, child in sorted(getattr(command, "commands", {}).items(), key=lambda item: item[0] != "fit"):
        if not child.hidden:
            yield from helps(click.Context(child, parent=context, info_name=name), shown)


def python() -> str:
    """The public functions, then the public classes with their methods."""
    public = {name: getattr(elpgv_dist, name) for name in sorted(elpgv_dist.__all__)}
    parts = ["After `import elpgv_dist as ed`. The scikit-learn classes have [their own page](estimators.md)."]
    for name, each in sorted(public.items(), key=lambda item: inspect.isclass(item[1])):
        parts.append(entry(f"## ed.{name}", each))
        if inspect.isclass(each):
            parts += [entry(f"### {name}.{member}", value) for member, value in members(each)]
    return page("Python reference", parts)


def members(owner: type) -> list[tuple[str, object]]:
    own = inspect.getmembers(owner, lambda value: inspect.isfunction(value) or isinstance(value, property))
    return [(name, value) for name, value in own if not name.startswith("_")]


def entry(heading: str, thing: object) -> str:
    opening, *sections = SECTION.split(inspect.getdoc(thing) or "")
    parts = [heading, *([f"```python\n{call(thing)}\n```"] if inspect.isfunction(thing) else []), opening.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts += [f"**{title}**", f"```python\n{body.strip()}\n```" if title == "Examples" else terms(body.strip())]
    return "\n\n".join(parts)


def call(function) -> str:
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return f"{function.__name__}{inspect.Signature([each.replace(annotation=each.empty) for each in given])}"


def terms(body: str) -> str:
    """A line with indented lines under it becomes an item of a list."""
    return re.sub(r"^(\S.*)\n {4}", r"- `\1`: ", body, flags=re.MULTILINE).replace("\n    ", "\n  ")


def page(title: str, parts) -> str:
    return "\n\n".join([f"# {title}", NOTE, *parts]) + "\n"


PAGES = {"commands.md": commands, "python.md": python}

if __name__ == "__main__":
    for file, write in PAGES.items():
        Path(__file__).with_name(file).write_text(write(), encoding="utf-8")
