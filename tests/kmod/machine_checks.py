"""Poison for a guest. QEMU's memory has none, but its monitor can raise a machine check. So this
stops the processor at a load, through QEMU's stub for gdb, and raises the one that poison would."""

import re
import socket
import threading
from contextlib import contextmanager

# Valid, uncorrected, enabled, with an address, signalled, action required; on a load of data.
STATUS = 0xBD80000000000134
CAN_RESTART = 7
PHYSICAL_LINE = 0x86
REGISTERS = {"rdi": 5, "rip": 16}


def arguments(path):
    """For QEMU. Linux recovers on AMD only with a feature that QEMU does not emulate."""
    return [
        "-cpu",
        "max,erms=off,fsrm=off,vendor=GenuineIntel",
        "-gdb",
        f"unix:{path},server=on,wait=off",
    ]


class Stub:
    """The processor stands still from the start, and until `go`."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(300)
        self.socket.connect(str(path))
        self.received = b""
        self.ending = False
        self.checks = 0
        self.send("qAttached")
        while self.receive() != "1":  # It first says that it has stopped.
            pass

    def send(self, text):
        self.socket.sendall(b"$%s#%02x" % (text.encode(), sum(text.encode()) % 256))

    def receive(self):
        while not (found := re.search(rb"\$([^#]*)#..", self.received)):
            more = self.socket.recv(4096)
            assert more, "the guest has ended"
            self.received += more
        self.received = self.received[found.end() :]
        self.socket.sendall(b"+")
        return found[1].decode()

    def ask(self, text):
        self.send(text)
        return self.receive()

    def monitor(self, command):
        self.send("qRcmd," + command.encode().hex())
        return "".join(bytes.fromhex(part[1:]).decode() for part in iter(self.receive, "OK"))

    def register(self, name):
        return int.from_bytes(bytes.fromhex(self.ask("g"))[8 * REGISTERS[name] :][:8], "little")

    def physical(self, address):
        return int(self.monitor(f"gva2gpa {address:#x}").split()[-1], 16)

    def check(self, address):
        line = self.physical(address)
        assert not self.monitor(f"mce 0 1 {STATUS:#x} {CAN_RESTART} {line:#x} {PHYSICAL_LINE:#x}")
        self.checks += 1

    def go(self):
        """Runs the guest, and says whether it has stopped by itself."""
        return not self.ending and self.ask("c").startswith("T05")

    def poison_for_users(self, address):
        """Each load there is a machine check, which comes one instruction late."""
        assert self.ask(f"Z3,{address:x},8") == "OK"
        while self.go():
            self.check(address)

    def poison_a_table(self, skip_zeros, memory):
        """Once, at the very load with which the module's pm_skip_zeros() first reads `memory`."""
        while True:
            assert self.ask(f"Z0,{skip_zeros:x},1") == "OK"
            if not self.go():
                return
            assert self.ask(f"z0,{skip_zeros:x},1") == "OK"
            words = self.register("rdi")
            for _ in range(20):
                if re.match("4.833c", self.ask(f"m{self.register('rip'):x},3")):  # cmpq $0, (,,)
                    break
                self.ask("s")
            else:
                continue
            if self.physical(words) in memory:
                self.check(words)
                self.go()
                return


@contextmanager
def poisoning(path):
    """Gives a function that runs a method of a new Stub until the block ends, and returns it."""
    started = []

    def start(method, *args):
        stub = Stub(path)
        thread = threading.Thread(target=method, args=(stub, *args))
        thread.start()
        started.append((stub, thread))
        return stub

    try:
        yield start
    finally:
        for stub, thread in started:
            stub.ending = True
            while thread.is_alive():
                stub.socket.sendall(b"\x03")
                thread.join(1)
            stub.send("D")
            stub.socket.recv(16)
            stub.socket.close()
