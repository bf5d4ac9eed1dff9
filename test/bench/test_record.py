"""What the benchmark does when it has only some kernels, or only one Triton."""

import dataclasses
import json

import pytest

import bench
import measure


@pytest.fixture
def one_triton(monkeypatch, tmp_path):
    monkeypatch.setitem(measure.PEERS, "3.9", [str(tmp_path / "absent")])
    measure.installed_peers.cache_clear()
    yield
    measure.installed_peers.cache_clear()


def test_a_missing_triton_is_left_out(one_triton):
    assert measure.installed_peers() == ["3.6"]


def test_recording_keeps_what_was_not_measured(one_triton, monkeypatch, tmp_path):
    before = json.loads(text := bench.RECORD.read_text())["rows"]
    monkeypatch.setattr(bench, "RECORD", tmp_path / "counts.json")
    bench.RECORD.write_text(text)
    figures = measure.Figures(dataclasses.replace(measure.Counts(**before[0]["dotptx"]), registers=1), measure.Times(1, 1))
    bench.save_record([bench.Row(before[0]["case"], before[0]["cc"], figures, {"3.6": figures})])
    before[0]["dotptx"]["registers"] = 1
    assert json.loads(bench.RECORD.read_text())["rows"] == before


def test_triton_writes_a_version_that_knows_the_target():
    assert [measure.ptx_version(cc) for cc in (80, 120, 121, 110)] == [87, 87, 88, 90]
