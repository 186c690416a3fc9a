"""The options that a guest needs of its kernel, and how to name one that it lacks.

A kernel without a serial driver or an initramfs says nothing at all, so its configuration is read
before it boots. If none can be found, what the guest said or cannot do has to tell.
"""

import lzma
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from ctfs_harness.lab.kernel import Kernel

# init.sh uses these before it can load a module, or they cannot be one.
_BUILT_IN = (
    *("64BIT", "BLK_DEV_INITRD", "BINFMT_ELF", "BINFMT_SCRIPT", "TTY", "SERIAL_8250"),
    *("PROC_FS", "SYSFS", "DEVTMPFS", "TMPFS", "FUTEX", "TIMERFD", "NET"),
    *("BLOCK", "BLK_DEV", "FS_DAX"),
    "PCI",  # whose set-up alone registers the memory that becomes PM
)
FOR_CRASHES = ("DEVMEM",)  # through which the agent maps its mailbox
BASE_MODULES = {"nd_pmem": "BLK_DEV_PMEM", "nd_e820": "X86_PMEM_LEGACY", "unix": "UNIX"}
FILE_SYSTEMS = {"ext4": "EXT4_FS", "xfs": "XFS_FS"}  # each is named as its module is
DEVDAX_MODULES = {"device_dax": "DEV_DAX", "dax_pmem": "DEV_DAX_PMEM"}
_FOR_DEVDAX = ("NVDIMM_DAX",)
_MODULES = {**BASE_MODULES, **FILE_SYSTEMS, **DEVDAX_MODULES}

# What the console shows when a boot fails for want of an option.
_SYMPTOMS = {
    r"mounting proc on .* No such device": "PROC_FS",
    r"mounting sysfs on .* No such device": "SYSFS",
    r"mounting devtmpfs on .* No such device": "DEVTMPFS",
    r"mounting tmpfs on .* No such device": "TMPFS",
    r"Unable to mount root fs": "BLK_DEV_INITRD",
    r"Failed to execute /init \(error -8\)": "BINFMT_SCRIPT or CONFIG_BINFMT_ELF",
}
# A shell command that prints the options which a running kernel is seen to lack.
SURVEY = """
[ -e /proc/net ] || echo NET
[ -e /proc/net/unix ] || echo UNIX
if grep -q ' do_exit$' /proc/kallsyms; then
    grep -q ' timerfd_poll$' /proc/kallsyms || echo TIMERFD
    grep -q ' dax_iomap_rw$' /proc/kallsyms || echo FS_DAX
fi
"""
_GZIP, _XZ, _EMBEDDED = b"\x1f\x8b\x08", b"\xfd7zXZ\0", b"IKCFG_ST"


def problem(
    kernel: Kernel, modules: Iterable[str] = (), built_in: Iterable[str] = ()
) -> str | None:
    """What the configuration says is missing, for a guest that loads these of its modules."""
    if (values := configuration(kernel)) is None:
        return None
    lacking = [
        f"{name} (built in, not as a module)" if name in values else name
        for name in (*_BUILT_IN, *built_in)
        if values.get(name) != "y"
    ]
    for module in dict.fromkeys((*BASE_MODULES, *modules)):
        if not (name := _MODULES.get(module)):
            continue
        if name not in values:
            lacking.append(name)
        elif values[name] == "m" and not kernel.has_module(module):
            lacking.append(f"{name} (its module {module} was not found)")
    return lacks(kernel, lacking) if lacking else None


def lacks(kernel: Kernel, options: Iterable[str]) -> str:
    names = ", ".join(f"CONFIG_{name}" for name in options)
    return f"Linux {kernel.release} lacks {names}, which the guest needs (see docs/vm-lab.md)"


def devdax_problem(kernel: Kernel) -> str | None:
    return problem(kernel, DEVDAX_MODULES, _FOR_DEVDAX)


def why_no_devdax(kernel: Kernel) -> str:
    """Of a guest that is seen to lack its drivers."""
    options = " or CONFIG_".join((*_FOR_DEVDAX, *DEVDAX_MODULES.values()))
    return devdax_problem(kernel) or lacks(kernel, [options])


def explain_boot(kernel: Kernel, console: str) -> str | None:
    """Why a kernel whose configuration is unknown may have failed to boot."""
    if configuration(kernel) is not None:
        return None
    if lacking := [name for said, name in _SYMPTOMS.items() if re.search(said, console)]:
        return lacks(kernel, lacking)
    return (
        "Does it have CONFIG_SERIAL_8250, CONFIG_SERIAL_8250_CONSOLE and CONFIG_BLK_DEV_INITRD? "
        f"With its configuration beside it, as config-{kernel.release}, every option is checked"
    )


@cache
def configuration(kernel: Kernel) -> Mapping[str, str] | None:
    """The options that are `y` or `m`, without their prefix."""
    for text in _candidates(kernel):
        if values := dict(re.findall(r"^CONFIG_(\w+)=([ym])\s*$", text, re.MULTILINE)):
            return values
    return None


def _candidates(kernel: Kernel) -> Iterator[str]:
    """As packages lay it out, as the tree that built it does, and as CONFIG_IKCONFIG embeds it."""
    beside = kernel.image.resolve().parent
    files = [folder / f"config-{kernel.release}" for folder in (kernel.image.parent, beside)]
    if beside.parts[-3:] == ("arch", "x86", "boot"):
        files.append(beside.parents[2] / ".config")
    if (beside / "config").is_file() and beside.name == kernel.release:
        files.append(beside / "config")
    for file in files:
        with suppress(OSError):
            yield file.read_text(errors="replace")
    yield _embedded(kernel.image)


def _embedded(image: Path) -> str:
    content = image.read_bytes()
    # From the x86 boot protocol: the sectors of set-up code, and where the payload lies after them.
    start = (content[0x1F1] + 1) * 512 + int.from_bytes(content[0x248:0x24C], "little")
    payload, plain = content[start:], b""
    with suppress(zlib.error, lzma.LZMAError):
        if payload.startswith(_GZIP):
            plain = _gunzip(payload)
        elif payload.startswith(_XZ):
            plain = lzma.LZMADecompressor().decompress(payload)
        return _gunzip(_GZIP + plain.partition(_EMBEDDED + _GZIP)[2]).decode(errors="replace")
    return ""


def _gunzip(data: bytes) -> bytes:
    """Other bytes may follow the stream."""
    return zlib.decompressobj(zlib.MAX_WBITS + 16).decompress(data)
