import hashlib
import os
import random
import socket
import struct
import subprocess
import threading
import time
import tracemalloc
from contextlib import ExitStack
from ipaddress import ip_address

import pytest

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.hosts import Endpoint, HostPattern
from sentinel_client.network import journal, proxy, relay
from sentinel_client.network.access import is_public
from tests.network.conftest import PUBLIC
from tests.network.servers import make_certificate, read_all
from tests.support.instance import eventually

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


def status(answer):
    return answer.partition("\r\n")[0].removeprefix("HTTP/1.1 ")


def curl(rig, *arguments):
    through = ["--proxy", "{}:{}".format(*rig.address), "--noproxy", ""]
    return subprocess.run(["curl", "-qsS", *through, *arguments], env={"PATH": os.defpath}, capture_output=True)


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("one.test", "one.test:80 ONE.test.:443", "one.test:22 a.one.test:80 one.test.two.test:80 bone.test:80"),
        ("*.One.test", "a.one.test:443 b.a.one.test:80", "one.test:80 bone.test:80"),
        ("one.test:8443", "one.test:8443", "one.test:443"),
        ("bücher.test", "xn--bcher-kva.test:443", "bucher.test:443"),
        ("[0::1]:81", "[::1]:81", "127.0.0.1:81"),
        ("127.0.0.2", "[::ffff:127.0.0.2]:80", "127.0.0.1:80"),
    ],
)
def test_what_a_pattern_matches(pattern, matched, unmatched):
    matches = HostPattern.parse(pattern).matches
    assert all(matches(Endpoint.parse(each)) for each in matched.split())
    assert not any(matches(Endpoint.parse(each)) for each in unmatched.split())


@pytest.mark.parametrize(
    "text",
    ["", "*", "*.", "a.*.test", "https://a.test", "a.test:0", "a.test:65536", "::1", "*.127.0.0.1", "0x7f.1", "a\x1b"],
)
def test_what_is_no_host_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match=r"is not a host.*example\.com") as raised:
        HostPattern.parse(text)
    assert "\x1b" not in str(raised.value)


def test_an_allowed_name_is_resolved_once_for_each_connection(rig):
    rig.allow("one.test")
    assert rig.get("one.test").endswith("hello\n") and rig.tunnel("one.test:443").endswith("hello\n")
    assert (rig.resolved, rig.connected) == (["one.test"] * 2, [(PUBLIC, 80), (PUBLIC, 443)])
    assert rig.audited == [{"reached": ["one.test:80"]}, {"reached": ["one.test:443"]}] and not rig.told


def test_another_name_is_not_even_resolved_and_is_told_once(rig):
    rig.allow("one.test")
    for answer in (rig.get("two.test"), rig.tunnel("two.test:443"), rig.get("TWO.test")):
        assert status(answer) == "403 Sentinel refused two.test: it is not allowed. Add --allow two.test"
    assert "--allow one.test:22" in status(rig.tunnel("one.test:22"))
    assert (rig.resolved, rig.connected, len(rig.told)) == ([], [], 2)
    assert rig.journal.report() == {"refused": ["two.test:80", "two.test:443", "one.test:22"]}


@pytest.mark.parametrize("address", ["192.31.196.1", "2620:4f:8000::1", "64:ff9b::c01f:c401"])
def test_a_global_address_counts_as_public(address):
    assert is_public(ip_address(address))


LOCAL = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 192.168.0.1 100.64.0.1 169.254.0.1 224.0.0.1
    ::1 :: fe80::1%lo fd00::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:a00:1::
"""


@pytest.mark.parametrize("address", LOCAL.split())
def test_an_allowed_name_does_not_lead_to_a_local_address(rig, address):
    rig.allow("one.test")
    rig.names["one.test"] = [address]
    assert status(rig.get("one.test")).startswith("403 Sentinel refused one.test: it leads to the local address")
    assert not rig.connected


def test_only_the_addresses_that_pass_are_used(rig):
    rig.allow("*.test", "127.0.0.2")
    rig.names |= {"mixed.test": ["127.0.0.3", PUBLIC], "named.test": ["127.0.0.2"], "none.test": []}
    assert status(rig.get("mixed.test")) == status(rig.get("named.test")) == "200 OK"
    assert status(rig.get("none.test")) == "502 Sentinel cannot reach none.test:80: Name or service not known"
    assert rig.connected == [(PUBLIC, 80), ("127.0.0.2", 80)]


def test_localhost_opens_one_port_of_loopback_and_never_asks_a_proxy(rig, serve):
    rig.use_proxy(outer := serve())
    rig.allow("localhost:81")
    assert status(rig.get("localhost:81")) == status(rig.get("127.0.0.1:81")) == "200 OK"
    assert all(status(rig.get(each)).startswith("403") for each in ("localhost:82", "127.0.0.2:81", "0.0.0.0:81"))
    assert (rig.resolved, outer.asked, set(rig.connected)) == ([], [], {("127.0.0.1", 81)})


def test_a_request_cannot_name_or_carry_a_second_host(rig, serve):
    rig.use_proxy(outer := serve())
    rig.allow("one.test")
    second = "GET http://two.test/ HTTP/1.1\r\nHost: two.test\r\n\r\n"
    answer = rig.send(f"GET http://one.test/hello HTTP/1.1\r\nHost: two.test\r\n\r\n{second}")
    assert answer.count("HTTP/1.1") == 1 and "Connection: close" in answer
    for url in ("http://one.test@two.test/", "http://two.test#@one.test/", "http://one.test\\.two.test/", "/hello"):
        assert status(rig.send(f"GET {url} HTTP/1.1\r\nHost: one.test\r\n\r\n")).startswith("400")
    assert status(rig.get("one.test", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n")).startswith("400")
    assert outer.asked == ["GET http://one.test/hello"] and outer.requests[0].headers.get_all("Host") == ["one.test"]


def test_your_proxy_gets_its_credentials_and_nobody_else_does(rig, serve):
    rig.use_proxy(outer := serve(), "http://me:p%40ss@{}")
    rig.environment["NO_PROXY"] = "example.test, .direct.test"
    rig.allow("*.test")
    assert status(rig.tunnel("one.test:443")) == "502 Your own proxy answered 407 for one.test:443"
    outer.beyond = rig.server
    assert rig.tunnel("one.test:443").endswith("hello\n")
    assert status(rig.get("one.test", "Proxy-Authorization: its own\r\n")) == "200 OK"
    assert status(rig.get("a.direct.test")) == "200 OK"
    assert status(rig.send("TRACE http://one.test/ HTTP/1.1\r\nHost: one.test\r\n\r\n")).startswith("405")
    assert [each.headers.get_all("Proxy-Authorization") for each in outer.requests] == [["Basic bWU6cEBzcw=="]] * 3
    assert [each.headers["Proxy-Authorization"] for each in rig.server.requests] == [None, None]
    assert rig.resolved == ["a.direct.test"]


def test_your_proxy_may_speak_tls(rig, serve, tmp_path, monkeypatch):
    certificate = make_certificate(tmp_path / "both.pem")
    rig.use_proxy(serve(certificate), "https://{}")
    rig.allow("one.test")
    assert status(rig.get("one.test")).startswith("502 Sentinel cannot reach your own proxy")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    (tmp_path / "large").write_bytes(content := os.urandom(3 << 20))
    assert curl(rig, "http://one.test/large").stdout == content
    posted = curl(rig, "--data-binary", f"@{tmp_path}/large", "http://one.test/")
    assert posted.stdout.decode() == hashlib.sha256(content).hexdigest()


def test_a_proxy_that_cannot_be_used_is_not_bypassed_or_shown(rig):
    rig.environment["all_proxy"] = "socks5://me:made-up@127.0.0.1:1"
    rig.allow("one.test")
    answer = rig.get("one.test")
    assert "cannot use your all_proxy" in answer and "made-up" not in answer and not rig.connected


@pytest.mark.parametrize("options", [[], ["-H", "Transfer-Encoding: chunked"], ["-H", "Expect: 100-continue"], ["-p"]])
def test_bodies_arrive_whole_in_constant_memory(rig, tmp_path, options):
    rig.allow("one.test")
    (tmp_path / "large").write_bytes(content := os.urandom(8 << 20))
    posted = curl(rig, *options, "--data-binary", f"@{tmp_path}/large", "http://one.test/")
    assert posted.stdout.decode() == hashlib.sha256(content).hexdigest()
    tracemalloc.start()
    curl(rig, "-o", tmp_path / "copy", *({"-p"} & set(options)), "http://one.test/large")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (tmp_path / "copy").read_bytes() == content and peak < 2 << 20


def test_chunks_reach_a_client_of_either_version(rig):
    rig.allow("one.test")
    assert curl(rig, "http://one.test/chunked").stdout == b"abc"
    assert rig.send("GET http://one.test/chunked HTTP/1.0\r\n\r\n").endswith("close\r\n\r\nabc")


def test_a_download_that_breaks_off_does_not_pass_for_whole(rig, tmp_path):
    def answer():
        with listener.accept()[0] as connection:
            connection.recv(1000)
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nhalf")
            eventually(lambda: download.read_bytes() == b"half")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    (download := tmp_path / "download").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        rig.own_ports.add(port := listener.getsockname()[1])
        rig.allow(f"localhost:{port}")
        threading.Thread(target=answer, daemon=True).start()
        assert b"reset" in curl(rig, "--no-buffer", "-o", download, f"http://localhost:{port}/").stderr


def test_heads_are_bounded_in_size_and_time(rig, monkeypatch):
    rig.allow("one.test")
    assert status(rig.get("one.test", f"Long: {'x' * 2 * proxy.LARGEST_HEAD}\r\n")).startswith("431")
    monkeypatch.setattr(proxy, "SECONDS_FOR_HEAD", 0.1)
    with rig.open() as slow:
        slow.sendall(b"GET http://one")
        assert read_all(slow) == b""
    assert not rig.connected


def test_connections_beyond_the_limit_wait_their_turn(rig):
    rig.allow("one.test")
    before = threading.active_count()
    with ExitStack() as idle:
        for _ in range(relay.MOST_CONNECTIONS + 50):
            idle.enter_context(rig.open())
        eventually(lambda: threading.active_count() - before > relay.MOST_CONNECTIONS - 10)
        time.sleep(0.2)
        assert threading.active_count() - before <= relay.MOST_CONNECTIONS
    assert status(rig.get("one.test")) == "200 OK"


def test_made_up_names_neither_flood_the_person_nor_go_unrecorded(rig, monkeypatch):
    monkeypatch.setattr(journal, "MOST_HOSTS", 30)
    monkeypatch.setattr(journal, "MOST_TOLD", 3)
    rig.allow("*.one.test")
    answers = [status(rig.get(f"n{number}.one.test"))[:3] for number in range(70)]
    assert answers == ["200"] * 30 + ["403"] * 40
    assert list(map(len, rig.journal.report().values())) == [30, 30] and len(rig.told) == 4


def test_the_trail_gets_later_what_the_daemon_missed():
    def audit(report):
        if away:
            raise SentinelError("away")
        audited.append(report)

    away, audited = True, []
    hosts = journal.Journal(audit, print)
    hosts.note_reached(Endpoint("one.test", 80))
    assert not hosts.flush()
    away = False
    assert hosts.flush() and audited == [{"reached": ["one.test:80"]}]


SAMPLES = [
    b"GET http://one.test/hello?q HTTP/1.1\r\nHost: one.test\r\nAccept: */*\r\n\r\n",
    b"POST http://one.test:80/ HTTP/1.1\r\nHost: one.test\r\nContent-Length: 4\r\n\r\nbody",
    b"POST http://one.test/ HTTP/1.1\r\nHost: one.test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
    b"CONNECT one.test:443 HTTP/1.1\r\nHost: one.test:443\r\n\r\n",
    b"GET http://two.test/ HTTP/1.0\r\n\r\n",
]
PIECES = [
    *(bytes([each]) for each in b"\r\n\0\t :/@#?\\%[].*\x1b\xff"),
    *b"two.test 127.0.0.1 [::1] :0 :99999 xn-- .. http:// CONNECT HEAD -1".split(),
    *(b"\r\n", b"\r\nHost: two.test", b"\r\nContent-Length: 9", b"\r\nUpgrade: h2c", b"a" * 300, SAMPLES[-1]),
]


def mutated(chance):
    request = bytearray(chance.choice(SAMPLES))
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(len(request) + 1)
        request[place : place + chance.choice((0, 0, 1, 8))] = chance.choice([*PIECES, b"", chance.randbytes(2)])
    return bytes(request)


@pytest.mark.parametrize("through_a_proxy", [False, True])
def test_no_mutated_request_reaches_another_host_or_breaks_the_proxy(rig, serve, request, through_a_proxy):
    chance, outer = random.Random(request.config.getoption("--seed")), serve()
    rig.allow("one.test")
    if through_a_proxy:
        rig.use_proxy(outer)
    descriptors = len(os.listdir("/proc/self/fd"))
    for _ in range(20_000 if request.config.getoption("--torture") else 400):
        sent = mutated(chance)
        answer = rig.send(sent)
        assert answer == "" or (answer.startswith("HTTP/1.1 ") and status(answer).isprintable()), sent
    assert set(rig.resolved) <= {"one.test"} and set(rig.connected) <= {
        (PUBLIC, 80),
        (PUBLIC, 443),
        outer.server_address,
    }
    assert {each.headers["Host"] for each in outer.requests} <= {"one.test", "one.test:443"}
    assert all(each.path.startswith(("http://one.test/", "one.test:443")) for each in outer.requests)
    assert len(rig.connected) > 20 and all(line.isprintable() for line in rig.told)
    assert status(rig.get("one.test")) == "200 OK"
    eventually(lambda: len(os.listdir("/proc/self/fd")) <= descriptors)
