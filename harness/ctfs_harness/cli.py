"""The entry point. Each module of `commands` is one command, and is imported only when it runs."""

import importlib
import os
import pkgutil
import platform
import sys
import traceback
from typing import Any, NoReturn

import click

from ctfs_harness import __version__, commands, interrupts
from ctfs_harness.errors import CannotRunError, Exit, HarnessError
from ctfs_harness.names import resolve_name
from ctfs_harness.schema.text import printable


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = self.list_commands(ctx)
        if ctx.resilient_parsing and cmd_name not in known:
            return None
        name = resolve_name("command", cmd_name, known)
        command: click.Command = importlib.import_module(f"{commands.__name__}.{name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Left to Click, these two would exit with 1, which means that a failure was found.
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise CannotRunError("interrupted") from None
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise click.exceptions.Exit(Exit.CANNOT_RUN) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ctfs-harness")
def cli() -> None:
    """Crash-test and benchmark ctFS, a file system for persistent memory.

    \b
    Examples:
      ctfs-harness crash --workload append
      ctfs-harness bench --compare ext4-dax

    \b
    Exit codes:
      0  ran, and found nothing wrong
      1  ran, and found a failure
      2  bad arguments or input
      3  could not run, or the run is incomplete
    """


def _fail(message: str, code: Exit) -> NoReturn:
    click.echo(f"ctfs-harness: {printable(message)}", err=True)
    sys.exit(code)


def main() -> None:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        _fail(f"needs x86-64 Linux, not {sys.platform} on {platform.machine()}", Exit.CANNOT_RUN)
    interrupts.install()
    try:
        cli(prog_name="ctfs-harness")
    except HarnessError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        _fail(str(error), Exit.CANNOT_RUN)
    except Exception:
        traceback.print_exc()
        _fail("internal error; please report it with the traceback above", Exit.CANNOT_RUN)
