"""The tables and curves of a paper, from run folders that are written down."""

import itertools
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import mjxshift
from mjxshift.evaluation.compare import learning_curves
from mjxshift.evaluation.compare.paper_tables import paper_tables
from mjxshift.evaluation.compare.pictures import training_ranges
from mjxshift.evaluation.compare.ranges import is_inside
from mjxshift.evaluation.compare.splits import SEEN, UNTOLD
from mjxshift.evaluation.compare.trainings import TrainingRecord
from mjxshift.evaluation.report.table import latex, markdown
from mjxshift.evaluation.report.variables import variable_name
from mjxshift.evaluation.results.files import write_results
from mjxshift.grids.conditions import Condition
from mjxshift.policies.identity import policy_identity
from mjxshift.policies.policy import ConstantPolicy
from tests.evaluation.made_up import condition, result
from tests.toys import scale, shift

QUARTILES = {0.7: 3, 0.8: 2, 0.9: 1, 1.1: "Q1", 1.2: 2.0}
PROGRESS = "steps,episodes,mean_return\n100,0,\n200,1,10\n400,3,30\n"
NUMBERS = itertools.count()


def uniform(low, high, param="gravity", **more):
    return shift("dynamics", "uniform", param=param, low=low, high=high, **more)


def evaluated(level, task="toy", policy="policy", splits=()):
    """It scores `level` times the factor."""

    def one(name, factor, labels=None, shifts=None):
        return condition(name, [level * factor] * 2, labels, shifts, (0, 100))

    conditions = [one("nominal", 1)]
    for factor, quartile in QUARTILES.items():
        labels = {"axis": "g", "severity": factor, "quartile": quartile}
        labels |= {"split": splits[factor]} if factor in splits else {}
        conditions.append(one(f"g{factor}", factor, labels, [scale("gravity", factor)]))
    return result(*conditions, task=task, policy=policy)


def trained(folder, level, shifts=(), algo="ppo", files=(), **more):
    policy = ConstantPolicy(np.array([next(NUMBERS)], np.float32))
    mjxshift.save_policy(policy, folder / "policy.safetensors", task="toy")
    write_results(evaluated(level, policy=policy_identity(policy, None).digest, **more), folder)
    config = {"algo": algo, "steps": 2_007_040, "task": "toy", "shifts": list(shifts)}
    for name, text in {"config.json": json.dumps(config), **dict(files)}.items():
        (folder / name).write_text(text, "utf-8")
    return folder


def values(comparison, row, field="value"):
    return [getattr(score, field) for score in comparison.scores["toy"][row].values()]


def test_quartiles_are_the_means_of_their_conditions():
    comparison = mjxshift.compare({"m": evaluated(100)})
    found = {row["axis"]: row["value"] for row in comparison.table}
    expected = {"nominal": 100, "g": 94, "all shifts": 94, "Q1": 100, "Q2": 100, "Q3": 70}
    assert found == pytest.approx(expected)
    assert [*comparison.axes["toy"]] == [*comparison.bases["toy"]] == ["nominal", "g", "all shifts"]
    (panel,) = paper_tables(comparison)["table"].panels
    assert panel.columns == ["Method", "n", "Nominal", "Q1", "Q2", "Q3", "All shifts"]


def test_the_best_and_its_ties_are_bold_and_an_absent_figure_is_not():
    def run(level, **more):
        return result(condition("nominal", [level] * 2, anchors=(0, 100), **more))

    methods = {"a": run(-5.01), "b": run(-5.04), "c": run(-6), "d": run(9, diverged=[1, 1])}
    table = paper_tables(mjxshift.compare(methods))["table"]
    assert re.findall(r"\| (\w) \| 1 \| \*\*-5\.0\*\*", markdown([table], [])) == ["a", "b"]
    assert latex(table, []).count(r"\textbf") == 2


def test_all_methods_share_the_splits_and_one_that_saw_the_test_is_marked(tmp_path):
    methods = {
        "plain": trained(tmp_path / "plain", 10),
        "narrow": trained(tmp_path / "narrow", 20, [uniform(0.9, 1.1)]),
        "wider": trained(tmp_path / "wider", 30, [uniform(0.8, 1.1)]),
        "all": trained(tmp_path / "all", 90, [uniform(0.5, 1.5)]),
        "adr": trained(tmp_path / "adr", 1, [uniform(0.9, 1.1)], "adr"),
        "unknown": evaluated(2),
    }
    comparison = mjxshift.compare(methods)
    runs = comparison.tasks["toy"]
    assert runs.groups.splits == {"train split": ["g0.9", "g1.1"], "test split": ["g0.7", "g1.2"]}
    assert "g0.8" in runs.groups.notes[0]
    levels = np.array([10, 20, 30, 90, 1, 2])
    assert values(comparison, "test split") == pytest.approx(levels * 0.95)
    assert values(comparison, "test split", "mark") == ["", "", "", SEEN, "", UNTOLD]
    assert values(comparison, "test split", "is_best") == [False, False, True, False, False, False]
    shaded = training_ranges(comparison, "toy", list(runs.conditions.values())[1:])
    assert list(shaded.values()) == [(0.5, 1.5), (0.8, 1.1), (0.9, 1.1)]
    rows = paper_tables(comparison)["table"].panels[0].rows
    assert [cell.text for cell in rows[0][:4]] == ["plain", "none", "2M", "1"]
    assert re.fullmatch(r".0\.9.1\.1", rows[1][1].text)


def test_shifts_that_grew_have_passed_through_the_weaker_ones(tmp_path):
    def splits(algo):
        folder = trained(tmp_path / algo, 1, [uniform(0.65, 0.75)], algo)
        return mjxshift.compare({"m": folder}).tasks["toy"].groups.splits

    assert splits("ppo")["test split"] == ["g0.8", "g0.9", "g1.1", "g1.2"]
    assert splits("adr") == {"train split": ["g0.7"], "test split": ["g1.1", "g1.2"]}


def test_counts_follow_the_order_of_the_columns():
    a, b, other_b = evaluated(1, "a"), evaluated(2, "b"), evaluated(3, "b")
    (panel,) = paper_tables(mjxshift.compare({"m": [a, b], "n": [b, other_b, a]}))["table"].panels
    assert [group for group, _ in panel.spans][1:3] == ["a", "b"]
    assert [row[1].text for row in panel.rows] == ["1", "1/2"]


def test_labels_go_before_ranges_and_without_either_there_are_no_splits(tmp_path):
    labelled = trained(tmp_path / "a", 1, [uniform(0.9, 1.1)], splits={0.7: "train", 1.1: "test"})
    splits = mjxshift.compare({"m": labelled}).tasks["toy"].groups.splits
    assert splits == {"train split": ["g0.7", "g0.9"], "test split": ["g1.1", "g0.8", "g1.2"]}
    assert json.loads((labelled / "results.json").read_bytes())["version"] == 2
    assert not mjxshift.compare({"m": trained(tmp_path / "b", 1)}).tasks["toy"].groups.splits


def test_a_split_is_train_or_test():
    with pytest.raises(mjxshift.UsageError, match="'split' is train or test, not 'tset'"):
        mjxshift.evaluate("Pendulum-v1", None, {"grid": [{"name": "a", "split": "tset"}]})


def test_the_training_of_another_policy_is_not_taken(tmp_path):
    folder = trained(tmp_path, 1, [uniform(0.9, 1.1)])
    assert mjxshift.compare({"m": folder / "results.json"}).table[0]["steps"] == 2_007_040
    again = ConstantPolicy(np.array([-1], np.float32))
    mjxshift.save_policy(again, folder / "policy.safetensors", overwrite=True)
    assert mjxshift.compare({"m": folder / "results.json"}).table[0]["steps"] is None


NOISE = shift("observation", "gauss", sigma=0.1)
TORSO = uniform(0.5, 2, "body_mass", index="torso")


@pytest.mark.parametrize(
    ("training", "tested", "inside"),
    [
        ([uniform(0.9, 1.1)], [scale("gravity", 1.1000000000000003)], True),
        ([uniform(0.9, 1.1)], [scale("gravity", "1.05", index=2)], True),
        ([shift("dynamics", "uniform", param="gravity")], [scale("gravity", 1.2)], True),
        ([uniform(0.9, 1.1)], [scale("gravity", 1.2)], False),
        ([uniform(0.9, 1.1)], [scale("gravity", 1.05), NOISE], False),
        ([uniform(0.9, 1.1)], [uniform(1, 1.5)], None),
        ([uniform(0.9, 1.1)], [scale("gravity", 1, operation="add")], None),
        ([uniform(0.9, 1.1) | {"schedule": {"kind": "x"}}], [scale("gravity", 1.05)], None),
        ([uniform(0.9, 1.1)] * 2, [scale("gravity", 1.2)], None),
        ([shift("dynamics", "gauss", param="gravity")], [scale("gravity", 1.05)], None),
        ([TORSO], [scale("body_mass", 1.5, index="foot")], False),
        ([TORSO], [scale("body_mass", 1.5, index="base")], None),
        ([TORSO], [scale("body_mass", 1.5, index="all")], None),
        ([TORSO], [scale("body_density", 1.5, index="torso")], None),
        ([TORSO, scale("gravity", 2)], [scale("body_mass", 1.5, index="torso")], False),
        ([NOISE], [NOISE], True),
        ([NOISE], [shift("observation", "gauss", sigma=0.05)], None),
        ([], [scale("gravity", 1)], None),
        ([], [shift("action", "gauss", sigma=0.05)], None),
    ],
)
def test_a_range_is_told_only_where_it_is_plain(training, tested, inside):
    record = TrainingRecord(1, tuple(training), attacked=("action",))
    assert is_inside(record, Condition("c", tuple(tested))) is inside


def test_a_learning_curve_weighs_episodes_and_covers_the_steps_of_all_runs():
    def line(steps, episodes, returns):
        columns = {"steps": steps, "episodes": episodes, "mean_return": returns}
        return learning_curves.training_line({k: np.array(v, float) for k, v in columns.items()})

    one = line([100, 199, 200, 400], [0, 1, 3, 1], [np.nan, 4, 8, 27])
    other = line([100, 300, 900], [1, 1, 1], [0, 10, 70])
    assert line([100], [0], [np.nan]) is None
    band = learning_curves.across_runs([one, other], "std")
    np.testing.assert_allclose(band.steps, [200, 300, 400])
    np.testing.assert_allclose(band.values, np.mean([[7, 17, 27], [5, 10, 20]], 0))
    np.testing.assert_allclose(band.bounds[:, 1] - band.values, np.array([2, 7, 7]) / np.sqrt(2))


def test_a_held_out_mean_leaves_out_no_diverged_condition():
    rows = [[1, 1, 5, 9], [1, 0, 5, 2], [1, 0, 5, 4], [1, 0, 0, np.nan], [2, 0, 5, 8]]
    table = np.transpose([*rows, [2, 0, 5, np.nan]])
    columns = dict(zip(("steps", "nominal", "episodes", "score"), table, strict=True))
    np.testing.assert_equal(learning_curves.held_out_line(columns, False, "score")[1], [3, np.nan])


@pytest.mark.parametrize(
    ("make", "point", "name"),
    [
        (lambda x: scale("gravity", x), None, "gravity factor"),
        (lambda x: scale("mass", x, index="foot", operation="add"), "mass", "mass (foot) offset"),
        (lambda x: shift("action", "gauss", sigma=x), "action.sigma", "action gauss sigma"),
        (lambda x: scale("gravity", x), "planet", "planet"),
        (lambda x: scale("gravity", x / 3), None, "level"),
    ],
)
def test_an_axis_is_named_for_what_varies(make, point, name):
    conditions = [Condition("c", (make(x),), point={point: x} if point else {}) for x in (1, 2)]
    assert variable_name(conditions, [1, 2], point or "level") == name


def test_the_page_begins_with_the_table_and_its_files_say_what_they_show(tmp_path):
    held_out = "steps,condition,nominal,episodes,mean_return,score\n200,a,0,5,1,\n400,a,0,5,2,\n"
    files = [
        {"progress.csv": "\ufeff" + PROGRESS, "evaluations.csv": held_out},
        {"progress.csv": PROGRESS + "500,many,1"},
        {},
    ]
    runs = [
        trained(tmp_path / str(n), n, [uniform(0.9, 1.1)], files=f) for n, f in enumerate(files)
    ]
    out = tmp_path / "out"
    mjxshift.compare({"<m>": runs}, out=out, statistic="std")
    page = (out / "report.html").read_text("utf-8")
    assert re.search(r"<h2>(.*?)</h2>\s*<p[^>]*>(.*?)\.", page).groups() == (
        "Scores",
        "Normalised score: mean ± standard deviation over training runs",
    )
    assert "&lt;m&gt; has 1 of its 3 runs" in page and "progress.csv cannot be read" in page
    assert (out / "figures/toy-learning-curves.pdf").exists()
    assert (out / "figures/toy-held-out-shifts.pdf").exists()
    curve = (out / "figures/toy-score-against-g.svg").read_text("utf-8")
    assert "gravity factor" in curve and "training range of &lt;m&gt;" in curve
    assert (out / "table-splits.tex").exists()
    mjxshift.compare({"m": result(condition("nominal", [1, 2]))}, out=out, overwrite=True)
    assert not (out / "table-splits.tex").exists()


def test_many_tasks_take_several_panels():
    runs = [evaluated(10, task=f"task{number}") for number in range(6)]
    table = paper_tables(mjxshift.compare({"m": runs}))["table"]
    titles = [group for panel in table.panels for group, _ in panel.spans if group]
    assert titles == [*(f"task{number}" for number in range(6)), "All tasks"]
    assert [len(row) for panel in table.panels for row in panel.rows] == [10, 10]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("statistic", ["std", "iqm"])
def test_seven_methods_on_three_tasks_fit_a_page(statistic, tmp_path):
    methods = {
        name: [
            evaluated(-101 - 9 * n, task, str(n)) for task in ("a_1", "b", "c") for n in range(3)
        ]
        for name in ("[a]", "*b", "c_%", "d & e", "#$", "{f", r"\g^~")
    }
    tables = paper_tables(mjxshift.compare(methods, statistic=statistic)).values()
    floats = "".join(rf"\begin{{table}}{latex(table, ['%'])}\end{{table}}" for table in tables)
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(rf"{head}{floats}\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "paper"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert log.returncode == 0 and not re.search("Overfull|too large", log.stdout), log.stdout
