"""The workers of a pooled run: a Ray Train job whose processes take calls from the server."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue

from fedtap.cluster.placement import Placement
from fedtap.errors import ClientsLost, RunError
from fedtap.federation.central import CentralExecutor
from fedtap.federation.plan import Plan
from fedtap.federation.planner import open_plan


class TrainWorkers:
    def __init__(self, plan: Plan, placement: Placement) -> None:
        # NCCL takes one process per GPU.
        gpus = int(ray.cluster_resources().get("GPU", 0)) if plan.device == "cuda" else 0
        count = min(placement.workers, gpus or placement.workers)
        self.placement = Placement(count, placement.cpus, min(gpus, 1))
        self._plan = plan
        self._orders: list[Queue] = []

    def ready(self, timeout: float) -> bool:
        if not self._orders:
            self._answers = Queue(actor_options={"num_cpus": 0})
            self._orders = [Queue(actor_options={"num_cpus": 0}) for _ in self.placement.bundles]
            self._starting = len(self._orders)
            self._job = ThreadPoolExecutor(1).submit(self._fit)
        with suppress(Empty):
            while self._starting:
                self._answer(timeout)
                self._starting -= 1
        return not self._starting

    def executor(self, plan: Plan) -> "TrainWorkers":
        return self

    def run(self, round: int, jobs: Mapping[int, Any]) -> dict[int, Any]:
        if not jobs:
            return {}
        for queue in self._orders:
            queue.put((round, jobs))
        shares: list[dict[int, Any]] = []
        while len(shares) < len(self._orders):
            with suppress(Empty):
                shares.append(self._answer(timeout=1))
        answers = {client: answer for share in shares for client, answer in share.items()}
        return {client: answers[client] for client in jobs}

    def kill(self) -> None:
        while self._orders:
            self._orders.pop().put(None)
        with suppress(Exception):  # whatever went wrong has been reported
            self._job.result(timeout=30)

    def release(self) -> None:
        self.kill()

    def _answer(self, timeout: float) -> Any:
        try:
            answer = self._answers.get(timeout=timeout)
        except Empty:
            if self._job.done():
                raise ClientsLost(f"Ray Train has ended: {self._job.exception()}") from None
            raise
        if isinstance(answer, RunError):
            raise answer
        return answer

    def _fit(self) -> None:
        placement = self.placement
        with TemporaryDirectory(prefix="fedtap-") as scratch:
            TorchTrainer(
                _serve,
                train_loop_config={
                    "plan": self._plan,
                    "orders": [*self._orders],
                    "answers": self._answers,
                },
                torch_config=TorchConfig(backend="nccl" if placement.gpus else "gloo"),
                scaling_config=ray.train.ScalingConfig(
                    num_workers=placement.workers,
                    use_gpu=bool(placement.gpus),
                    resources_per_worker=placement.bundles[0],
                ),
                run_config=ray.train.RunConfig(storage_path=scratch),
            ).fit()


def _serve(config: dict[str, Any]) -> None:
    context, answers = ray.train.get_context(), config["answers"]
    torch.set_num_threads(config["plan"].execution.threads)
    try:
        place = context.get_world_rank(), context.get_world_size()
        executor = CentralExecutor(open_plan(config["plan"]), config["plan"].device, *place)
        answers.put("ready")
        while order := config["orders"][context.get_world_rank()].get():
            answers.put(executor.run(*order))
    except RunError as error:
        answers.put(RunError(str(error)))
