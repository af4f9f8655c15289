"""The real Claude Code prints a run, and the sidecar sees the same calls."""

import json
import os
import subprocess

from tests.frameworks.test_receive import caching_provider
from tests.support.sidecar import Served
from tests.support.upstream import Upstream


def test_a_resumed_session_with_a_compaction_gives_the_sidecars_tokens(environments, tmp_path, cli):
    program = environments["node"] / "node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs"
    command = ["node", program, "--model=claude-sonnet-4-5", "--output-format=stream-json"]
    (printed := tmp_path / "printed").mkdir()
    with Upstream(caching_provider) as upstream, Served(tmp_path / "home", upstream.url) as sidecar:
        settings = {
            "PATH": os.environ["PATH"],
            "HOME": str(tmp_path),
            "ANTHROPIC_BASE_URL": f"{sidecar.url}/anthropic",
            "ANTHROPIC_API_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        for turn, asked in enumerate((["Hi"], ["-c", "/compact"], ["-c", "Go on"])):
            output = subprocess.check_output(
                [*command, "--verbose", "-p", *asked],
                env=settings,
                cwd=tmp_path,
                stdin=subprocess.DEVNULL,
            )
            (printed / str(turn)).write_bytes(output)
        sidecar.stop()

    def run(*arguments):
        return cli(*arguments, env=os.environ | {"CACHESHADOW_HOME": str(tmp_path / "home")}).stdout

    def tokens(*files):
        return json.loads(run("summary", "--json", *files))["tokens"]

    live = tokens()
    assert live["cache_read"] > 2 * 3000 and tokens(printed) == live
    run("import", printed)
    assert tokens() == live
