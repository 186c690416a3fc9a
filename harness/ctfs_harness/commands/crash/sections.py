"""A command whose options come in sections. Each is a dataclass with Click's decorators on it."""

from collections.abc import Callable, Mapping
from typing import Any

import click
from click.core import ParameterSource

from ctfs_harness.errors import InputError


class SectionedCommand(click.Command):
    """Its help has a heading for each section, and its callback gets one object for each."""

    def __init__(self, *args: Any, sections: Mapping[str, Callable[..., Any]], **kwargs: Any):
        super().__init__(*args, **kwargs)
        self._sections = [click.command(title)(shape) for title, shape in sections.items()]
        self.params += [param for section in self._sections for param in section.params]

    def invoke(self, ctx: click.Context) -> Any:
        assert self.callback
        values = [
            ctx.invoke(section.callback, **{p.name: ctx.params[p.name] for p in section.params})
            for section in self._sections
            if section.callback
        ]
        return ctx.invoke(self.callback, *values)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section in self._sections:
            extra = [self.get_help_option(ctx)] if section is self._sections[-1] else []
            rows = [param.get_help_record(ctx) for param in filter(None, [*section.params, *extra])]
            with formatter.section(section.name or ""):
                formatter.write_dl([row for row in rows if row])

    def given_of(self, shape: type[Any]) -> list[str]:
        """Those flags of a section that are on the command line."""
        (section,) = (each for each in self._sections if each.callback is shape)
        return [param.opts[0] for param in section.params if given(param.name)]


def refuse(cause: str, *names: str) -> None:
    """Any of these parameters that is on the command line."""
    for param in click.get_current_context().command.params:
        if param.name in names and given(param.name):
            raise InputError(f"{param.opts[0]} {cause}")


def given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE
