import re
import shutil
import socket
import subprocess
import sys
import time

import duckdb
import pytest

from observer.errors import UserError
from observer.fleet import shipment_format
from observer.fleet.destinations import destination
from observer.fleet.shipment_format import ends_before
from observer.fleet.shipments import is_shipment, open_source
from observer.fleet.shipping import Shipper
from observer.model.traffic import Loss, Window
from observer.store.pruning import Selection, prune
from observer.store.store import Store
from tests.observer.store.processes import exchange
from tests.observer.store.samples import ALL, HOUR, KEY, START, block, call, loaded, varied_calls
from tests.support.sidecar import eventually


def ship(store, dest):
    return [shipment.calls for shipment in Shipper(store, str(dest)).ship()]


def rows(folder):
    """As another program counts them, with no help from our reader."""
    return duckdb.sql(f"SELECT count(*), count(DISTINCT id) FROM '{folder}/*/*.parquet'").fetchall()


def test_only_new_calls_are_shipped_and_never_their_text(store, dest, cli):
    store.add([call(0, blocks=[block(0, "PLANTED"), block(1)])], KEY)
    assert cli("ship", dest).stdout.startswith("Shipped 1 call to ")
    assert cli("ship", dest).stdout.startswith("Nothing new")
    store.add([call(1)], KEY, [Loss("queue_full", 2, START)])
    assert ship(store, dest) == [1]
    store.add([], KEY, [Loss("queue_full", 3, START + 1)])
    assert ship(store, dest) == [0]
    assert is_shipment(dest)
    source = open_source(dest)
    assert loaded(source) == [call(0), call(1)]
    assert sorted(loss.count for loss in source.losses(ALL)) == [2, 3]
    second = sorted(destination(dest).names())[-1]
    assert loaded(open_source(f"{dest}/{second}")) == [call(1)]  # complete in itself


def test_no_text_is_in_the_file(store, tmp_path):
    store.add([call(0, blocks=[block(0, "PLANTED")])], KEY)
    ship(store, tmp_path / "out")
    (file,) = (tmp_path / "out").glob("*/*.parquet")
    contents = [
        duckdb.sql(f"FROM {how}('{file}')") for how in ("read_parquet", "parquet_kv_metadata")
    ]
    assert "PLANTED" not in str([each.fetchall() for each in contents])


def test_files_outside_the_window_are_never_opened(store, dest, tmp_path):
    calls = [call(day, started_at=START + day * 24 * HOUR) for day in range(3)]
    for each in calls:
        store.add([each], KEY)
        ship(store, dest)
    (junk := tmp_path / "junk").write_bytes(b"not Parquet at all")
    first, _, last = sorted(destination(dest).names())
    for name in (first, last):
        destination(dest).put(name, junk)
    assert len(list(destination(dest).names(ends_before(calls[1].started_at)))) == 2
    window = Window(START + HOUR, START + 47 * HOUR)
    assert loaded(open_source(dest, window), window) == [calls[1]]
    assert not open_source(dest, window).set_aside
    assert len(open_source(dest).set_aside) == 2


def test_a_source_ignores_later_shipments_and_survives_without_its_downloads(store, dest):
    store.add([call(0)], KEY)
    ship(store, dest)
    source = open_source(dest)
    store.add([call(1)], KEY)
    ship(store, dest)
    shutil.rmtree(source.shelf._folder)  # as on a worker on another machine
    assert loaded(source) == [call(0)]


def test_a_stray_key_is_set_aside_named_and_counted(store, tmp_path, cli):
    dest = tmp_path / "out"
    (other := Store(tmp_path / "other")).add([call(5), call(6)], b"another key")
    store.add(calls := [call(0), call(1), call(2)], KEY)
    ship(other, dest)
    (stray,) = dest.glob("*/*")
    assert "different fingerprint key" in cli("ship", dest).stderr
    source = open_source(str(dest))
    (loss,) = source.losses(ALL)
    assert (loaded(source), loss.count, loss.where) == (calls, 2, str(stray))
    assert "different fingerprint key" in cli("summary", dest, "--json").stdout


def test_a_store_with_two_keys_ships_each_in_its_own_files(store, tmp_path):
    for number, key in enumerate((KEY, KEY, b"another key", KEY)):
        store.add([call(number)], key)
    assert ship(store, tmp_path / "out") == [2, 1, 1]
    assert loaded(open_source(str(tmp_path / "out"))) == [call(0), call(1), call(3)]


@pytest.mark.parametrize("fault", ["flipped bit", "cut short", "empty", "renamed and overwritten"])
def test_a_broken_file_is_set_aside_named_and_counted(store, tmp_path, cli, fault):
    dest = tmp_path / "out"
    for first in (0, 2, 4):
        store.add([call(first), call(first + 1)], KEY)
        ship(store, dest)
    broken = sorted(dest.glob("*/*"))[1]
    data = bytearray(broken.read_bytes())
    if fault == "flipped bit":
        data[40] ^= 1
    elif fault == "renamed and overwritten":
        broken, data[4:600] = broken.rename(dest / "copy.parquet"), bytes(596)
    broken.write_bytes({"cut short": data[:-9], "empty": b""}.get(fault, data))
    source = open_source(str(dest))
    (loss,) = source.losses(ALL)
    assert loaded(source) == [call(number) for number in (0, 1, 4, 5)]
    assert (loss.where, loss.count) == (str(broken), 1 if fault in ("cut short", "empty") else 2)
    assert "damaged" in cli("summary", dest, "--json").stdout


def test_shipments_are_private_whatever_the_umask(store, tmp_path, cli):
    store.add([call(0)], KEY)
    cli("ship", dest := tmp_path / "out", umask=0)
    assert [path.stat().st_mode & 0o077 for path in (dest, *dest.rglob("*"))] == [0, 0, 0]


def test_being_killed_halfway_repeats_and_loses_nothing(store, tmp_path, monkeypatch):
    monkeypatch.setattr("observer.store.store.CALLS_A_BATCH", 2)
    calls, dest = [call(number) for number in range(24)], tmp_path / "out"
    store.add(calls[:22], KEY)
    small_files = (
        "import observer.store.store, cacheshadow.cli as c; observer.store.store.CALLS_A_BATCH = 2"
    )
    command = [sys.executable, "-P", "-c", f"{small_files}; c.main()", "ship", dest]
    for files in (1, 3):
        with subprocess.Popen(command) as shipper:
            while len(list(dest.glob("*/*.parquet"))) < files and shipper.poll() is None:
                time.sleep(0.002)
            shipper.kill()
    store.add(calls[22:], KEY)
    assert 2 <= sum(ship(store, dest)) <= 18
    assert (rows(dest), loaded(open_source(str(dest)))) == ([(24, 24)], calls)


def test_a_copied_or_pruned_store_goes_on_where_it_left_off(store, tmp_path):
    dest = tmp_path / "out"
    store.add([call(0)], KEY)
    ship(store, dest)
    copy = Store(shutil.copytree(store.home, tmp_path / "copy"))
    prune(store, Selection())
    store.add([call(1)], KEY)
    copy.add([call(2)], KEY)
    assert (ship(store, dest), ship(copy, dest), rows(dest)) == ([1], [1], [(3, 3)])
    assert ship(copy, tmp_path / "second destination") == [2]


def test_the_recorder_ships_as_it_goes_and_when_it_stops(start_recorder, dest):
    recorder = start_recorder("--ship", dest)
    recorder.send(exchange("first"))
    eventually(lambda: list(destination(dest).names()))
    recorder.send(exchange("last"))
    recorder.finish()
    assert [each.response_id for each in loaded(open_source(dest))] == ["first", "last"]


def test_a_bucket_that_hangs_or_refuses_does_not_hold_up_recording(
    start_recorder, store, use_endpoint, cli, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        use_endpoint(f"http://127.0.0.1:{silent.getsockname()[1]}")
        recorder = start_recorder("--ship", "s3://fleet/calls")
        recorder.send(exchange())
        with silent.accept()[0]:
            recorder.send(*[exchange()] * 20)
            eventually(lambda: store.status().calls == 21)
    recorder.finish()
    assert "Not shipped: Can't use s3://fleet/calls" in recorder.stderr
    assert cli("ship", "s3://fleet/calls", status=1).stderr.count("\n") == 1
    assert ship(store, tmp_path / "out") == [21]


@pytest.mark.parametrize("mistake", ["bucket", "secret"])
def test_a_wrong_bucket_or_secret_gets_one_line(bucket, monkeypatch, mistake):
    if mistake == "secret":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(UserError, match="Check the bucket's name") as raised:
        open_source(bucket if mistake == "secret" else "s3://missing/calls")
    assert "\n" not in str(raised.value)
    assert "mistyped" not in str(raised.value)


def test_what_is_not_a_shipment_is_named(store, tmp_path, monkeypatch, cli):
    (logs := tmp_path / "logs").mkdir()
    duckdb.sql(f"COPY (SELECT 1) TO '{logs}/other.parquet'")
    assert not is_shipment(str(logs))
    with pytest.raises(UserError, match=r"other\.parquet: a file wasn't written by"):
        open_source(str(logs / "other.parquet"))
    store.add([call(0)], KEY)
    assert "s3://BUCKET" in cli("ship", "gs://bucket", status=1).stderr
    assert "other.parquet" in cli("ship", logs / "other.parquet", status=1).stderr
    monkeypatch.setattr(shipment_format, "VERSION", shipment_format.VERSION + 1)
    ship(store, tmp_path / "future")
    with pytest.raises(UserError, match="newer cacheshadow"):
        open_source(str(tmp_path / "future"))


def test_the_sql_in_the_manual_runs(store, tmp_path, monkeypatch, pytestconfig):
    store.add(varied_calls(20), KEY)
    ship(store, tmp_path / "shipped")
    manual = (pytestconfig.rootpath / "docs" / "fleet.md").read_text()
    monkeypatch.chdir(tmp_path)
    answers = [duckdb.sql(query).fetchall() for query in re.findall(r"```sql([^`]*)", manual)]
    assert answers
    assert all(answers)
