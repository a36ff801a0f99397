"""The costly part of two-party CIFAR-10: the network that each party runs on its quadrant."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LinearLR, LRScheduler

from experiments.precision import enable_autocast

CLASSES = 10
_QUADRANT, _SHIFT, _BATCH = 16, 3, 128
_MEAN, _DEVIATION = 120.0, 64.0


class _Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, pool: int = 1) -> None:
        super().__init__()
        # Kept as a matrix, which is all that Muon takes.
        self.weight = nn.Parameter(torch.randn(outputs, 9 * inputs) / math.sqrt(9 * inputs))
        self.norm = nn.BatchNorm2d(outputs)
        self.pool = nn.MaxPool2d(pool) if pool > 1 else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        kernel = self.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        return functional.relu(self.norm(self.pool(functional.conv2d(maps, kernel, padding=1))))


class Trunk(nn.Module):
    """The parties share the convolutions, which so see twice the data. Each has a last layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = _Layer(3, width)
        self.narrow = nn.ModuleList(_Layer(width << n, 2 * width << n, pool=2) for n in range(3))
        self.refine = nn.ModuleList(_Layer(2 * width << n, 2 * width << n) for n in range(3))
        self.opinions = nn.ModuleList(nn.Linear(8 * width, CLASSES) for _ in range(2))

    def forward(self, images: Tensor) -> Tensor:
        """From bytes (image, 32, 32, 3) to features (party, image, 8 × width)."""
        halves = images[:, _QUADRANT:, :_QUADRANT], images[:, :_QUADRANT, _QUADRANT:]
        maps: Tensor = self.stem((torch.cat(halves).permute(0, 3, 1, 2) - _MEAN) / _DEVIATION)
        for narrow, refine in zip(self.narrow, self.refine, strict=True):
            maps = narrow(maps)
            maps = maps + refine(maps)
        return maps.mean((2, 3)).reshape(2, len(images), -1)

    def logits(self, features: Tensor) -> Tensor:
        """What each party would say alone: (party, image, class)."""
        return torch.stack([say(own) for say, own in zip(self.opinions, features, strict=True)])


def augment(images: Tensor) -> Tensor:
    """Each whole image flipped or not, then shifted, with its edges reflected."""
    count, last = len(images), images.shape[1] - 1
    places = torch.arange(last + 1) + torch.randint(-_SHIFT, _SHIFT + 1, (2, count, 1))
    rows, columns = last - (last - places.abs()).abs()
    columns = torch.where(torch.rand(count, 1) < 0.5, columns, last - columns)
    return images[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None]]


def train(images: Tensor, labels: Tensor, width: int, epochs: int, checkpoint: Path) -> Trunk:
    """On the images' device. It goes on from the checkpoint, which it writes after each epoch."""
    torch.manual_seed(0)
    trunk = Trunk(width).to(images.device)
    kernels = [each.weight for each in trunk.modules() if isinstance(each, _Layer)]
    others = [each for each in trunk.parameters() if all(each is not k for k in kernels)]
    optimisers = [
        torch.optim.Muon(kernels, lr=0.03, weight_decay=0.05, momentum=0.9, ns_steps=3),
        torch.optim.AdamW(others, lr=0.004, weight_decay=0.05),
    ]
    steps = epochs * math.ceil(len(images) / _BATCH)
    schedules = [LinearLR(each, 1, 0, steps) for each in optimisers]
    steppers: list[Optimizer | LRScheduler] = [*optimisers, *schedules]
    parts: list[Trunk | Optimizer | LRScheduler] = [trunk, *steppers]
    done = 0
    if checkpoint.exists():
        done, states = torch.load(checkpoint, images.device, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    for epoch in range(done, epochs):
        torch.manual_seed(epoch)
        losses = []
        for batch in torch.randperm(len(images)).split(_BATCH):
            loss = _loss(trunk, augment(images[batch]), labels[batch])
            trunk.zero_grad()
            loss.backward()
            for stepper in steppers:
                stepper.step()
            losses.append(loss.item())
        unfinished = checkpoint.with_suffix(".part")
        torch.save((epoch + 1, [part.state_dict() for part in parts]), unfinished)
        unfinished.replace(checkpoint)
        print(f"epoch {epoch + 1} of {epochs}: loss {sum(losses) / len(losses):.3f}", flush=True)
    return trunk.eval()


def _loss(trunk: Trunk, images: Tensor, labels: Tensor) -> Tensor:
    """Of the two opinions together and of each alone, so that neither party leans on the other."""
    with enable_autocast(images.device.type):
        features = trunk(images)
    own = trunk.logits(features.float())
    verdicts = torch.cat([own, own.sum(0, keepdim=True) * 0.7]).flatten(0, 1)
    return functional.cross_entropy(verdicts, labels.repeat(3), label_smoothing=0.05)
