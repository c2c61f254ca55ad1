import html
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fedtap import InputError, analysis
from fedtap.analysis.findings import cautions, findings
from fedtap.commands.report import write_report
from fedtap.results.derived import replacing
from fedtap.results.store import Store
from fedtap.results.tables import create_tables

SCRIPTS = sorted((Path(__file__).parents[2] / "analysis").glob("*.py"))
COMMAND = """
import sys
from fedtap.cli import app
app(["report", sys.argv[1]], standalone_mode=False)
assert not {"torch", "ray", "matplotlib.pyplot"} & sys.modules.keys()
"""


def sections(page):
    return re.findall(r'<section id="(.*?)"', page)


def headline(results):
    return findings(results, analysis.differences(results), analysis.sensitivity(results))


def test_the_command_writes_a_whole_report_without_torch_or_ray(study_folder, tmp_path):
    out = shutil.copytree(study_folder, tmp_path / "out")
    with replacing(Store(out), "report", print) as write:
        write("report/figures/heat-map-9.png", b"of an earlier report")
    subprocess.run([sys.executable, "-c", COMMAND, out.as_uri()], check=True)

    page = (out / "report/index.html").read_text()
    assert set(sections(page)) == {
        *("tasks", "differences", "states", "forgetting", "cost", "ranking", "variants"),
        *("sensitivity", "importance", "response", "heat-map-1", "history"),
        *("curves", "embedding", "selection"),
    }
    assert all(source.startswith("data:image/png") for source in re.findall('src="(.*?)"', page))
    linked = {out / "report" / link for link in re.findall('href="([^#].*?)"', page)}
    assert linked == set(out.glob("report/*/*"))
    assert (out / "report/figures/curves.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text_and_empty_sections_stay_out(study):
    name = r"_<script>$\nonsense{$</script>/../x"
    one = study.select([study.runs.query("method == 'local'")["run_id"].iloc[0]])
    config = one.runs["config"].str.replace('"local"', '"' + name.replace("\\", "\\\\") + '"')
    runs = one.runs.assign(scenario=name, method=name, config=config)
    files = analysis.report_files(
        replace(one, runs=runs, metrics=one.metrics.replace({"task": {"sal": name}}))
    )
    page = files["index.html"].decode()
    assert "<script>" not in page
    assert f"<h1>{name} scores" in html.unescape(page)
    assert "one seed, so no interval" in page
    assert sections(page) == ["tasks", "states", "curves", "forgetting", "cost"]
    assert all(re.fullmatch(r"([a-z]+/)?[a-z]+\.[a-z]+", path) for path in files)


def test_a_report_of_failures_lists_them(made_up):
    results = made_up({"status": "failed", "error": "loss <nan>", "score": None})
    page = analysis.report_files(results)["index.html"].decode()
    assert sections(page) == ["unfinished"]
    assert "No run has finished." in page
    assert "loss &lt;nan&gt;" in page


def test_a_sweep_that_has_only_begun_has_a_report(tmp_path):
    create_tables(Store(tmp_path))
    assert "No run has finished." in Path(write_report(tmp_path)).read_text()


def test_a_folder_without_results_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no results"):
        write_report(tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_finding_follows_the_hold_out_even_against_the_test_score(made_up):
    runs = [
        {"set": {"method.name": method}, "seed": seed, "score": score, "holdout_score": holdout}
        for method, holdout, scores in (("a", 1.0, (60, 62, 64)), ("b", 2.0, (59, 62, 62)))
        for seed, score in enumerate(scores)
    ]
    assert headline(made_up(*runs)) == [
        "b leads on the hold-out, and scores 61.00 ± 4.30 on test (3 seeds).",
        "It is 1.00 ± 2.48 below a (3 seeds), which seed noise could explain.",
    ]
    blind = made_up(*(run | {"holdout_score": None} for run in runs))
    assert "none is called best" in headline(blind)[0]


def test_a_sweep_leads_with_the_keys_that_matter(made_up):
    runs = [
        {"set": {"method.M": m, "method.d": d}, "seed": seed, "holdout_score": m + seed}
        for m in (5, 10)
        for d in (1, 2)
        for seed in range(3)
    ]
    head, first, second, _ = headline(made_up(*runs))
    assert head == "M matters beyond seed noise."
    assert first.startswith("M matters: from 5 to 10 the hold-out score gains 5.00")
    assert second.startswith("d is negligible")


def test_an_unsettled_key_says_what_would_settle_it(made_up):
    runs = [
        {"set": {"method.M": m}, "seed": seed, "holdout_score": score}
        for m, scores in ((5, (60, 61, 62)), (10, (61, 60, 62.3)))
        for seed, score in enumerate(scores)
    ]
    head, first, _ = headline(made_up(*runs))
    assert head == "No swept key is shown to matter beyond seed noise."
    assert re.fullmatch(r"M is unsettled: .* About \d+ more seeds should settle it\.", first)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_an_example_script_prints_a_table_or_saves_a_figure(
    script, study_folder, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script), str(study_folder)])
    runpy.run_path(str(script), run_name="__main__")
    assert "fedtap" in capsys.readouterr().out or list(tmp_path.glob("*.pdf"))


def optimiser_cautions(results):
    return [text for text in cautions(results) if "optimisers" in text]


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"set": {"server.optimizer": "whiten"}}, "fedtap ran with server.optimizer=whiten"),
        ({"set": {"train.optimizer": "sgd"}}, "local ran with train.optimizer=adamw"),
        ({"set": {"train.schedule": "constant"}}, "fedtap ran with train.schedule=constant"),
        ({"versions": '{"resets_optimizer": true}'}, "fedtap ran with train.reset_optimizer=true"),
    ],
)
def test_the_report_warns_of_unequal_optimisers(made_up, own, words):
    (warning,) = optimiser_cautions(made_up(own, {"set": {"method.name": "local"}}))
    assert words in warning


def test_tuned_rates_and_optimisers_that_all_methods_had_are_no_cause_for_warning(made_up):
    runs = [
        {"set": {"method.name": name, "train.lr": rate, "server.optimizer": optimiser}}
        for name, rate in (("fedtap", 0.1), ("central", 0.2))
        for optimiser in ("plain", "whiten")
    ]
    assert not optimiser_cautions(made_up(*runs))
    assert "central ran with server.optimizer=plain;" in optimiser_cautions(made_up(*runs[:3]))[0]
