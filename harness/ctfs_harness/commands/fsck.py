"""`ctfs-harness fsck`."""

import click

from ctfs_harness import native
from ctfs_harness.options import as_operand


@click.command("fsck", short_help="Check a ctFS image.")
@click.argument("image", type=click.Path(readable=False))
def command(image: str) -> None:
    """Check the ctFS in the file IMAGE, without writing to it.

    It exits with 1 for a damaged or cut image, with 2 for a missing, foreign or newer one, and
    with 3 for one that is mounted.

    \b
    Example:
      ctfs-harness fsck /dev/shm/pool.img
    """
    native.hand_over("fsck.ctfs", [as_operand(image)])
