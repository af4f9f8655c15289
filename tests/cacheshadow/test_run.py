import json
import os
import pty
import signal
import subprocess
import sys
from importlib.resources import files

import pytest

from cacheshadow.tuning import VARIABLES
from tests.support.answers import provider, question
from tests.support.certificates import CompanyCa
from tests.support.sidecar import PATIENCE, every_upstream, plain_environment, stored, upstream  # noqa: F401
from tests.support.upstream import Upstream

RULES = "".join(f"Rule {number}: be brief.\n" for number in range(1000))
CLIENT = """
import json, os, sys, urllib.request
url, times, status = sys.argv[1:]
for _ in range(int(times)):
    body = open("question.json", "rb").read()
    request = urllib.request.Request(os.environ.get(url, url) + "/v1/messages", body)
    print(json.load(urllib.request.urlopen(request))["role"])
sys.exit(int(status))
"""


@pytest.fixture
def public(upstream):  # noqa: F811
    """Stands in for every provider's public host."""
    return upstream


@pytest.fixture
def options(home, public, tmp_path):
    (tmp_path / "question.json").write_text(json.dumps(question(system=RULES)))
    (tmp_path / "tmp").mkdir()
    more = {"CACHESHADOW_UPSTREAMS": every_upstream(public.url), "TMPDIR": str(tmp_path / "tmp")}
    return {"env": plain_environment(home, **more), "cwd": tmp_path}


def client(times, status=0, url="ANTHROPIC_BASE_URL"):
    return ["--", sys.executable, "-c", CLIENT, url, times, status]


def test_it_adopts_a_gateway_and_summarises_only_its_own_calls(cli, home, public, options):
    with Upstream(provider) as gateway:
        options["env"]["ANTHROPIC_BASE_URL"] = f"{gateway.url}/team"
        failed = cli("run", "--max-rdr=0.01", *client(13, status=7), status=7, **options)
        guarded = cli("run", "--max-rdr=0.01", "--label=ci", *client(17), status=4, **options)
    assert [request.target for request in gateway.requests] == ["/team/v1/messages"] * 30
    assert not public.requests
    assert (failed.stdout, guarded.stdout) == ("assistant\n" * 13, "assistant\n" * 17)
    assert "17 requests" in guarded.stderr
    assert stored(home).label.tolist() == [""] * 13 + ["ci"] * 17
    assert not list((options["cwd"] / "tmp").iterdir())


def test_forward_mode_needs_no_change_to_a_python_client(cli, home, options, tmp_path):
    company = CompanyCa(tmp_path)
    with Upstream(provider, company.server()) as gateway:
        options["env"]["SSL_CERT_FILE"] = str(company.file)
        route = f"--upstream=gateway={gateway.url}"
        cli("run", "--forward", route, *client(1, url=gateway.url), **options)
    assert stored(home).measured.tolist() == [True]
    assert not (home / "ca").exists()  # its CA lasted for the one run


def test_forward_mode_is_suggested_only_when_the_command_worked(cli, options):
    assert "--forward" in cli("run", "--", "true", **options).stderr
    assert "--forward" not in cli("run", "--", "false", status=1, **options).stderr


def test_a_missing_command(cli, options):
    (line,) = cli("run", "--", "no-such-program", status=127, **options).stderr.splitlines()
    assert "no-such-program" in line


RUN = [sys.executable, "-P", "-m", "cacheshadow", "run", "--"]


def test_a_signal_reaches_the_command_and_its_death_is_reported(options):
    command = [*RUN, "sh", "-c", "read word; echo $word; exec sleep 600"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, **options, bufsize=0) as run:
        run.stdin.write(b"hello\n")
        assert run.stdout.readline() == b"hello\n"
        run.terminate()
        assert b"No calls went through" in run.communicate(timeout=PATIENCE)[1]
    assert run.returncode == 128 + signal.SIGTERM


def test_ctrl_c_reaches_the_command_once_and_leaves_the_sidecar_up(home, options):
    survivor = """
import signal, time
heard = []
signal.signal(signal.SIGINT, lambda *_: heard.append(1))
print("ready", flush=True)
while not heard:
    time.sleep(0.01)
time.sleep(0.3)
assert heard == [1]
"""
    keyboard, terminal = pty.openpty()
    own_terminal = [
        sys.executable,
        "-c",
        "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])",
    ]
    command = [
        *own_terminal,
        *RUN,
        sys.executable,
        "-c",
        survivor + CLIENT,
        "ANTHROPIC_BASE_URL",
        "1",
        "0",
    ]
    with subprocess.Popen(command, stdin=terminal, **options) as run:
        assert b"ready" in os.read(keyboard, 100)
        os.write(keyboard, b"\x03")
        assert run.wait(PATIENCE) == 0
    os.close(keyboard)
    os.close(terminal)
    assert len(stored(home)) == 1


def test_the_command_gets_none_of_our_own_tuning(cli, options):
    options["env"] = {k: v for k, v in options["env"].items() if k not in VARIABLES}
    printed = cli("run", "--", "env", **options).stdout
    assert "CACHESHADOW_SIDECAR_URL" in printed
    assert not [name for name in VARIABLES if name in printed]


def test_its_summary_has_the_prices_of_the_stores(cli, home, options):
    def bill(printed):
        return next(line for line in printed.splitlines() if line.startswith("Bill"))

    dearer = json.loads((files("projections.pricing") / "data" / "price-list.json").read_text())
    for model in dearer["providers"][0]["models"]:
        model["prices"] = {"input_mtok": 100, "output_mtok": 500}
    home.mkdir()
    (home / "price-list.json").write_text(json.dumps(dearer))
    ran = bill(cli("run", "--discount=50", *client(3), **options).stderr)
    assert ran == bill(cli("summary", "--discount=50").stdout)
    (home / "price-list.json").unlink()
    assert ran != bill(cli("summary", "--discount=50").stdout)
