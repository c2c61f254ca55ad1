"""The ingredients of a run that are not text: its data, weights and downloads."""

from inspect import getfile
from typing import Any

from fedtap.data.dataset import Dataset
from fedtap.data.settings import DataSettings
from fedtap.data.source import Source
from fedtap.provenance.ingredients import Ingredients, portable, subject
from fedtap.provenance.modules import digest
from fedtap.provenance.settings import Config, is_plugin

_LATER_KEYS = {"test_share": None, "split_seed": 0, "path": None, "first_class": None}
"""Of the `folder` data set. At these defaults, a subject has the name that older results stored."""


def of_data(source: Source, data: Dataset) -> Ingredients:
    """A subject per field, with only the settings that can change its content."""
    unread = set(DataSettings.model_fields) - ({"size"} if source.depends_on_size else set())
    options = source.options.model_dump(mode="json", exclude=unread)
    place = f"{_origin(source)} {options.pop('root', '')}"
    if source.options.partition == "sites":  # the ids then depend on these
        place += f" {source.options.sites}"
        options["site_column"] = source.options.site_column
    labels = {}
    if source.options.name == "folder":
        labels = {name: _as_first_stored(keys) for name, keys in options.pop("labels").items()}
        options = _as_first_stored(options)
    ingredients = {}
    for field, decoded in data.contents.items():
        own = [keys for name, keys in labels.items() if field in (name, source.labels[name].truth)]
        name = f"{field} {digest(type(source).__name__, portable([options, own]))}"
        content = digest(data.train.ids, data.test.ids, decoded)
        ingredients[subject("data", name, place)] = content
    return ingredients


def of_weights(config: Config, fingerprint: str) -> Ingredients:
    """The size is part of the subject, since a ViT's position embeddings are resized to it."""
    model, convnet = config["model"], config.get("stages", {}).get("convnet", "")
    name = [model["encoder"], model["pretrained"], convnet, config["data"]["size"]]
    name += [model[key] for key in ("weights", "name", "options", "frozen") if model[key]]
    return {subject("weights", name): fingerprint}


def of_downloads(method: Any, downloads: dict[str, str]) -> Ingredients:
    """Unless a setting gives a download's name, any of the method's settings may have chosen it."""
    options = list(method.options.model_dump(mode="json", exclude={"name"}).values())
    ingredients = {}
    for name, content in downloads.items():
        chosen_by = "" if name in options else digest(portable(options))
        own = f"{type(method).__name__} {name} {chosen_by}"
        ingredients[subject("code", own, _origin(method))] = content
    return ingredients


def _as_first_stored(keys: Config) -> Config:
    return {key: value for key, value in keys.items() if (key, value) not in _LATER_KEYS.items()}


def _origin(part: Any) -> str:
    cls = part.readers[0] if isinstance(part, Source) else type(part)
    return getfile(cls) if is_plugin(part.options.name) else ""
