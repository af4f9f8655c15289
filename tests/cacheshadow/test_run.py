import json
import os
import pty
import signal
import subprocess
import sys
from importlib.resources import files

import psutil
import pytest

from cacheshadow.tuning import VARIABLES
from tests.support.answers import provider, question
from tests.support.certificates import CompanyCa
from tests.support.sidecar import (
    PATIENCE,
    eventually,
    every_upstream,
    losses,
    plain_environment,
    stored,
    upstream,  # noqa: F401
)
from tests.support.upstream import Upstream

BASE_URL = "ANTHROPIC_BASE_URL"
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


def client(times, status=0, url="https://api.anthropic.com"):
    return ["--", sys.executable, "-c", CLIENT, url, times, status]


def test_it_adopts_a_gateway_and_summarises_only_its_own_calls(cli, home, public, options):
    with Upstream(provider) as gateway:
        options["env"]["ANTHROPIC_BASE_URL"] = f"{gateway.url}/team"
        failed = cli("run", "--max-rdr=0.01", *client(13, 7, BASE_URL), status=7, **options)
        guarded = cli(
            "run", "--max-rdr=0.01", "--label=ci", *client(17, 0, BASE_URL), status=4, **options
        )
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
        cli("run", route, *client(1, url=gateway.url), **options)
    assert stored(home).measured.tolist() == [True]
    assert not (home / "ca").exists()  # its CA lasted for the one run


def test_base_urls_are_left_alone_and_an_upstream_takes_its_providers_host(
    cli, home, public, options
):
    printed = cli("run", "--", "env", **options).stdout
    assert "BASE_URL" not in printed
    with Upstream(provider) as chosen:
        cli("run", f"--upstream=anthropic={chosen.url}/team/v1", *client(1), **options)
    assert [request.target for request in chosen.requests] == ["/team/v1/messages"]
    assert chosen.requests[0].headers["host"] == f"127.0.0.1:{chosen.port}"
    assert not public.requests
    assert stored(home).provider.tolist() == ["anthropic"]


def test_an_https_gateway_keeps_its_url_and_is_observed(cli, home, options, tmp_path):
    company = CompanyCa(tmp_path)
    with Upstream(provider, company.server()) as gateway:
        options["env"] |= {"SSL_CERT_FILE": str(company.file), BASE_URL: gateway.url}
        program = f"import os; assert os.environ['{BASE_URL}'] == '{gateway.url}'" + CLIENT
        cli("run", "--", sys.executable, "-c", program, BASE_URL, 1, 0, **options)
    assert len(gateway.requests) == len(stored(home)) == 1


def test_base_urls_on_request_work_with_and_without_the_version(cli, home, public, options):
    program = """
import os, urllib.request
for name, path in [
    ("ANTHROPIC_BASE_URL", "/v1/messages"),
    ("ANTHROPIC_BASE_URL", "/messages"),
    ("OPENAI_BASE_URL", "/chat/completions"),
    ("OPENAI_BASE_URL", "/v1/chat/completions"),
    ("CACHESHADOW_SIDECAR_URL", "/anthropic/v1/messages"),
]:
    urllib.request.urlopen(os.environ[name] + path, open("question.json", "rb").read())
"""
    done = cli("run", "--base-urls", "--", sys.executable, "-c", program, **options)
    assert "LangChain stops asking for stream usage" in done.stderr
    messages, chat = "/v1/messages", "/v1/chat/completions"
    assert [each.target for each in public.requests] == [messages, messages, chat, chat, messages]
    assert len(stored(home)) == 5


def test_a_client_with_cas_of_its_own_is_tunnelled_when_it_tries_again(
    cli, home, options, tmp_path
):
    program = """
import ssl, sys, urllib.request
url, ca = sys.argv[1:]
def call():
    body, context = open("question.json", "rb").read(), ssl.create_default_context(cafile=ca)
    urllib.request.urlopen(url + "/v1/messages", body, context=context)
try:
    call()
except OSError:
    call()
"""
    company = CompanyCa(tmp_path)
    with Upstream(provider, company.server()) as gateway:
        command = "--", sys.executable, "-c", program, gateway.url, company.file
        done = cli("run", f"--upstream=gateway={gateway.url}", *command, **options)
    assert len(gateway.requests) == 1
    assert "--base-urls" in done.stderr
    assert ["did not trust" in loss.reason for loss in losses(home)] == [True]


def test_the_other_way_is_suggested_only_when_the_command_worked(cli, options):
    assert "add --base-urls" in cli("run", "--", "true", **options).stderr
    assert "--base-urls" not in cli("run", "--", "false", status=1, **options).stderr


def test_a_setting_that_only_reports_use_does_not_stop_the_command(cli, home, options):
    home.mkdir()
    (home / "settings.toml").write_text('discount = "lots"')
    done = cli("run", *client(1), **options)
    assert done.stdout == "assistant\n"
    assert done.stderr.count("discount") >= 1
    assert "1 request" in done.stderr


def test_a_short_key_stops_the_recording_and_the_guard_but_not_the_traffic(cli, home, options):
    options["env"]["CACHESHADOW_KEY"] = "short"
    done = cli("run", "--fail-on=any", *client(2), status=4, **options)
    assert done.stdout == "assistant\n" * 2
    assert "under 32 characters" in done.stderr
    assert (len(stored(home)), sum(loss.count for loss in losses(home))) == (0, 2)


KILLS_THE_PROXY = """
import json, os, signal, socket, sys, urllib.request
sidecar = os.environ["CACHESHADOW_SIDECAR_URL"]
def health():
    return json.load(urllib.request.urlopen(sidecar + "/_health"))
held = socket.create_connection(("127.0.0.1", int(sidecar.rpartition(":")[2])))
held.sendall(b"POST /anthropic/v1/messages HTTP/1.1\\r\\ncontent-length: 9\\r\\n\\r\\n")
while not health()["open_streams"]:
    pass
os.kill(health()["proxy_pid"], signal.SIGKILL)
try:
    held.recv(1)
except OSError:
    pass
"""


@pytest.mark.parametrize(("recorded", "status"), [(18, 4), (19, 0)])
def test_a_killed_proxy_is_replaced_and_the_guard_allows_5_percent_unrecorded(
    cli, home, options, recorded, status
):
    command = sys.executable, "-c", KILLS_THE_PROXY + CLIENT, *client(recorded)[-3:]
    done = cli("run", "--max-rdr=3", "--", *command, status=status, **options)
    assert done.stdout == "assistant\n" * recorded
    assert ("1 of 19 calls went unrecorded" in done.stderr) == bool(status)
    assert (len(stored(home)), sum(loss.count for loss in losses(home))) == (recorded, 1)


def test_a_killed_run_leaves_no_text_and_soon_no_folder(home, options):
    waits = CLIENT.replace("sys.exit(int(status))", "sys.stdout.flush(); sys.stdin.read()")
    command = [*RUN[:-1], "--keep-text", "--", sys.executable, "-c", waits]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([*command, *map(str, client(1)[-3:])], **pipes, **options) as run:
        run.stdout.readline()
        (scratch,) = (options["cwd"] / "tmp").iterdir()
        eventually(lambda: len(stored(home)) and len(stored(scratch)))
        recorders = [each.cmdline() for each in psutil.Process(run.pid).children(recursive=True)]
        keeping = [line for line in recorders if "--keep-text" in line]
        assert [f"--home={home}" in line for line in keeping] == [True]
        assert not list(scratch.glob("key*"))
        run.kill()
        eventually(lambda: not scratch.exists())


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
        "https://api.anthropic.com",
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


def test_every_price_flag_reaches_its_summary(cli, options):
    assert "flat" not in cli("run", *client(3), **options).stderr.lower()
    assert "flat" in cli("run", "--flat-rate", *client(3), **options).stderr.lower()
    assert "alias" in cli("run", "--alias=half", *client(1), status=1, **options).stderr
    assert not cli("run", "--teams=missing.toml", *client(1), status=1, **options).stdout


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
