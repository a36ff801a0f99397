"""Four classes. A row and its side row are independent noisy views of the class's centre."""

import numpy as np
from scipy.special import softmax

CENTRES = 1.3 * np.array([[1.0, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])


def draw(count, seed):
    generator = np.random.default_rng(seed)
    return CENTRES[generator.integers(4, size=count)] + generator.normal(size=(2, count, 3))


def posterior(rows):
    return softmax(np.asarray(rows) @ CENTRES.T, axis=1)


def both_see(rows, side):
    return posterior(rows + side)


def agreement(predictions, posteriors):
    return np.mean(predictions.argmax(axis=1) == posteriors.argmax(axis=1))
