import shutil

import pytest

from fedtap import InputError, analysis, load_results
from fedtap.config.layers import load_scenario
from fedtap.data.sites import site_of
from fedtap.federation.planner import Planner


@pytest.fixture
def file(root, make_sites):
    return make_sites(root)


def checked(file, *settings):
    (problem := Planner().problem(load_scenario(file, settings))).check()
    return problem


def sites_in(data, indices):
    return sorted(site_of(data.ids[index]) for index in indices)


def test_each_folder_is_a_client_with_the_tasks_that_it_has_labels_for(file):
    problem = checked(file, "data.holdout=0")
    assert [(m.task, m.name, m.client) for m in problem.members] == [
        *(("depth", "north", 0), ("depth", "west", 1), ("sal", "north", 0), ("sal", "south", 3))
    ]
    trained = [sites_in(problem.dataset.train, problem.shard(m).indices) for m in problem.members]
    assert trained == [9 * ["north"], 6 * ["west"], 9 * ["north"], 5 * ["south"]]
    tested = [sites_in(*problem.scored_images(m, "test", True)) for m in problem.members]
    assert tested == [3 * ["north"], 2 * ["common"]] * 2
    assert problem.scenario.train.epochs == 1


def test_a_hold_out_has_only_sites_with_the_label(file):
    problem = checked(file)
    held = [set(sites_in(*problem.scored_images(m, "holdout", True))) for m in problem.members]
    assert held == [{"north"}, {"north", "west"}, {"north"}, {"north", "south"}]


def test_a_task_may_name_its_sites(file):
    assert [m.name for m in checked(file, "tasks.sal.names=[south]").members] == [
        "north",
        "west",
        "south",
    ]


def test_the_spread_over_sites_is_reported(file, run_tiny):
    results = run_tiny(scenario=file)
    low, high = sorted(
        results.metrics.query("final and split == 'test' and metric == 'score' and task == 'sal'")[
            "value"
        ]
    )
    table = analysis.spread(results).set_index("column")["mean"]
    assert table["sal worst tenth"] == low < high
    assert table["sal s.d."] == pytest.approx((high - low) / 2)


@pytest.mark.parametrize(
    ("removed", "settings", "message"),
    [
        ("south/train", "", r"the site .*south has no training images"),
        ("south/train/images/*", "", r"south/train/images holds no picture"),
        ("common", "", "the site west has no test images for depth"),
        ("north/train/sal/3.png", "", r"north/train/sal/3 is missing"),
        ("*/train/sal", "", "no site has training labels for sal"),
        ("nothing", "tasks.sal.names=[west]", "the site west has no sal labels"),
        ("nothing", "tasks.sal.names=[nort]", "there is no site nort. Did you mean north"),
        ("nothing", "clients_per_task=3", "each site is a client"),
        ("*", "", "does not hold a folder for each site"),
    ],
)
def test_a_wrong_site_is_named(file, root, removed, settings, message):
    for path in list(root.glob(removed)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(InputError, match=message):
        checked(file, *settings.split())


def test_a_pattern_gives_the_sites_or_pools_them(file, root):
    def shards(*settings):
        problem = checked(file, "data.holdout=0", *settings)
        data = problem.dataset.train
        return [(m.task, sites_in(data, problem.shard(m).indices)) for m in problem.members]

    patterns = [f"data.labels.{n}.path={{site}}/{{split}}/{n}/{{id}}.png" for n in ("sal", "depth")]
    patterns.append("data.images={site}/{split}/images/{id}.png")
    assert shards(*patterns) == shards()
    shutil.rmtree(root / "west")
    pooled = checked(file, *patterns, "data.partition=equal", "tasks={sal: active}").dataset
    assert (len(pooled.train), pooled.test.ids[1:3]) == (14, ("val/common/1", "val/north/0"))


@pytest.mark.parametrize("place", ["", "{site}/"])
def test_sites_with_no_split_are_each_divided(file, root, place):
    for site, split in {
        "north": "train",
        "south": "train",
        "west": "train",
        "common": "val",
    }.items():
        (root / site).rename(old := root.with_name(site))
        (old / split).rename(root / site)
    patterns = [f"data.labels.{name}.path={place}{name}" for name in ("sal", "depth")]
    test = checked(file, f"data.images={place}images", *patterns).dataset.test
    assert sites_in(test, range(len(test))) == [*2 * ["common"], *2 * ["north"], "south", "west"]


ROWS = [(f"train/c{c}/{n}.png", "Zürich" if c < 3 else "Bern") for c in range(8) for n in range(16)]
ROWS += [("test/c0/0.png", "Zürich"), ("test/c1/0.png", "Zürich"), ("test/c1/1.png", "")]


def with_table(classes, tmp_path, text, *settings):
    (table := tmp_path / "sites.csv").write_bytes(text.encode())
    return checked(
        classes, "data.partition=sites", f"data.sites={table}", "data.holdout=0", *settings
    )


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("file,site\n", "{0},{1}\n"),
        ("\ufeffFile;Age;Site\r\n", '"{0}";1,5;{1} \r\n'),
        ("file\tsite\n\n", "./{0}\t{1}\n\n"),
        ("file, site\n", "{0}, {1}\n"),
    ],
)
def test_a_table_gives_the_sites_however_it_was_saved(header, row, classes, tmp_path):
    problem = with_table(classes, tmp_path, header + "".join(row.format(*cells) for cells in ROWS))
    assert [(m.name, len(problem.shard(m).indices)) for m in problem.members] == [
        ("Bern", 80),
        ("Zürich", 48),
    ]
    assert [len(problem.scored_images(m, "test", True)[1]) for m in problem.members] == [14, 2]


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("file,clinic", ROWS, "data.site_column=site: the first row .* it is: file,clinic"),
        ("file,site", [*ROWS, ("test/c2/0.png", "bern")], "both the sites Bern and bern"),
        ("file,site", ROWS[1:], "gives no site for train/c0/0.png"),
        ("file,site", [*ROWS, ("train/c0/0.png", "Bern")], "gives train/c0/0 two sites"),
        ("file,site", [*ROWS, ("test/c2/0.png", "Genf")], "the site Genf has no training images"),
        ("file,site", [*ROWS, ("test/c2/9.png", "Bern")], "there is no sample test/c2/9"),
        (
            "file,site",
            [*ROWS[:32], ("c2/0", "Bern"), *ROWS[33:]],
            "could be train/c2/0.png or test",
        ),
    ],
)
def test_a_wrong_table_is_named(header, rows, message, classes, tmp_path):
    with pytest.raises(InputError, match=message):
        with_table(classes, tmp_path, "\n".join([header, *map(",".join, rows)]))


def test_class_folders_as_sites_may_each_lack_classes(classes, class_folders, root):
    for site, pattern in {"a": "train/c[0-3]", "b": "train/c[4-7]", "common": "test/*"}.items():
        for folder in class_folders.glob(pattern):
            shutil.copytree(folder, root / site / folder.relative_to(class_folders))
    problem = checked(classes, "data.partition=sites", f"data.root={root}")
    assert [set(problem.shard(m).classes) for m in problem.members] == [{0, 1, 2, 3}, {4, 5, 6, 7}]


def test_another_column_is_another_variant_and_not_newer_data(classes, run_tiny, tmp_path):
    rows = (f"{sample},{site},r{len(sample) + int(sample[7]) % 2}" for sample, site in ROWS[:128])
    (table := tmp_path / "sites.csv").write_text("\n".join(["file,site,region", *rows]))
    for column in ("site", "region"):
        settings = "data.partition=sites", f"data.sites={table}", f"data.site_column={column}"
        run_tiny(*settings, "rounds=1", scenario=classes, out=tmp_path / "out")
    assert len(analysis.finished(load_results(tmp_path / "out"))) == 2
