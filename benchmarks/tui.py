"""How soon `cacheshadow tui` paints and answers keys, in a real terminal device.

    python -m benchmarks.tui [--requests N] [--home DIR]

Each time runs from a key, or from starting the command, until the words that answer it have been
written to the terminal. `--home` keeps the store in DIR, and uses the one there if there is one.
"""

import argparse
import os
import pty
import select
import sys
import tempfile
import termios
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.running import cpu_seconds, report
from benchmarks.synthetic import build_store
from observer.store.answers import drop_answers
from observer.store.store import Store

PATIENCE = 120
MOVES = 40
ENTER, BACK = "\r", "\x7f"


class Terminal:
    def __init__(self, home: Path, bytecode: Path) -> None:
        environment = os.environ | {
            "CACHESHADOW_HOME": str(home),
            "TERM": "xterm-256color",
            "PYTHONPYCACHEPREFIX": str(bytecode),
            "PYTHONDONTWRITEBYTECODE": "",
        }
        self.device, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 80))
        self.drawn, self.started = b"", time.monotonic()
        self.process = psutil.Popen(
            [sys.executable, "-P", "-m", "cacheshadow", "tui"],
            env=environment,
            cwd=bytecode.parent,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.kill()

    def quit(self) -> float:
        self.press("q", "")
        began = time.monotonic()
        while self.process.poll() is None:
            self.read(0.01)
        return time.monotonic() - began

    def read(self, wait: float) -> bool:
        if ready := bool(select.select([self.device], [], [], wait)[0]):
            self.drawn += os.read(self.device, 1 << 16)
        return ready

    def wait_for(self, words: str, since: float) -> float:
        while words.encode() not in self.drawn:
            if not self.read(1) and time.monotonic() - since > PATIENCE:
                raise TimeoutError(words)
        return time.monotonic() - since

    def press(self, keys: str, answer: str) -> float:
        while self.read(0.1):
            pass
        self.drawn = b""
        os.write(self.device, keys.encode())
        return self.wait_for(answer, time.monotonic())

    def moves(self, first_row: int) -> list[float]:
        return [self.press("j", f"{row + 1} of ") for row in range(first_row, first_row + MOVES)]

    def usage(self) -> str:
        processes = [self.process, *self.process.children()]
        memory = sum(process.memory_info().rss for process in processes) / 2**20
        return f"({cpu_seconds(*processes):.1f} CPU s, {memory:,.0f} MiB)"


def measure(terminal: Terminal, requests: int) -> None:
    start, everything = terminal.started, f"{requests:,} requests"
    report("first paint", terminal.wait_for("Overview", start), note=terminal.usage())
    report("first figures", terminal.wait_for("You pay", start))
    report("all figures", terminal.wait_for(everything, start), note=terminal.usage())
    report("to the requests tab, first time", terminal.press("4", "1 of "))
    report("next row", *terminal.moves(1))
    report("last row, opened", terminal.press("G" + ENTER, "Estimates"))
    report("its session", terminal.press("t", "▲"))
    for key, name, words in (
        ("2", "findings", "Saving"),
        ("3", "workloads", "Reuse gaps"),
        ("5", "groups", "By model"),
        ("1", "overview", "You pay"),
        ("4", "requests", "Tokens"),
    ):
        report(f"to the {name} tab", terminal.press(key, words))
    report("sort by workload, first row opened", terminal.press("s" + ENTER, "Estimates"))
    terminal.press(BACK, "Tokens")
    report("filter by a word", terminal.press("ftriage" + ENTER, "volatile_text"))
    terminal.press("r", "")
    report("next row, while replaying", *terminal.moves(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--home", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = (options.home or Path(scratch, "home")).absolute()
        requests = Store(home).status().calls or build_store(home, options.requests).status().calls
        print(f"{requests:,} requests; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        bytecode = Path(scratch, "bytecode")
        with Terminal(Path(scratch, "empty"), bytecode) as terminal:  # a first run compiles
            terminal.wait_for("No traffic", terminal.started)
            terminal.quit()
        drop_answers(home)
        with Terminal(home, bytecode) as terminal:
            measure(terminal, requests)
            report("quit", terminal.quit())


if __name__ == "__main__":
    main()
