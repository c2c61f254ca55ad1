"""What a reader must know about runs whose clients were drawn."""

import json
from collections.abc import Iterator

from fedtap.analysis.variants import finished
from fedtap.results.load import Results


def sampling_cautions(results: Results) -> Iterator[str]:
    runs = finished(results)
    configs = dict(zip(runs["run_id"], map(json.loads, runs["config"]), strict=True))
    drawn = [id for id, config in configs.items() if config.get("clients_per_round")]
    if drawn and any(_scores_before(config) for id, config in configs.items() if id not in drawn):
        yield (
            "Runs with clients_per_round are scored after the aggregation, and some others here "
            "before it. To compare them, give the others eval.when=after-aggregation."
        )
    routed = results.rounds[
        results.rounds["run_id"].isin(
            [id for id in drawn if configs[id]["method"]["name"] == "fedtap"]
        )
    ]
    draws = routed[["run_id", "clients"]].explode("clients").dropna()
    if len(draws) and (share := (~draws.duplicated()).groupby(draws["run_id"]).mean().max()) > 0.5:
        yield (
            f"In a run of fedtap, {share:.0%} of the uploads were a client's first. FedTAP uses "
            "those to recognise the client and not to train its decoders, so it needs more rounds."
        )


def _scores_before(config: dict) -> bool:
    is_dense = "class" not in config["tasks"] and not config.get("server", {}).get("average_heads")
    return is_dense and config["eval"].get("when") == "before-aggregation"
