"""The sender's guesses at the quadrant that it lacks, made from the three that it has."""

from torch import Tensor, nn

from experiments.mnist.digits import HALF, Digits
from experiments.mnist.networks import WIDTH, source_encoder, squared

_GUESSES = 8
_TOLERANCE = 4.0  # In squared error. With less, only the nearest guess would learn.


class Guesser(nn.Module):
    """Several sharp guesses: the decoder has never seen a side as blurred as their mean."""

    def __init__(self, digits: Digits) -> None:
        super().__init__()
        self.encoder = source_encoder(digits.sources)
        self.pixels = nn.Linear(WIDTH, _GUESSES * HALF * HALF)
        self.logits = nn.Linear(WIDTH, _GUESSES)

    def forward(self, sources: Tensor) -> tuple[Tensor, Tensor]:
        """The guesses, (image, guess, 14, 14), and the logarithms of their chances."""
        features = self.encoder(sources)
        sides = self.pixels(features).tanh().unflatten(1, (_GUESSES, HALF, HALF))
        return sides, self.logits(features).float().log_softmax(1)

    def loss(self, digits: Digits) -> Tensor:
        sides, log_chances = self(digits.sources)
        errors = squared((sides - digits.sides[:, None]).flatten(2))
        loss: Tensor = -_TOLERANCE * (log_chances - errors / _TOLERANCE).logsumexp(1)
        return loss
