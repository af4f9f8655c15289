import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from genai_prices import UpdatePrices

from projections.pricing.price_list import BUNDLED

NEW = {"id": "claude-new", "match": {"equals": "claude-new"}, "prices": {"input_mtok": 7}}
FEED = [{"id": "anthropic", "name": "Anthropic", "api_pattern": "x", "models": [NEW]}]


@pytest.fixture
def publish(tmp_path):
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def url_of(document):
        (tmp_path / "feed").write_text(json.dumps(document))
        return f"http://127.0.0.1:{server.server_port}/feed"

    yield url_of
    server.shutdown()
    server.server_close()


def test_rates_and_rules_with_source_and_date(cli, home):
    text = cli("prices", "claude-sonnet-4-5", "--discount", 10).stdout
    text = " ".join(text.split())
    assert "standard 2.70 0.27 3.375 5.40 13.50" in text
    for fact in ("prompt over 200,000", "10% discount", "1,024 tokens", "prompt-caching, as of 20"):
        assert fact in text
    card = json.loads(cli("prices", "gpt-5.6", "--at", "2026-09-01", "--json").stdout)
    assert (card["schema_version"], card["provider"]) == (1, "openai")
    assert (card["rates"]["input"], card["rules"]["implicit_marker"]) == (4, True)
    assert not home.exists()


def test_an_unknown_model(cli):
    assert "Did you mean claude-sonnet-4-5" in cli("prices", "sonnet-4.5", status=1).stderr
    assert "Did you mean claude-sonnet-4-5" in cli("prices", "claude-sonet-4-5").stderr


def test_an_option_that_would_do_nothing_says_so(cli):
    assert "--refresh" in cli("prices", "gpt-5", "--url", "http://127.0.0.1:1", status=2).stderr
    assert "No premium" in cli("prices", "claude-opus-4-6", "--region", "mars").stderr
    assert not cli("prices", "claude-opus-4-6", "--region", "us").stderr


def test_a_refreshed_list_is_used_and_a_bad_one_changes_nothing(cli, publish):
    def rates(model):
        return json.loads(cli("prices", model, "--json").stdout)["rates"]

    assert rates("claude-new") is None
    url = publish({"units": {}, "providers": FEED})
    cli("prices", "--refresh", "--url", url)
    assert "(File not found)" in cli("prices", "--refresh", "--url", f"{url}x", status=1).stderr
    assert "unchanged" in cli("prices", "--refresh", "--url", publish({"a": 1}), status=1).stderr
    assert rates("claude-new")["input"] == 7
    assert rates("gpt-5")["input"] == 1.25


def test_the_list_is_in_the_format_that_the_package_downloads(publish):
    providers = [p | {"name": p["id"]} for p in json.loads(BUNDLED.read_text())["providers"]]
    fetched = UpdatePrices(url=publish(providers)).fetch()
    assert sum(len(provider.models) for provider in fetched.providers) > 2000
