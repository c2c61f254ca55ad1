import json
from dataclasses import replace
from pathlib import Path

import pytest

from fedtap import analysis, load_results
from fedtap.analysis.findings import cautions, findings

LOCAL = {"method.name": "local"}
PLUGIN = """
from fedtap.methods.local import Local

class Mine(Local):
    edit = {}
"""


def run(score, settings=None, **columns):
    return {"set": settings or {}, "score": score, "holdout_score": score} | columns


def plugin(score, name, code, **columns):
    return run(score, {"method.name": name}, code_fingerprint=code, **columns)


def lead(results):
    return findings(results, analysis.differences(results), analysis.sensitivity(results))[0]


def scores(results):
    return analysis.finished(results).groupby("variant")["score"].agg(list).to_dict()


@pytest.mark.parametrize("part", ["code", "data", "weights"])
def test_what_was_last_asked_for_is_current(made_up, part):
    first, second = (run(x, **{f"{part}_fingerprint": str(x)}) for x in (100, 70))
    edited, reverted = made_up(first, second), made_up(first | {"requested": 9}, second)
    assert scores(edited) == {"fedtap": [70]}
    assert scores(reverted) == {"fedtap": [100]}
    assert lead(edited).startswith("fedtap scores 70.00")
    assert analysis.superseded(edited)[["changed", "score"]].values.tolist() == [[part, 100]]
    assert cautions(edited) == [
        f"Passed over, because the {part} changed: 1 of 2 runs, listed under Superseded runs."
    ]


def test_a_plugin_that_is_edited_and_reverted_leads_again(run_tiny, tmp_path):
    file, out, ids = tmp_path / "own.py", tmp_path / "out", []
    for edit in (1, 2, 1):
        file.write_text(PLUGIN.format(edit))
        ids += list(run_tiny(f"method.name={file}", "rounds=3", out=out).runs["run_id"])
    results = load_results(out)
    assert list(analysis.finished(results)["run_id"]) == [ids[0]]
    assert list(analysis.superseded(results)["run_id"]) == [ids[1]]
    assert lead(results).startswith("own")


def test_mended_data_replace_the_broken_for_every_method_and_setting(made_up):
    broken = [run(100, own, data_fingerprint="broken") for own in (LOCAL, {"data.holdout": 0.2})]
    results = made_up(*broken, run(70, data_fingerprint="mended"))
    assert scores(results) == {"fedtap": [70]}
    earlier = results.select(analysis.superseded(results)["run_id"])
    assert list(analysis.finished(earlier)["score"]) == [100, 100]


def test_an_edit_that_fails_does_not_bring_back_the_earlier_code(made_up):
    results = made_up(run(90), run(None, code_fingerprint="edited", status="failed"))
    assert lead(results) == "No current run has finished."
    mended = made_up(run(None, code_fingerprint="earlier", status="failed"), run(90))
    assert analysis.ranking(mended)["sound"].all()


@pytest.mark.parametrize(
    ("key", "values", "names"),
    [
        ("data.root", ("/d/cats", "/d/dogs"), ["data=cats", "data=dogs"]),
        ("data.root", ("/a/set", "/b/set"), ["data=a/set", "data=b/set"]),
        ("data.size", (32, 48), ["data.size=32", "data.size=48"]),
        ("tasks.a.label", ("edge", "sal"), ["tasks.a.label=edge", "tasks.a.label=sal"]),
    ],
)
def test_other_data_stay_and_the_latest_lead(made_up, key, values, names):
    results = made_up(
        *(run(90 - i, {key: value}, data_fingerprint=str(i)) for i, value in enumerate(values))
    )
    assert list(scores(results)) == [f"fedtap {name}" for name in names]
    assert lead(results).startswith(f"fedtap {names[1]} leads")
    assert not cautions(results)


def test_code_that_follows_the_method_or_the_tasks_is_not_mentioned(made_up):
    results = made_up(
        plugin(80, "/home/good.py", "1"),
        plugin(20, "/home/bad.py", "2"),
        plugin(50, "local", "3"),
    )
    assert lead(results).startswith("good leads")
    assert analysis.differences(results)["mean"].tolist() == [30, 60, 30]
    assert "/home" not in analysis.to_latex(analysis.layout(analysis.by_condition(results)))
    assert not cautions(results)

    tasks = [run(50, {f"tasks.{name}.presence": "active"}, code_fingerprint=name) for name in "ab"]
    assert list(scores(made_up(*tasks))) == ["fedtap tasks=a", "fedtap tasks=b"]


def test_a_plugin_that_reads_another_file_replaces_nothing(made_up):
    def reading(file, code):
        return run(50, {"method.name": "m.py", "method.prior": file}, code_fingerprint=code)

    results = made_up(reading("a.pt", "1"), reading("b.pt", "2"), reading("b.pt", "3"))
    assert list(scores(results)) == ["m prior=a.pt", "m prior=b.pt"]
    assert list(analysis.superseded(results)["run_id"]) == ["run1"]


def test_two_plugins_of_one_name_both_stay(made_up):
    results = made_up(plugin(80, "/a/m.py", "1"), plugin(20, "/b/m.py", "2"))
    assert scores(results) == {"m code=1": [80], "m code=2": [20]}
    assert "the same name" in cautions(results)[0]


def test_a_plugin_is_the_same_file_in_each_ray_job(made_up):
    jobs = [plugin(x, f"/tmp/ray/files/_ray_pkg_{x}/m.py", str(x)) for x in (80, 20)]
    assert scores(made_up(*jobs)) == {"m": [20]}


def test_a_plugin_is_one_method_under_every_spelling_and_each_seed_counts_once(made_up):
    results = made_up(
        plugin(1, "/a/m.py", "1"),
        plugin(2, "/b/copy.py", "1", seed=1),
        plugin(1, "/a/m.py:Mine", "1"),
    )
    assert scores(results) == {"m:Mine": [1, 2]}
    assert "later runs repeat them: 1 of 3" in cautions(results)[0]


def test_the_report_names_the_means_that_pool_library_versions(made_up):
    def on(torch, settings=None, seed=0):
        return run(50, settings, seed=seed, versions=json.dumps({"torch": torch, "ray": "2"}))

    (note,) = cautions(made_up(on("2.5"), on("2.6", seed=1), on("2.6", LOCAL), on("2.6", LOCAL, 1)))
    assert "(torch 2.5 and 2.6)" in note and note.endswith("averaged together in fedtap.")
    assert "No mean mixes them" in cautions(made_up(on("2.5"), on("2.6", LOCAL)))[0]


def test_formats_never_meet(made_up):
    old = {"format_version": 1, "requested": 9}
    results = made_up(run(90, seed=1, **old), run(95, LOCAL, **old), run(50))
    assert scores(results) == {"fedtap": [50]}
    assert analysis.differences(results).empty
    assert list(analysis.by_state(results)["column"]) == ["Avg."]
    assert "the results format changed: 2 of 3" in cautions(results)[0]


def test_format_1_alone_is_reported_with_its_definitions():
    results = load_results(Path(__file__).parents[1] / "results/format-1")
    assert f"scores {results.runs['score'][0]:.2f} on test" in lead(results)
    assert any("includes the last aggregation" in note for note in cautions(results))


@pytest.mark.parametrize(
    ("version", "first", "scope", "score"),
    [(1, "Accuracy", "the current stage", 90), (2, "All stages so far", "all stages so far", 40)],
)
def test_stages_lead_with_what_their_score_is(made_up, version, first, scope, score):
    row = {"round": 1, "client": 0, "task": "class", "split": "test", "final": True}
    values = {"accuracy": 90, "seen_accuracy": 40, "score": score}
    values |= {f"{name}_aware": value + 1 for name, value in values.items()}
    rows = [row | {"metric": name, "value": value} for name, value in values.items()]
    results = made_up(
        run(score, {"stages.count": 1, "rounds": 1}, metrics=rows, format_version=version)
    )
    assert f"{score}.00 on the test images of {scope}" in lead(results)
    assert analysis.retention(results)[["column", "mean"]].values[0].tolist() == [first, score]
    assert analysis.figures.stages(results).axes[0].get_title("left") == first
    files = analysis.report_files(results)
    assert f"{score}.00".encode() in files["tables/stages.md"]
    assert f"{score + 1}.00".encode() in files["tables/stages-known.md"]
    assert (b"forgetting the old classes" in files["index.html"]) == (version == 1)


def test_the_page_lists_what_it_passed_over(made_up):
    results = made_up(run(90), run(None, code_fingerprint="edited", status="failed"))
    files = analysis.report_files(replace(results, damaged={"lost": "/out/runs/lost.parquet"}))
    assert b"run0" in files["tables/superseded.md"]
    assert b"/out/runs/lost.parquet" in files["tables/damaged.md"]
    assert b"damaged or missing: lost." in files["index.html"]
