import json
import os
import subprocess
import sys
import tomllib

import jsonschema
import pytest
from click.testing import CliRunner

from cacheshadow.commands import receive, schema
from cacheshadow.settings import NAMES, load_settings
from observer.errors import UserError


@pytest.fixture
def write(home):
    home.mkdir()
    return (home / "settings.toml").write_text


def test_flags_beat_variables_which_beat_the_file(write, home, monkeypatch):
    write(
        'port = 1\nhost = "::1"\nkeep-text = true\nprices = "own.toml"\n[upstreams]\na = "http://a"'
    )
    monkeypatch.setenv("CACHESHADOW_PORT", "2")
    monkeypatch.setenv("CACHESHADOW_KEEP_TEXT", "No")
    monkeypatch.setenv("CACHESHADOW_DISCOUNT", "12.5%")
    monkeypatch.setenv("CACHESHADOW_UPSTREAMS", "b=http://b/?x=1, c=http://old")
    assert load_settings().port == 2
    settings = load_settings(port=3, host=None, upstreams={"c": "http://c"})
    assert (settings.port, settings.host, settings.keep_text) == (3, "::1", False)
    assert (settings.discount, settings.prices) == (12.5, home / "own.toml")
    assert settings.upstreams == {"a": "http://a", "b": "http://b/?x=1", "c": "http://c"}


def test_a_named_file_must_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHESHADOW_CONFIG", str(tmp_path / "other.toml"))
    with pytest.raises(UserError, match="Cannot read"):
        load_settings()
    (tmp_path / "other.toml").write_text("\ufeffport = 9")
    assert load_settings().port == 9


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("prot = 1", "unknown key `prot`; did you mean `port`?"),
        ("port = 70000", "bad value for `port`"),
        ("discount = 100", "bad value for `discount`"),
        ("prices = 3", "path in quotes"),
        ("host = localhost", "line 1"),
        ('home = "/x"', "CACHESHADOW_HOME"),
        ('upstreams = { a = "example.com" }', "http://"),
    ],
)
def test_a_mistake_gets_one_line(write, text, says):
    write(text)
    with pytest.raises(UserError) as refusal:
        load_settings()
    assert "settings.toml" in str(refusal.value)
    assert says in str(refusal.value)


def test_bad_and_misspelt_variables(monkeypatch, capsys):
    monkeypatch.setenv("CACHESHADOW_PROT", "1")
    monkeypatch.setenv("CACHESHADOW_API_PORT", "eighty")
    with pytest.raises(UserError, match="CACHESHADOW_API_PORT: bad value"):
        load_settings()
    assert "did you mean CACHESHADOW_PORT?" in capsys.readouterr().err


def test_the_variables_of_a_kubernetes_service_are_not_settings(monkeypatch, capsys):
    monkeypatch.setenv("CACHESHADOW_PORT", "tcp://10.0.0.1:8484")
    monkeypatch.setenv("CACHESHADOW_SERVICE_PORT", "8484")
    monkeypatch.setenv("CACHESHADOW_API_SERVICE_PORT", "8485")
    monkeypatch.setenv("CACHESHADOW_PORT_8484_TCP_PORT", "8484")
    assert load_settings().port == 8484
    assert not capsys.readouterr().err


def test_an_unusable_state_folder_has_no_settings(monkeypatch):
    monkeypatch.setenv("CACHESHADOW_HOME", os.devnull + "/state")
    assert load_settings().price_book().rules("anthropic", "claude-opus-5").minimum == 512


def test_every_setting_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "settings.md").read_text()
    assert [name for name in NAMES if f" `{name}`" not in page] == []


def test_a_mistake_that_only_reports_would_meet_never_stops_traffic(write, capsys):
    write('port = 9\ndiscount = "lots"\nprcies = "own.toml"')
    assert load_settings(for_traffic=True).port == 9
    assert capsys.readouterr().err.count("Warning: ") == 2
    with pytest.raises(UserError, match="discount"):
        load_settings()
    write("port = -1")
    with pytest.raises(UserError, match="port"):
        load_settings(for_traffic=True)


@pytest.mark.parametrize(
    "mistake",
    [
        "discount = lots",
        "discount = 15%\nprices = C:\\own.toml",
        'prices = "own.toml',
        "discount = 0.1\ndiscount = 0.2",
        'receive_port = "high"',
        "[aliases]\nfast = gpt-5",
    ],
)
def test_nor_does_one_that_is_no_toml_or_belongs_to_another_command(write, capfd, mistake):
    write(f"port = 9\n{mistake}\n[upstreams]\ngateway = 'http://127.0.0.1:1'")
    settings = load_settings(for_traffic=True)
    assert (settings.port, list(settings.upstreams)) == (9, ["gateway"])
    assert capfd.readouterr().err
    with pytest.raises(UserError):
        load_settings()


@pytest.mark.parametrize(
    "mistake",
    ["[upstreams]\nprices = http://127.0.0.1:1", "[aliases]\n[upstreams\na = 'b'", "port = x"],
)
def test_a_line_that_could_misdirect_traffic_is_never_passed_over(write, mistake):
    write(mistake)
    with pytest.raises(UserError, match="not valid TOML"):
        load_settings(for_traffic=True)


@pytest.mark.parametrize("mistake", ["receive_token = unquoted", 'recieve_token = "misspelt"'])
def test_the_receiver_never_starts_without_the_token_that_was_meant(write, mistake):
    write(mistake)
    with pytest.raises(UserError):
        load_settings(for_traffic=True, needs=receive.OWN_SETTINGS)


@pytest.mark.parametrize("file", ["settings", "prices", "teams"])
def test_each_schema_takes_the_manuals_examples_and_refuses_a_misspelling(file, pytestconfig):
    described = json.loads(CliRunner().invoke(schema.command, [file]).output)
    page = (pytestconfig.rootpath / "docs" / f"{file}.md").read_text()
    examples = [tomllib.loads(part.partition("```")[0]) for part in page.split("```toml")[1:]]
    assert examples
    for example in examples:
        jsonschema.validate(example, described)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"price": {"imput": 1}}, described)


def test_with_nothing_written_pydantic_is_not_loaded():
    program = (
        "import sys; from cacheshadow.settings import load_settings;"
        "load_settings().price_book().tariff('openai', 'gpt-5');"
        "sys.exit('pydantic' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_starting_a_command_loads_no_heavy_library(tmp_path):
    script = (
        "import sys, cacheshadow.commands.run, cacheshadow.commands.serve, cacheshadow.settings\n"
        "cacheshadow.settings.load_settings()\n"
        "print(*{'numpy', 'pydantic', 'fastapi'} & sys.modules.keys())"
    )
    env = {"CACHESHADOW_HOME": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=env).split() == []
