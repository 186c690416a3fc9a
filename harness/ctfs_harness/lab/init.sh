#!/bin/busybox sh
# The guest's first process. It loads the modules, and then serves the second serial port:
#
#   guest  ready
#   host   SECONDS COMMAND          a shell command, with the escapes of printf's %b
#   guest  ...                      whatever the command itself writes to the port
#   guest  \036CODE OUT ERR         its exit code, and the sizes of its two outputs, which follow
#
# If this script ends, the kernel panics and QEMU exits.
set -e
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /tmp /mnt
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm
for module in /modules/*.ko; do
	[ ! -e "$module" ] || insmod "$module"
done

exec 3<>/dev/ttyS1
stty raw -echo <&3
echo ready >&3
# Not in this process: it inherits every orphan, and a SIGCHLD makes `read` drop part of a line.
while read -r seconds encoded <&3; do
	code=0
	timeout -s KILL "$seconds" sh -c "$(printf %b "$encoded")" \
		</dev/null >/tmp/.out 2>/tmp/.err 3>&- || code=$?
	printf '\036%s %s %s\n' "$code" $(stat -c %s /tmp/.out /tmp/.err) >&3
	cat /tmp/.out /tmp/.err >&3
done &
wait $!
