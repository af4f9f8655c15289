"""Each fault, against a real recorder process."""

import json
import random
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import duckdb
import msgspec
import pytest

from observer.fingerprint.key import load_key
from observer.model.observation import SECOND
from observer.model.traffic import Loss
from observer.store import salvage, spool
from observer.store.store import Store
from observer.wire.frames import frame
from tests.observer.store.processes import exchange, unavailable
from tests.observer.store.samples import ALL, KEY, bytes_under, call
from tests.support.sidecar import eventually


def names(store):
    return sorted(store.snapshot().load(ALL).calls.response_id.tolist())


def moved_by_the_recorder(store):
    """Without the help of a reader, which would empty the spool itself."""
    return eventually(lambda: store.database.path.exists() and not spool.files(store.home))


def test_calls_appear_while_it_runs_and_identical_ones_all_count(start_recorder, store):
    recorder, same = start_recorder(), exchange()
    recorder.send(same, same, same)
    moved_by_the_recorder(store)
    assert names(store) == ["msg"] * 3
    for number in (signal.SIGTERM, signal.SIGINT):
        recorder.process.send_signal(number)
    recorder.send(same)
    recorder.finish()
    assert not spool.files(store.home)
    assert (names(store), recorder.stderr) == (["msg"] * 4, "")


def test_no_text_or_credential_reaches_the_spool_or_the_store(start_recorder, store):
    recorder = start_recorder()
    with store.database.exclusive():
        recorder.send(exchange(text="PLANTED-1", credential="PLANTED-2"))
        assert spool.size(store.home)
        assert b"PLANTED" not in bytes_under(store.home)
        assert {path.stat().st_mode & 0o077 for path in store.home.rglob("*")} == {0}
    recorder.finish()
    assert names(store) == ["msg"]
    assert b"PLANTED" not in bytes_under(store.home)


def test_every_loss_is_counted_with_its_time(start_recorder, store):
    recorder, began = start_recorder(), time.time() * SECOND
    recorder.send({"queue_full": 5, "recorder_died": 1}, {"queue_full": 5})
    recorder.write(frame(b"PLANTED: not an exchange"))
    recorder.write(frame(b"cut short")[:-2])
    recorder.finish()
    losses = store.snapshot().losses(ALL)
    assert sorted(loss.count for loss in losses) == [1, 1, 5, 5]
    assert all(began <= loss.at <= time.time() * SECOND for loss in losses)
    assert "PLANTED" not in f"{losses} {recorder.stderr}"


def test_a_reader_that_keeps_the_lock_causes_no_drop(start_recorder, store):
    store.add([call(0)], load_key(store.home))
    recorder = start_recorder()
    with store.database.reading():
        recorder.send(*[exchange()] * 200)
        eventually(lambda: "Calls wait in the spool" in recorder.stderr)
        assert store.status().calls == 1
    moved_by_the_recorder(store)
    assert (store.status().calls, store.status().lost) == (201, 0)


def test_calls_held_up_by_another_program_are_reported_then_stored(start_recorder, store):
    store.add([call(0)], load_key(store.home))
    hold = "import duckdb, sys; db = duckdb.connect(sys.argv[1], True); print(flush=True); input()"
    command = [sys.executable, "-c", hold, store.database.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        recorder = start_recorder()
        recorder.send(exchange(), exchange())
        recorder.finish()
        (gap,) = store.snapshot().losses(ALL)
        assert (gap.count, "Another program has" in gap.reason) == (2, True)
        program.communicate(b"\n")
    assert (names(store), store.snapshot().losses(ALL)) == (["msg", "msg", "msg_0"], [])


@pytest.mark.parametrize("damage", ["garbage", "truncated", "empty", "foreign"])
def test_a_damaged_store_is_kept_and_counted_and_recording_goes_on(start_recorder, store, damage):
    path = store.database.path
    store.add([call(0)], load_key(store.home))
    if damage == "foreign":
        path.unlink()
        duckdb.connect(path).execute("CREATE TABLE other AS SELECT 1").close()
    else:
        good = path.read_bytes()
        path.write_bytes({"garbage": good[::-1], "truncated": good[:20_000], "empty": b""}[damage])
    damaged = path.read_bytes()
    recorder = start_recorder()
    recorder.send(exchange("during"))
    moved_by_the_recorder(store)
    (kept,) = salvage.damaged_copies(store.home)
    assert kept.read_bytes() == damaged
    assert (names(store), store.status().lost) == (["during"], 1)
    eventually(lambda: "was damaged" in recorder.stderr)


def test_it_starts_without_a_state_folder_and_resumes(start_recorder, tmp_path):
    (obstacle := tmp_path / "state").write_text("a file where a folder should be")
    store, missed = Store(obstacle / "home"), exchange("missed")
    recorder = start_recorder(home=store.home)
    recorder.send(missed, missed)
    assert recorder.stderr.count("not recorded") == 1
    obstacle.unlink()
    recorder.send(exchange("kept"))
    recorder.finish()
    (loss,) = store.snapshot().losses(ALL)
    assert (names(store), loss.count, loss.at) == (["kept"], 2, int(missed.started_at * SECOND))


def test_losses_that_can_never_be_saved_are_printed(start_recorder, tmp_path):
    (tmp_path / "file").touch()
    recorder = start_recorder(home=tmp_path / "file")
    recorder.send(exchange(), {"queue_full": 2})
    recorder.finish()
    assert "3 calls were not recorded" in recorder.stderr


def test_a_deleted_state_folder_is_made_again_with_a_matching_key(start_recorder, store):
    recorder = start_recorder()
    recorder.send(exchange("before"))
    moved_by_the_recorder(store)
    shutil.rmtree(store.home)
    recorder.send(exchange("after"))
    recorder.finish()
    store.add([call(0)], load_key(store.home))
    assert names(store) == ["after", "msg_0"]


def test_a_store_that_meets_a_new_key_goes_on_recording(start_recorder, store):
    store.add([call(0)], KEY)
    recorder = start_recorder()
    recorder.send(exchange())
    recorder.finish()
    status = store.status()
    assert (names(store), status.keys, status.lost) == (["msg", "msg_0"], 2, 0)


def test_a_short_key_is_refused_and_counted_and_the_store_still_reads(
    start_recorder, store, monkeypatch, cli
):
    store.add([call(0)], KEY)
    monkeypatch.setenv("CACHESHADOW_KEY", "x" * 31)
    recorder = start_recorder()
    recorder.send(exchange(), exchange())
    recorder.finish()
    assert recorder.stderr.count("CACHESHADOW_KEY has under 32 characters") == 1
    assert (names(store), store.status().lost) == (["msg_0"], 2)
    cli("summary")


def test_status_lines_tell_of_losses_and_of_what_waits_to_be_shipped(
    start_recorder, store, tmp_path
):
    (blocked := tmp_path / "file").touch()
    recorder = start_recorder("--status", "--ship", blocked / "out")
    recorder.write(frame(msgspec.msgpack.encode(exchange())) + frame(b"not an exchange"))
    recorder.finish()
    last = re.findall(rb"\{.*\}", recorder.process.stdout.read())[-1]
    status = json.loads(last)
    assert status["lost"] == 1
    assert 0 < time.time() - status["unshipped_since"] < 300
    assert "1 call was not shipped" in recorder.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("blocks", "text", "times"),
    [
        (36, "ab\n", 190_000),
        (10, "a\n", 990_000),
        (90_000, "a line of the usual kind, and more\n", 8),
        (1, '{"a": "' + "b" * 19 + '"}, ', 800_000),
    ],
    ids=["short lines", "shortest lines", "many blocks", "objects"],
)
def test_a_27_mb_prompt_keeps_it_under_512_mb(start_recorder, store, blocks, text, times):
    messages = [{"role": "user", "content": f"[{text * times}{at}]"} for at in range(blocks)]
    sent = exchange(label="x" * 100_000)
    sent.request_body = json.dumps({"model": "claude-sonnet-4-5", "messages": messages}).encode()
    assert len(sent.request_body) > 27e6
    recorder = start_recorder()
    recorder.send(sent)
    moved_by_the_recorder(store)
    status = Path(f"/proc/{recorder.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+)", status)[1]) < 500_000
    traffic = store.snapshot().load(ALL)
    assert (len(traffic.prompts), len(traffic.calls.label.at(0))) == (blocks, 256)


def test_kill_9_loses_and_repeats_no_acknowledged_call(start_recorder, store):
    rng, acknowledged = random.Random(1), []
    for life in range(5):
        recorder = start_recorder()
        recorder.send({})
        deadline = time.monotonic() + rng.uniform(0.3, 0.8)  # around its writes to the store
        while time.monotonic() < deadline:
            recorder.send(exchange(name := f"{life}-{len(acknowledged)}", text=name))
            acknowledged.append(name)
            time.sleep(0.005)
        recorder.kill()
    assert names(store) == sorted(acknowledged)


def test_a_spool_file_read_twice_or_torn_adds_each_record_once(store):
    writer = spool.SpoolWriter(store.home)
    for record in (call(0), Loss("queue_full", 2, 5), call(1)):
        writer.append(record, "a")
    writer.seal()
    (path,) = spool.files(store.home)
    contents = path.read_bytes()
    for left_by_a_crash in (contents[:-3], frame(b"\xc1") + contents, contents):
        path.write_bytes(left_by_a_crash)
        store.drain_spool()
    assert names(store) == ["msg_0", "msg_1"]
    losses = {loss.reason: loss.count for loss in store.snapshot().losses(ALL)}
    assert losses == {"queue_full": 2, "the spool was damaged": 1}


def test_the_spool_is_bounded_but_still_takes_counts(store, monkeypatch):
    monkeypatch.setattr(spool, "MAX_BYTES", 100)
    writer = spool.SpoolWriter(store.home)
    with pytest.raises(OSError, match="the spool is full"):
        writer.append(call(0), "a")
    for _ in range(5):
        writer.append(Loss("the spool is full", 1, 5))
    writer.seal()
    assert store.status().lost == 5


def test_two_recorders_write_while_others_read(start_recorder, store):
    recorders, seen, done = [start_recorder(), start_recorder()], [[], []], threading.Event()

    def read(counts):
        while not done.wait(0.02):
            counts.append(len(names(store)))
        counts.append(len(names(store)))

    readers = [threading.Thread(target=read, args=[counts]) for counts in seen]
    for reader in readers:
        reader.start()
    try:
        for number in range(100):
            recorders[number % 2].send(exchange(str(number)))
            time.sleep(0.015)
        for recorder in recorders:
            recorder.finish()
    finally:
        done.set()
        for reader in readers:
            reader.join()
    assert [(counts == sorted(counts), counts[-1]) for counts in seen] == [(True, 100)] * 2


def test_a_full_disk(tmp_path, pytestconfig):
    """The steps are in full_disk.py, since they need a mount namespace."""
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m tmpfs "$0" && "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], check=False).returncode:
        unavailable("needs user namespaces, to mount a small disk")
    steps = [sys.executable, "-m", "tests.observer.store.full_disk", tmp_path]
    subprocess.run([*mount, *steps], check=True, cwd=pytestconfig.rootpath)
