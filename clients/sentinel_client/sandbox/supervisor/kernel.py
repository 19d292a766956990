"""The system calls that Python lacks, and seccomp's filter language.

The call numbers are listed here and not taken from libseccomp. That is a native library which a wheel cannot bring, and
the versions that distributions ship do not know the newest calls, such as setxattrat.
"""

import ctypes
import errno
import os
import struct
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

libc = ctypes.CDLL(None, use_errno=True)

Instruction = tuple[int, int, int, int]  # the operation, how far to jump if true and if false, and the operand

LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, NOTIFY, _FAIL = 0x7FFF_0000, 0x7FC0_0000, 0x0005_0000
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32
_SET_DUMPABLE, _SET_NO_NEW_PRIVILEGES = 4, 38
_CAPABILITY_VERSION = 0x2008_0522
_JOIN_SESSION_KEYRING = 1
_PIDFD_GETFD = 438


class Machine(NamedTuple):
    architecture: int  # as seccomp reports it
    seccomp: int
    add_key: int  # request_key and keyctl follow it


_MACHINES = {
    "x86_64": Machine(0xC000_003E, 317, 248),
    "i686": Machine(0x4000_0003, 354, 286),
    "aarch64": Machine(0xC000_00B7, 277, 217),
    "armv7l": Machine(0x4000_0028, 383, 309),
    "riscv64": Machine(0xC000_00F3, 277, 217),
    "riscv32": Machine(0x4000_00F3, 277, 217),
    "loongarch64": Machine(0xC000_0102, 277, 217),
    "ppc64le": Machine(0xC000_0015, 358, 269),
    "s390x": Machine(0x8000_0016, 348, 278),
    "s390": Machine(0x0000_0016, 348, 278),
}
_X32 = 0x4000_0000  # added to the number of a call by x86-64's other ABI
MACHINE = _MACHINES.get(os.uname().machine)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def system_call(number: int, *arguments: object) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    return checked(libc.syscall(*words))


def load_argument(index: int) -> Instruction:
    """Loads its lower half, on a little-endian machine."""
    return LOAD, 0, 0, _ARGUMENTS + 8 * index


def compile_filter(rules: Mapping[int, Mapping[int, list[Instruction]]]) -> bytes:
    """`rules` has, by architecture and call number, instructions that end in a verdict. Other calls are allowed."""
    program: list[Instruction] = [(LOAD, 0, 0, _ARCHITECTURE)]
    for architecture, calls in rules.items():
        part: list[Instruction] = [(LOAD, 0, 0, _NUMBER)]
        for number, body in calls.items():
            part += [(IF_EQUAL, 0, len(body), number), *body]
        part.append((RETURN, 0, 0, ALLOW))
        program += [(IF_EQUAL, 0, len(part), architecture), *part]
    program.append((RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("HBBI", *each) for each in program)


def keyring_filter() -> bytes:
    """Makes the kernel look as if it had no keyrings.

    A new session keyring is not enough: any process of yours may link your user keyring into it, by its number.
    """
    refusal = [(RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    rules = {}
    for machine in _MACHINES.values():
        numbers: Iterable[int] = range(machine.add_key, machine.add_key + 3)
        rules[machine.architecture] = {number | abi: refusal for number in numbers for abi in (0, _X32)}
    return compile_filter(rules)


def leave_session_keyring() -> None:
    """Join a new, empty session keyring. The kernel also uses that unasked, as for a login to a file server."""
    try:
        if MACHINE:
            system_call(MACHINE.add_key + 2, _JOIN_SESSION_KEYRING, None)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.EPERM):  # there are no keyrings, or a container forbids them
            raise


def listen(code: bytes) -> int:
    """Apply a filter to this process and its children. Returns the descriptor on which their calls arrive."""
    assert MACHINE
    instructions = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    _set(_SET_NO_NEW_PRIVILEGES, 1)
    try:
        return system_call(MACHINE.seccomp, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, program)
    except OSError as error:
        if error.errno != errno.EINVAL:  # before Linux 5.19
            raise
    return system_call(MACHINE.seccomp, _SET_FILTER, _NEW_LISTENER, program)


def forbid_inspection() -> None:
    """Keep other processes from tracing this one, and from opening its descriptors through /proc."""
    _set(_SET_DUMPABLE, 0)


def drop_capabilities() -> None:
    """Give up all capabilities. With no_new_privs, which bubblewrap sets, not even root gets them back."""
    checked(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))


def copy_descriptor(thread: int, number: int) -> int:
    """A duplicate of another process's descriptor. Unlike /proc/PID/fd, this also works if it is not dumpable."""
    process = os.pidfd_open(int(status_of(thread)["Tgid"]))
    try:
        return system_call(_PIDFD_GETFD, process, number, 0)
    finally:
        os.close(process)


def path_of(descriptor: int) -> str:
    return os.readlink(str(descriptor), dir_fd=_own_descriptors())


@cache
def _own_descriptors() -> int:
    """The folder stays open, because each rename looks into it twice."""
    return os.open("/proc/self/fd", os.O_PATH)


def status_of(thread: int) -> dict[str, str]:
    with open(f"/proc/{thread}/status", "rb") as file:
        rows = (line.partition(":\t") for line in os.fsdecode(file.read()).split("\n"))
        return {name: value for name, _, value in rows}


def _set(option: int, value: int) -> None:
    checked(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))
