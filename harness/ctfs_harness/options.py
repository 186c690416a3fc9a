"""Parameter types that the commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import click
from click.shell_completion import CompletionItem

from ctfs_harness.errors import InputError
from ctfs_harness.names import resolve_name
from ctfs_harness.sizes import parse_size

_Command = TypeVar("_Command", bound=Callable[..., object])
_Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def size(text: str) -> int:
    """The type of an option that takes a size."""
    try:
        return parse_size(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from error


class Name(click.ParamType[str]):
    """One of a few names, in any letter case. A wrong one gets the nearest as a suggestion."""

    def __init__(self, kind: str, known: Iterable[str]) -> None:
        self.name = kind
        self.known = tuple(known)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "|".join(self.known)

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> str:
        try:
            return resolve_name(self.name, str(value), self.known)
        except InputError as error:
            self.fail(str(error), param, ctx)

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return [CompletionItem(name) for name in self.known if name.startswith(incomplete)]


def completing(names: Callable[[], Iterable[str]], *, files: bool = False) -> _Completer:
    """`shell_complete` for names that commas may join. With `files`, anything else is a path."""

    def complete(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[CompletionItem]:
        head, comma, last = typed.rpartition(",")
        found = [CompletionItem(head + comma + name) for name in names() if name.startswith(last)]
        return found or ([CompletionItem(typed, type="file")] if files else [])

    return complete


def out_option(default: str) -> Callable[[_Command], _Command]:
    """--out, which is None if it is not given."""
    return click.option(
        "--out",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help=f"The folder for the results.  [default: {default}]",
    )


baseline_option = click.option(
    "--baseline",
    metavar="DIR|COMMIT",
    envvar="CTFS_HARNESS_BASELINE",
    help="The ref-impl/ to compare with. A pass needs every change from it to be tested.  "
    "[default: the shipped one; in a checkout, HEAD]",
)


def as_operand(path: str) -> str:
    """A path that no program takes for an option."""
    return f"./{path}" if path.startswith("-") else path
