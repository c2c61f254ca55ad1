"""A network that looks at no image. Its score is what any model must beat."""

from torch import Tensor, nn

from fedtap.models.network import Output


class Constant(nn.Module):
    def __init__(self, prior: Tensor, dense: bool) -> None:
        super().__init__()
        self.task, self._dense = prior, dense

    def forward(self, images: Tensor) -> Output:
        pixels = images.shape[2:] if self._dense else ()
        output = self.task.view(1, -1, *[1] * len(pixels))
        return Output(output.repeat(len(images), 1, *pixels), [])
