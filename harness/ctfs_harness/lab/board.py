"""The small machine on which a file system is crashed.

    0 .. ram             RAM. Past 1 GiB it goes on at 4 GiB, and what follows moves up
    4 GiB ..             /dev/pmem0      } one file, which the worker shares
    then MAILBOX_SIZE    the mailbox     }

It has one emulated processor, and its clock counts instructions. So time stands still while the
worker thinks, and a wait for a timer costs nothing.
"""

from dataclasses import dataclass

from ctfs_harness.lab import qemu
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.lab.programs import Program

MAILBOX_SIZE = 18 << 20
ALIGNMENT = 2 << 20
"""Of the device's size. Linux describes PM in such pieces."""

# `max` has clwb and crc32c. TCG runs `rep movsb` a byte at a time, so the kernel is not told that
# it is fast. A fifth level of page tables, and the guards of user memory, only cost time.
_PROCESSOR = "max,erms=off,fsrm=off,la57=off,smap=off,smep=off,umip=off"
_COMMAND_LINE = (
    # Warnings and errors reach the console, each with its level. It is slow, so nothing else does.
    "console=ttyS0 console_msg_format=syslog loglevel=5 printk.time=0",
    # A fault ends QEMU. The worker sends an NMI to learn where a guest hangs.
    "oops=panic panic=-1 unknown_nmi_panic=1",
    # Addresses stay the same, and `lock` prefixes, which order stores, stay in the code.
    "nokaslr norandmaps randomize_kstack_offset=off noreplace-smp",
    # What makes calls dear, and is no part of any file system.
    "mitigations=off init_on_alloc=0 hardened_usercopy=off audit=0 lsm=capability",
    "nowatchdog numa=off cgroup_disable=memory,io,cpu psi=0 transparent_hugepage=madvise",
    # What makes a boot long.
    "tsc=reliable no_timer_check cryptomgr.notests",
    "random.trust_cpu=on rootflags=size=100%",
    # It reaches init, where a BusyBox that is not static finds its libraries by it.
    "LD_LIBRARY_PATH=/lib",
)


@dataclass(frozen=True)
class Board:
    qemu: Program
    kernel: Kernel
    ram: int
    device_size: int

    @property
    def device_address(self) -> int:
        return qemu.HIGH_MEMORY_START + max(self.ram - qemu.LOW_MEMORY, 0)

    @property
    def mailbox_address(self) -> int:
        return self.device_address + self.device_size

    @property
    def shared_size(self) -> int:
        return self.device_size + MAILBOX_SIZE

    def argv(self, ram_file: str, shared_file: str, *, private: bool = False) -> list[str]:
        """With `private`, the RAM starts as its file has it, and the file stays as it is."""
        backend = "memory-backend-file,id={},size={},share={},mem-path={}".format
        return [
            *qemu.bare(self.qemu),
            *(
                "-machine",
                f"q35,sata=off,smbus=off,max-ram-below-4g={min(self.ram, qemu.LOW_MEMORY)}",
            ),
            *("-accel", "tcg", "-cpu", _PROCESSOR, "-smp", "1"),
            # A date in the past: an fsck on this machine minds times that lie in its future.
            *("-icount", "shift=0,sleep=off", "-rtc", "base=2020-01-01,clock=vm"),
            *("-m", f"{(self.ram + self.shared_size) >> 20}M"),
            *("-object", backend("ram", self.ram, "off" if private else "on", ram_file)),
            *("-object", backend("pm", self.shared_size, "on", shared_file)),
            # NUMA nodes lie one after the other, so the second is the top of memory.
            *("-numa", "node,memdev=ram", "-numa", "node,memdev=pm"),
        ]

    def command_line(self) -> str:
        """The kernel's."""
        device = f"memmap={self.device_size:#x}!{self.device_address:#x}"
        mailbox = f"memmap={MAILBOX_SIZE:#x}${self.mailbox_address:#x}"
        return " ".join([*_COMMAND_LINE, device, mailbox])
