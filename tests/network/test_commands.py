"""Real commands in real sandboxes. The person's own proxy, played by a test server, answers for every name."""

import io
import json
import shutil
import socket
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.network.servers import make_certificate, read_all
from tests.sandbox.support import USER, needs_sandbox, started
from tests.support.instance import BIN, eventually
from tests.support.terminal import Terminal

pytestmark = needs_sandbox
RUN = [*USER, BIN / "sentinel", "run", "--claw", "tidy"]
TRY = [*USER, BIN / "sentinel", "try"]
CURL = "curl -fsS -m 30"


@pytest.fixture
def outer(shared, serve, monkeypatch):
    outer = serve()
    for name in ("http_proxy", "HTTPS_PROXY"):
        monkeypatch.setitem(shared.env, name, f"http://me:made-up@{outer.address}")
    return outer


def sh(instance, start, script, *options):
    return instance.run(*start, *options, "--", "sh", "-ec", script, input="")


def recorded(instance):
    return json.dumps([each for each in instance.trail() if each["event"] == "network"])


@pytest.mark.parametrize("start", [RUN, TRY], ids=["run", "try"])
def test_only_allowed_hosts_are_reached_and_the_trail_has_them_with_no_change(shared, outer, start):
    one, two = (f"{each}.{start[len(USER) + 1]}.test" for each in ("one", "two"))
    ended = sh(shared, start, f"env; {CURL} http://{one}/hello; {CURL} https://{two}/ || {CURL} {two}", "--allow", one)
    assert ended.stdout.endswith("hello\n") and "made-up" not in ended.stdout and ended.returncode == 22
    assert outer.asked == [f"GET http://{one}/hello"]
    assert ended.stderr.count(f"Sentinel refused {two}") == 1 and "run it with --allow HOST" in ended.stderr
    assert f"{one}:80" in recorded(shared) and f"{two}:443" in recorded(shared)


def test_the_settings_give_a_claw_its_hosts(shared, outer):
    shared.configure('[claws.tidy]\nhosts = ["*.one.test"]\n')
    assert sh(shared, RUN, f"{CURL} a.one.test/hello").stdout == "hello\n"
    assert sh(shared, TRY, f"{CURL} --proxy 127.0.0.1:61080 a.one.test/hello").returncode == 7


def test_the_briefing_names_the_hosts_or_the_open_network(shared, outer):
    script = f"{CURL} one.test/hello >hello; ! {CURL} two.test"
    assert sh(shared, TRY, script, "--no-wait", "--allow", "one.test").returncode == 0
    assert sh(shared, TRY, "touch a", "--no-wait", "--network").returncode == 0
    pending = shared.approver("proposal.list", state="pending")["proposals"]
    whole, named = (shared.approver("proposal.get", id=each["id"])["summary"] for each in pending)
    assert "one.test" in named and "two.test" in named and "cannot be undone" in named
    assert "network" in whole and '"open": true' in recorded(shared)


def test_a_failure_without_any_network_names_the_remedy(shared, outer):
    ended = sh(shared, TRY, f"env; {CURL} {outer.address}")
    assert "--allow HOST" in ended.stderr and "made-up" not in ended.stdout and not outer.asked
    assert "--allow" not in sh(shared, TRY, "false").stderr


def test_a_local_service_is_reached_only_by_its_port(shared, serve):
    named, other = serve(), serve()
    script = (
        f"{CURL} localhost:{named.server_port}/hello; {CURL} {other.address} || {CURL} --noproxy '' {other.address}"
    )
    ended = sh(shared, RUN, script, "--allow", named.address)
    assert (ended.stdout, other.asked) == ("hello\n", []) and f"--allow {other.address}" in ended.stderr
    assert named.address in recorded(shared)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_port_shows_the_server_inside(shared, port, address):
    def page():
        with socket.create_connection(("127.0.0.1", port), 30) as visit:
            visit.sendall(b"GET /page HTTP/1.0\r\n\r\n")
            return read_all(visit)

    script = f"echo drafted >page; echo; exec {sys.executable} -m http.server -b {address} {port} 2>/dev/null"
    with started(shared, [*TRY, "--port", str(port), "--", "sh", "-c", script]) as process:
        process.stdout.readline()
        assert eventually(page).endswith(b"drafted\n")
        second = sh(shared, RUN, "echo ran", "--port", str(port))
    assert second.stdout == "" and f"--port {port} cannot be used, because that port is already in use" in second.stderr


def test_the_proxy_itself_is_not_shown_outside(shared):
    ended = sh(shared, RUN, "echo ran", "--allow", "one.test", "--port", "61080")
    assert ended.stdout == "" and "the proxy has that port" in ended.stderr


def test_a_host_is_added_from_outside_only(shared, outer, serve):
    local = serve()
    script = f"""
        sentinel draft allow w late.test 2>/dev/null; {CURL} late.test/hello 2>/dev/null; echo refused
        read _; {CURL} late.test/hello {local.address}/hello
    """
    with started(shared, [*TRY, "--draft", "w", "--", "sh", "-c", script]) as process:
        assert process.stdout.readline() == "refused\n"
        for host in ("late.test", local.address):
            shared.run(*USER, BIN / "sentinel", "draft", "allow", "w", host, check=True)
        assert process.communicate("\n", timeout=60)[0] == "hello\nhello\n"


def test_a_full_screen_program_is_not_drawn_over(shared, outer):
    script = (
        f"stty raw; printf '\\033[?1049h'; {CURL} two.test 2>/dev/null; echo drawn; head -c1; printf '\\033[?1049l'"
    )
    with Terminal(
        [*TRY, "--allow", "one.test", "--", "sh", "-c", script], env=shared.env, cwd=shared.files
    ) as terminal:
        terminal.expect("drawn")
        assert "refused" not in terminal.text
        terminal.send("q")
        terminal.expect("Sentinel refused two.test")


def publish_repository(instance, folder):
    script = """
        git init -q source; cd source; echo fetched >proof; git add .; git -c user.name=a -c user.email=a@a commit -qm a
        git clone -q --bare . ../demo.git; git -C ../demo.git update-server-info
    """
    instance.run("sh", "-ec", script, cwd=folder, check=True)
    return "GIT_SSL_CAINFO=$CA git clone -q $URL/demo.git demo; cat demo/proof"


def publish_wheel(_, folder):
    (folder / "simple/demo").mkdir(parents=True)
    with zipfile.ZipFile(folder / "simple/demo/demo-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("proof", "fetched\n")
        wheel.writestr("demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n")
        wheel.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("demo-1.dist-info/RECORD", "")
    options = "--cert $CA --disable-pip-version-check -i $URL/simple -t demo"
    # pip runs rustc if it finds one, and that may write in the home.
    return f"PATH=/nowhere PIP_CONFIG_FILE=/dev/null {sys.executable} -m pip install -q {options} demo; cat demo/proof"


def publish_package(_, folder):
    with tarfile.open(folder / "demo.tgz", "w:gz") as archive:
        for name, content in {"package.json": b'{"name": "demo", "version": "1.0.0"}', "proof": b"fetched\n"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    version = {"name": "demo", "version": "1.0.0", "dist": {"tarball": "https://one.test/demo.tgz"}}
    listing = {"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (folder / "demo").write_text(json.dumps(listing))
    options = "--prefix . --registry $URL --cafile $CA --no-audit --no-update-notifier"
    return f"npm install {options} demo >&2; cat node_modules/demo/proof"


def publish_file(_, folder):
    (folder / "proof").write_text("fetched\n")
    return f"{CURL} --cacert $CA $URL/proof"


@pytest.mark.parametrize(
    ("program", "publish"),
    [("curl", publish_file), ("git", publish_repository), ("pip", publish_wheel), ("npm", publish_package)],
)
def test_the_usual_programs_fetch_over_tls(shared, outer, serve, tmp_path, program, publish):
    if not shutil.which(program, path=shared.env["PATH"]):
        pytest.skip(f"needs {program}")
    certificate = make_certificate(shared.home / "own.pem", "one.test")
    outer.beyond = serve(certificate)
    script = f"cd $TMPDIR; CA={certificate} URL=https://one.test; {publish(shared, tmp_path)}"
    ended = sh(shared, TRY, script, "--allow", "one.test")
    assert (ended.returncode, ended.stdout) == (0, "fetched\n"), ended.stderr
    assert set(outer.asked) == {"CONNECT one.test:443"}


def test_a_visit_that_finds_no_server_is_not_taken_for_the_commands_failure(shared, port):
    argv = [*RUN, "--port", str(port), "--", "sh", "-c", "echo; read go; exit 3"]
    with started(shared, argv, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        with socket.create_connection(("127.0.0.1", port), 30) as visit:
            assert read_all(visit) == b""
        assert process.communicate("go\n")[1] == "" and process.returncode == 3
