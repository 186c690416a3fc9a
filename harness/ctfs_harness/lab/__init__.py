"""Places to run a program: this machine, or a QEMU guest with emulated persistent memory."""
