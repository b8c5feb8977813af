"""What `evaluate` writes, and what is left of a run that is cut short."""

import csv
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import mjxshift
from mjxshift import UsageError
from mjxshift.evaluation import evaluate
from mjxshift.evaluation.run import batches
from mjxshift.evaluation.run.journal import JOURNAL
from tests.toys import Countdown, countdown_lengths, grid_of, idle, scale, shift

MARKUP, FORMULA = "<script>document.title='run'</script>$x_$", "=SUM(1,2)"
DRAWN = shift("dynamics", "uniform", param="pay", low=1, high=2)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    grid = grid_of(
        line=[scale("pay", [0.5, 2, 3])],
        plane=[scale("pay", [1, 2]), scale("poison", [1, 2])],
        **{MARKUP: [scale("pay", 0.1)], FORMULA: [DRAWN]},
    )
    return mjxshift.evaluate(Countdown, idle, grid, 12, seed=3, out=folder), folder


def test_a_result_opens_whole(written):
    result, folder = written
    opened = mjxshift.load_result(folder)
    assert (opened.run, list(opened)) == (result.run, list(result))
    for name, one in result.items():
        assert opened[name].condition.as_mapping() == one.condition.as_mapping()
        assert opened[name].columns.keys() == one.columns.keys()
        for column, values in one.columns.items():
            np.testing.assert_array_equal(opened[name].columns[column], values)
    assert opened.metrics == result.metrics
    stored = json.loads((folder / "results.json").read_bytes())["conditions"]["nominal"]
    assert stored["returns"] == countdown_lengths(3, 12).tolist()
    assert stored["return_mean"] == np.mean(stored["returns"]) and stored["n_episodes"] == 12
    assert not list(folder.glob("journal*"))


def test_the_csv_has_every_episode_with_its_draws_and_no_formula(written):
    result, folder = written
    with (folder / "episodes.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 12 * len(result)
    drawn = [row for row in rows if row["condition"] == f"'{FORMULA}"]
    (column,) = (name for name in rows[0] if name.startswith("dynamics/uniform/pay"))
    assert [int(row["seed"]) for row in drawn] == list(range(3, 15))
    for row in drawn:
        assert float(row["return"]) == pytest.approx(float(row[column]) * int(row["length"]), 1e-5)


def test_a_data_frame_has_a_row_for_each_episode(written):
    pytest.importorskip("pandas")
    frame = written[0].frame()
    assert frame.groupby("condition")["return"].mean()["nominal"] == countdown_lengths(3, 12).mean()


def test_the_report_stands_alone_and_its_figures_are_saved(written):
    page = (written[1] / "report.html").read_text("utf-8")
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert page.index("&lt;script&gt;") < page.index("<img")
    assert len(list(written[1].glob("figures/*.pdf"))) == page.count("<img") >= 4


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_fits_a_narrow_browser_and_runs_no_name(written, tmp_path):
    probe = """<script>onload = () => document.body.innerText = JSON.stringify({
        title: document.title, text: document.body.innerText.includes("<" + "script>document"),
        overflow: document.documentElement.scrollWidth - innerWidth,
        broken: [...document.images].filter(image => !image.naturalWidth).length})</script>"""
    page = (written[1] / "report.html").read_text("utf-8")
    # The page's own policy forbids scripts, so without it an unescaped name would show itself.
    page = re.sub(r"<meta http-equiv[^>]*>", "", page)
    (tmp_path / "page.html").write_text(page + probe, "utf-8")
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
        --disable-background-networking --disable-component-update --window-size=500,800""".split()  # noqa: SIM905
    flags += [f"--user-data-dir={tmp_path}/profile"] + ["--no-sandbox"] * (os.geteuid() == 0)
    shown = subprocess.run(
        ["chromium", *flags, (tmp_path / "page.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=300,
    )
    found = json.loads(re.search(r'\{"title".*?\}', shown.stdout)[0])
    assert found["text"] and found["title"] != "run"
    assert found["overflow"] <= 0 and found["broken"] == 0


def test_a_result_is_not_overwritten_unasked(written):
    with pytest.raises(UsageError, match=r"results\.json exists"):
        mjxshift.evaluate(Countdown, idle, grid_of(), out=written[1])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: '{"conditions": {}}', "not written by"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "upgrade"),
        (lambda text: text.replace('"episodes": 12', '"episodes": 13'), "damaged"),
    ],
)
def test_a_truncated_or_foreign_result_is_refused(written, spoil, message, tmp_path):
    text = (written[1] / "results.json").read_text("utf-8")
    (tmp_path / "results.json").write_text(spoil(text), "utf-8")
    with pytest.raises(UsageError, match=message):
        mjxshift.load_result(tmp_path)


def hop(folder, **changes):
    grid = grid_of(drawn=[shift("dynamics", "uniform", param="gravity", low=0.5, high=1.5)])
    return mjxshift.evaluate("Hopper-v5", "sb3", grid, 40, out=folder, batch_size=16, **changes)


@pytest.mark.slow
def test_a_run_cut_at_any_byte_resumes_to_the_same_episodes(tmp_path, monkeypatch):
    def interrupt(result, folder):
        raise KeyboardInterrupt

    whole, journal = hop(None), tmp_path / JOURNAL
    monkeypatch.setattr(evaluate, "write_folder", interrupt)
    with pytest.raises(KeyboardInterrupt):
        hop(tmp_path)
    lines = journal.read_bytes()
    with pytest.raises(UsageError, match="unfinished run with another seed"):
        hop(tmp_path, seed=1)
    monkeypatch.setattr(evaluate, "write_folder", lambda result, folder: None)
    for cut in (10, *np.random.default_rng(0).integers(len(lines), size=3), len(lines)):
        if cut == len(lines):
            monkeypatch.setattr(batches, "BatchPrograms", None)
        journal.write_bytes(lines[:cut])
        resumed = hop(tmp_path)
        for name, one in whole.items():
            for column, values in one.columns.items():
                np.testing.assert_array_equal(resumed[name].columns[column], values)


def test_a_full_disk_ends_in_a_message_and_loses_nothing(tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(evaluate, "write_folder", lambda result, folder: None)
    arguments = (Countdown, idle, grid_of(), 2000, 0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(UsageError, match="What has finished is kept"):
            mjxshift.evaluate(*arguments, out=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / JOURNAL).stat().st_size == 20_000
    resumed = mjxshift.evaluate(*arguments, out=tmp_path)
    np.testing.assert_array_equal(resumed["nominal"].returns, countdown_lengths(0, 2000))


def test_a_run_begun_with_overwrite_resumes_unless_its_task_has_changed(tmp_path, monkeypatch):
    def interrupt(result, folder):
        raise KeyboardInterrupt

    def run(task, **options):
        mjxshift.evaluate(task, idle, grid_of(), 4, out=tmp_path, **options)

    monkeypatch.setattr(evaluate, "write_folder", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(Countdown(), overwrite=True)
    monkeypatch.setattr(batches, "BatchPrograms", None)
    with pytest.raises(KeyboardInterrupt):
        run(Countdown(), overwrite=True)
    with pytest.raises(UsageError, match="another task"):
        run(Countdown(longest=5))


def test_a_data_frame_repeats_a_swept_list_in_every_row():
    pytest.importorskip("pandas")
    bias = shift("observation", "shift", shift={"values": [[1, 2], [3, 4]], "name": "bias"})
    frame = mjxshift.evaluate(Countdown, idle, grid_of(biased=[bias]), 2).frame()
    assert frame["bias"].tolist()[2:] == [[1, 2], [1, 2], [3, 4], [3, 4]]
