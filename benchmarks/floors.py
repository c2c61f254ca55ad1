"""What predictors that never look at the image score on a scenario's test split.

python benchmarks/floors.py [SCENARIO] [key=value ...]
"""

import sys

import numpy as np
import torch
from torch import Tensor

from fedtap.config.layers import load_scenario
from fedtap.data.augment import as_target
from fedtap.federation.planner import Planner
from fedtap.problems.dense import DensePrediction
from fedtap.tasks.label import IGNORE


def constant(problem: DensePrediction, task: str) -> Tensor:
    """One output for all pixels: the commonest class, the mean normal or the median depth."""
    label, train = problem.scenario.label_of(task), problem.dataset.train
    pixels = np.concatenate([train.get(label, i)[::4, ::4].reshape(-1) for i in problem.training])
    outputs = problem.tasks[task].outputs
    match problem.tasks[task].label.kind:
        case "normals":
            return torch.tensor(pixels.reshape(-1, 3).mean(0, dtype=np.float32))
        case "depth":
            return torch.tensor([np.median(pixels[pixels > 0])])
        case "sal" | "edge":  # F-measures are highest when everything is on
            return 10 * torch.eye(outputs)[-1]
    return torch.eye(outputs)[np.bincount(pixels[pixels != IGNORE]).argmax()]


def floor(problem: DensePrediction, name: str, noise: float = 0) -> str:
    task, value = problem.tasks[name], constant(problem, name) * (not noise)
    data, indices = problem.scored_images(name, "test", whole=True)
    meter = task.meter(problem.scenario.eval.thresholds)
    for index in indices:
        truth = data.get(task.label.truth or problem.scenario.label_of(name), index)
        prediction = value[:, None, None] + noise * torch.randn(1, len(value), *truth.shape[:2])
        meter.update(prediction, as_target([truth], torch.device("cpu")))
    return ", ".join(f"{metric} {figure:.2f}" for metric, figure in meter.compute().items())


if __name__ == "__main__":
    torch.manual_seed(0)
    scenario, *overrides = sys.argv[1:] or ["quick"]
    problem = Planner().problem(load_scenario(scenario, overrides))
    for name, task in problem.tasks.items():
        print(f"{name}, constant: {floor(problem, name)}")
        if task.label.kind == "edge":  # a flat map thins to almost nothing, so noise does better
            print(f"{name}, noise: {floor(problem, name, noise=3)}")
