"""Turns a guest's PM from a block device into devdax and back, through sysfs, as ndctl would.

The PM is one namespace. Bound to the driver nd_pmem, it is /dev/pmem0. Claimed by one of its
region's `dax` devices, it is /dev/dax0.0: the kernel then writes an info block at 4 KiB, and the
device begins at the first aligned address after that. While the block is there the kernel takes
the namespace for devdax, so the way back erases it, through a raw block device.

Both modes are the same memory, so whatever was on the device is lost at a switch.
"""

FSDAX_DEVICE, DEVDAX_DEVICE = "/dev/pmem0", "/dev/dax0.0"
USUAL_ALIGNMENT = 2 << 20
USUAL_WARNING = "unable to guarantee persistence of writes"  # whenever nd_pmem takes emulated PM

AWAIT_EITHER = f"until [ -b {FSDAX_DEVICE} ] || [ -c {DEVDAX_DEVICE} ]; do sleep 0.1; done"
DEVDAX_SIZE = "cat /sys/bus/dax/devices/dax0.0/size"
HAS_DEVDAX = "[ -d /sys/bus/nd/drivers/dax_pmem ] && [ -e /sys/bus/nd/devices/region0/dax_seed ]"

_START = """
set -e
cd /sys/bus/nd/devices
await() { until [ "$@" ]; do sleep 0.05; done; }
"""

TO_FSDAX = f"""{_START}
holder=$(cat namespace0.0/holder)
echo $holder >$holder/driver/unbind
echo >$holder/namespace
echo 1 >namespace0.0/force_raw
echo namespace0.0 >../drivers/nd_pmem/bind
await -b {FSDAX_DEVICE}
dd if=/dev/zero of={FSDAX_DEVICE} bs=4096 count=2 conv=fsync
echo namespace0.0 >../drivers/nd_pmem/unbind
echo 0 >namespace0.0/force_raw
echo namespace0.0 >../drivers/nd_pmem/bind
await -b {FSDAX_DEVICE}
"""


def to_devdax(alignment: int) -> str:
    """The kernel's description of each page stays in RAM, as it does for the block device."""
    return f"""{_START}
seed=$(cat region0/dax_seed)
echo {alignment} >$seed/align
echo ram >$seed/mode
cat /proc/sys/kernel/random/uuid >$seed/uuid
echo namespace0.0 >../drivers/nd_pmem/unbind
echo namespace0.0 >$seed/namespace
echo $seed >../drivers/dax_pmem/bind
await -c {DEVDAX_DEVICE}
"""
