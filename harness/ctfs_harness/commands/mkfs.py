"""`ctfs-harness mkfs`."""

import click

from ctfs_harness import native, options


@click.command("mkfs", short_help="Make an empty ctFS image.")
@click.argument("image", type=click.Path(readable=False))
@click.option(
    "--size", type=options.size, help="Such as 64M or 1GiB. A device is used whole by default."
)
@click.option("--force", is_flag=True, help="Overwrite IMAGE if it exists.")
def command(image: str, size: int | None, force: bool) -> None:
    """Make an empty ctFS in IMAGE: a file, or with --force a PM device.

    \b
    Example:
      ctfs-harness mkfs /dev/shm/pool.img --size 1G
    """
    flags = [] if size is None else ["--size", str(size)]
    flags += ["--force"] if force else []
    native.hand_over("mkfs.ctfs", [options.as_operand(image), *flags])
