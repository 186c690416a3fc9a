"""`ctfs-harness inspect`."""

from contextlib import suppress
from pathlib import Path

import click

from ctfs_harness import native, sources
from ctfs_harness.errors import InputError
from ctfs_harness.options import as_operand
from ctfs_harness.sizes import parse_size


@click.command("inspect", short_help="Say what lies where in a ctFS image.")
@click.argument("image", type=click.Path(readable=False))
@click.argument("place", metavar="[PATH|OFFSET]", required=False)
@click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Read the image as this copy of ref-impl/ does.",
)
def command(image: str, place: str | None, source: Path | None) -> None:
    """Say what lies where in the ctFS in the file IMAGE, without writing to it.

    With no more, it prints the layout. With a PATH in the image, it says where all of that file
    lies. With an OFFSET, such as 0x18100, 98560 or 96k, it says what that byte holds.

    The image may be crashed or damaged. It exits with 2 for a missing, foreign or newer one, and
    for a path or an offset that is not in it, and with 3 for one that is mounted.

    \b
    Examples:
      ctfs-harness inspect /dev/shm/pool.img /log
      ctfs-harness inspect crash.img 0x18100
    """
    words = [as_operand(image)]
    if place is not None:
        with suppress(InputError):  # The program tells a path from an offset in hexadecimal.
            place = str(parse_size(place))
        words.append(place)
    native.hand_over("inspect.ctfs", words, sources.read_ref_impl(source) if source else None)
