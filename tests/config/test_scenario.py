import pytest

from fedtap import InputError
from fedtap.config.files import bundled
from fedtap.config.layers import load_scenario
from fedtap.config.text import dump_yaml


@pytest.fixture
def load_text(tmp_path):
    def load(text, *overrides):
        path = tmp_path / "mine.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_scenario(path, overrides)

    return load


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("round=3", "round=3: unknown key. Did you mean rounds?"),
        ("method.tauk=0.5", "method.tauk=0.5: unknown key. Did you mean tau_k?"),
        ("method.m=5", "method.m=5: unknown key. Did you mean M?"),
        ("trian.lr=0.1", "trian.lr=0.1: unknown key. Did you mean train?"),
        ("lr=0.1", "lr=0.1: unknown key. Did you mean train.lr?"),
        ("tau_k=0.1", "tau_k=0.1: unknown key. Did you mean method.tau_k?"),
        ("method.name=fedavq", "method.name=fedavq: there is no such method. Did you mean fedavg?"),
        ("data.name=nyu", "data.name=nyu: there is no such data set. Did you mean nyud?"),
        ("execution.mode=actor", "execution.mode=actor: no such choice. Did you mean actors?"),
        ("tasks.sal=actve", "actve: no such state. Did you mean active?"),
        (
            "tasks.semsg=active",
            "tasks.semsg=active: scenes has no such label. Did you mean semseg?",
        ),
        ("rounds=many", "rounds=many: input should be a valid integer"),
        ("rounds=2.5", "rounds=2.5: input should be a valid integer"),
        ("rounds=true", "rounds=true: input should be a valid integer"),
        ("rounds=2", "vanishes at rounds=2; use rounds=3 or more"),
        ("method.M=0", "method.M=0: input should be greater than 0"),
        ("method.tau_k=1.5", "method.tau_k=1.5: input should be less than or equal to 1"),
        ("train.lr=.nan", "train.lr=nan: input should be a finite number"),
        ("train.lr=0,1", "train.lr=0,1: input should be a valid number"),
        ("method=local", "method=local: this is a group of settings"),
        ("data.size=64", "data.size=64: expected a list"),
        ("tasks.sal=[[1,60]]", "ends after the last round, since rounds=50"),
        ("tasks.sal=[[1,9],[5,20]]", "two ranges overlap in round 5"),
        ("tasks.sal=[1,9]", "Ranges of rounds are written [[1, 15], [36, 50]]"),
        ("tasks.sal.clients.2.presence=new", "positions count from 0, and sal has 2 clients"),
        ("drift.classes.start=51", "drift.classes.start=51: it lies after the last round"),
        ("data.name=nyud", "data.root=: it is missing. For this data set, pass data.root=FOLDER"),
        ("data.size=[64]", "data.size=[64]: this list is too short"),
        ("drift.classes=true", "Set one of them, as drift.classes.KEY=VALUE"),
        ("tasks.depth.dropout=0.2", "tasks.depth.presence is missing"),
        ("tasks={a.b: active}", "the name of a task cannot contain a dot"),
        ("data.root=/data", "choose one that does with data.name"),
        ("bogus={}", "unknown key"),
        ("train.weight_decay=1e4", "each step would erase the weights"),
        ("train.lr=null", "train.lr has no value"),
        ("model.encoder=18", "model.encoder=18: expected text. Put it in quotes"),
        ("rounds", "an override is written key=value"),
    ],
)
def test_a_wrong_override_names_key_value_and_cure(override, message):
    with pytest.raises(InputError) as error:
        load_scenario("quick", [override])
    assert message in str(error.value)


@pytest.mark.parametrize("name", bundled("scenario"))
def test_every_bundled_scenario_is_valid_and_survives_being_written(name, load_text):
    needs_root = not name.startswith(("quick", "crowd"))
    scenario = load_scenario(name, ["data.root=/data"] * needs_root)
    assert load_text(dump_yaml(scenario.model_dump(mode="json"))) == scenario


@pytest.mark.parametrize(
    "name", [n for n in bundled("scenario") if n.startswith(("pascal", "nyud"))]
)
def test_the_papers_scenarios_also_take_scenes(name):
    assert load_scenario(name, ["data.name=scenes"]).data.name == "scenes"


def test_the_diverse_scenarios_give_every_task_every_state_of_table_9():
    names = ["pascal-main", *(f"pascal-diverse-{n}" for n in range(2, 6))]
    scenarios = [load_scenario(name, ["data.name=scenes"]) for name in names]
    for task in scenarios[0].tasks:
        states = sorted(scenario.tasks[task].presence for scenario in scenarios)
        assert states == ["active", "inactive", "inactive", "left", "new"]


CLEAN = "extends: quick\nrounds: 20\ntrain:\n  lr: 0.0001\ntasks:\n  sal: active\n  depth: new\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("0.0001", "1e-4"),
        CLEAN.replace("20", '"20"'),
        CLEAN.replace("train:\n  lr", "train.lr"),
        CLEAN.replace("  sal: active\n", "") + "  sal: {presence: active}\n",
    ],
)
def test_a_file_as_people_type_it_gives_the_clean_result(text, load_text):
    assert load_text(text).model_dump_json() == load_text(CLEAN).model_dump_json()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rounds: 5\nrounds: 6\n", 'line 2: found duplicate key "rounds"'),
        ("train: {lr: 1}\ntrain.lr: 2\n", "train.lr is set twice"),
        ("train:\n\tlr: 1\n", "Indent with spaces"),
        ("", "expected lines of `key: value`"),
        ("rounds: 5\n".encode("utf-16"), "Save it as UTF-8"),
        ("extends: mine.yaml\n", "goes round in a circle"),
        ("extends: quik\n", "Did you mean quick?"),
        ("tasks:\n  sal:\n", "tasks.sal has no state"),
        ("rounds: !!python/object/apply:os.getpid []\n", "could not determine a constructor"),
        (BOMB, "aliases expand to more than the limit"),
        ("a: &a [*a]\n", "an alias contains itself"),
        ("#" * 300_000, "larger than the limit of 256 KiB"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_with_its_cause(text, message, load_text):
    with pytest.raises(InputError) as error:
        load_text(text)
    assert message in str(error.value) and "mine.yaml" in str(error.value)


def test_a_list_of_tasks_replaces_the_base_and_a_dotted_key_edits_it(load_text):
    assert list(load_text(CLEAN).tasks) == ["depth", "sal"]
    edited = load_text(CLEAN, "tasks.sal=null", "tasks.edge=left", "tasks.depth.weight=3")
    assert list(edited.tasks) == ["depth", "edge"]
    assert (edited.tasks["depth"].presence, edited.tasks["depth"].weight) == ("new", 3)


def test_another_method_drops_inherited_keys_but_refuses_typed_ones(load_text):
    text = "extends: quick\nmethod: {M: 20}\n"
    assert load_text(text, "method.name=local").method.model_dump() == {"name": "local"}
    assert load_text(text, "method.name=fedtap-literal").method.M == 20
    with pytest.raises(InputError, match=r"method\.M=5: unknown key"):
        load_text(text, "method.name=local", "method.M=5")


def test_a_path_starts_from_its_file_or_else_from_the_current_folder(
    load_text, tmp_path, monkeypatch
):
    monkeypatch.chdir("/")
    monkeypatch.setenv("HOME", str(tmp_path))
    text = "extends: nyud-small\ndata: {root: données}\n"
    assert load_text(text).data.root == tmp_path / "données"
    assert str(load_text(text, "data.root=my #1: data").data.root) == "/my #1: data"
    assert str(load_text(text, "data.root=007").data.root) == "/007"
    assert load_text(text, "data.root=~/x").data.root == tmp_path / "x"


def test_an_empty_group_asks_for_its_defaults(load_text):
    scenario = load_text("extends: quick\ndrift: {classes: {}}\ntrain: {}\ntasks.sal.drift: {}\n")
    assert scenario.drift.classes.strength == 1 and scenario.tasks["sal"].drift.classes is None
    assert scenario.train.lr == load_scenario("quick").train.lr


def test_a_list_of_tasks_erases_no_key_written_above_it(load_text):
    scenario = load_text("tasks.edge: left\ntasks: {sal: active}\n")
    assert list(scenario.tasks) == ["edge", "sal"]


def test_the_last_override_wins():
    strength = "drift.classes.strength"
    scenario = load_scenario("quick", [f"{strength}=1", "drift.classes=null", f"{strength}=0.3"])
    assert scenario.drift.classes.strength == 0.3
