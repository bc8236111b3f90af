"""Device events as udev sends them, in a network namespace that holds only the daemon."""

import ctypes
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sandbox

CLONE_NEWNET = 0x40000000
NETLINK_KOBJECT_UEVENT = 15
UDEV_GROUP = 2
MAGIC, HEADER_SIZE = 0xFEEDCAFE, 40


def start_listener(start):
    """Calls start() in a new network namespace, and returns a socket of that namespace."""

    def in_own_thread():
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "unshare")
        start()
        return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_KOBJECT_UEVENT)

    # libsystemd listens only where udev seems to run.
    sandbox.tmpfs("/run")
    try:
        Path("/run/udev").mkdir()
        Path("/run/udev/control").touch()
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(in_own_thread).result()
    finally:
        sandbox.detach("/run")


def murmur2(data):
    """The hash by which a listener's socket filter knows a subsystem."""

    def mix(value):
        return value * 0x5BD1E995 & 0xFFFFFFFF

    assert len(data) < 4, "whole words are mixed differently"
    value = mix(len(data) ^ int.from_bytes(data, "little"))
    value = mix(value ^ value >> 13)
    return value ^ value >> 15


def announce(sender, action, subsystem):
    facts = {"ACTION": action, "DEVPATH": "/devices/made-up", "SUBSYSTEM": subsystem, "SEQNUM": 1}
    body = "".join(f"{key}={value}\0" for key, value in facts.items()).encode()
    header = b"libudev\0" + struct.pack("!I", MAGIC)
    header += struct.pack("=III", HEADER_SIZE, HEADER_SIZE, len(body))
    header += struct.pack("!IIII", murmur2(subsystem.encode()), 0, 0, 0)
    try:
        sender.sendto(header + body, (0, UDEV_GROUP))
    except ConnectionRefusedError:
        pass  # said of the kernel's copy; the group has got its own
