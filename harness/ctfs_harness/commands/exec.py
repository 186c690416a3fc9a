"""`ctfs-harness exec`."""

import os
from pathlib import Path

import click

from ctfs_harness import interrupts, launcher
from ctfs_harness.options import Name


def _users_environment() -> dict[bytes, bytes]:
    """As this process was given it: in the C locale, Python adds LC_CTYPE."""
    settings = (
        item.partition(b"=") for item in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    return {name: value for name, equals, value in settings if name and equals}


@click.command(
    "exec",
    short_help="Run an unmodified program with an image at /ctfs.",
    context_settings={"allow_interspersed_args": False},
)
@click.option(
    "--image",
    required=True,
    type=click.Path(readable=False),
    metavar="IMAGE",
    help="A file or a PM device, made by mkfs.",
)
@click.option(
    "--mode",
    type=Name("mode", ("sync", "strict")),
    default="sync",
    show_default=True,
    help="In strict mode, every write is atomic.",
)
@click.option(
    "--keys",
    type=Name("setting", ("on", "off")),
    default="on",
    show_default=True,
    help="Guard the image with a protection key, if the processor has them.",
)
@click.option("--prefault", is_flag=True, help="Map all of the image as each process starts.")
@click.option(
    "--scratch",
    is_flag=True,
    help="For an image on a disk: be fast, and durable only at fsync, sync and O_SYNC. "
    "A power failure at another time can damage the whole image.",
)
@click.option(
    "--backend",
    type=Name("back end", ("embedded", "kmod")),
    help="For devdax, which either can serve.  [default: kmod, if the module is loaded]",
)
@click.argument("program", nargs=-1, required=True, metavar="-- PROGRAM [ARGS]...")
def command(
    image: str,
    mode: str,
    keys: str,
    prefault: bool,
    scratch: bool,
    backend: str | None,
    program: tuple[str, ...],
) -> None:
    """Run PROGRAM, and all that it starts, with the ctFS in IMAGE at /ctfs.

    It ends as the program does, with its exit code or by its signal. If the program is never
    started, it exits with 2 for a missing or damaged image or a missing program, and with 3 for a
    program whose calls cannot be intercepted, such as a static one.

    \b
    Example:
      ctfs-harness exec --image /dev/shm/pool.img -- bash -c 'cp -a docs /ctfs && ls -lR /ctfs'
    """
    prefix = launcher.prefix(
        image, mode=mode, keys=keys == "on", prefault=prefault, scratch=scratch, backend=backend
    )
    argv = [*prefix, *program]
    interrupts.restore()
    os.execve(argv[0], argv, _users_environment())
