"""What the decoder learns about its side rows, once the cells are settled."""

import numpy as np
from numpy.typing import NDArray

from sidecode.joint import kernels
from sidecode.joint.learning import imitate, learn, sample_rows
from sidecode.joint.lloyd import k_means
from sidecode.joint.losses import Array
from sidecode.joint.predictor import Predictor
from sidecode_core.joint.network import Floats, Network
from sidecode_core.joint.side import Head, SideModel
from sidecode_core.joint.table import Labels
from sidecode_core.joint.tree import LEVELS, RADIX

_PRIOR_UNITS, _PRIOR_STEPS = 32, 2000
_HEAD_UNITS, _HEAD_STEPS = 96, 8000
_COMPONENTS = 8
_PROBES = 32  # Side rows on which codewords are compared.


def make_tags(labels: Labels, reconstructions: Floats, outputs: Floats) -> Floats:
    """A few numbers for each codeword: where it lies, and what its rows lead the predictor to."""
    sums = np.zeros((len(reconstructions), outputs[0].size))
    kernels.add_up(outputs.reshape(len(labels), -1), labels, sums)
    return np.hstack([_principal(reconstructions), _principal(sums / np.bincount(labels)[:, None])])


def learn_head(
    rows: Array,
    side: Array,
    labels: Labels,
    tags: Floats,
    predictor: Predictor,
    generator: np.random.Generator,
) -> Network:
    chosen = sample_rows(len(rows), rows[0].size + side[0].size, generator)
    inputs = np.hstack([tags[labels[chosen]], side[chosen]])
    outputs = predictor(rows[chosen], side[chosen])
    return imitate(predictor, inputs, outputs, _HEAD_UNITS, _HEAD_STEPS, generator)


def learn_side(
    side: Array,
    labels: Labels,
    reconstructions: Floats,
    head: Head | None,
    generator: np.random.Generator,
) -> SideModel:
    counts, chosen = np.bincount(labels), sample_rows(len(side), side[0].size, generator)
    side = side[chosen].astype(np.float64)
    prior = learn(side, labels[chosen], _PRIOR_UNITS, _PRIOR_STEPS, generator, outcomes=len(counts))
    traits = reconstructions
    if head is not None:
        probes = (np.tile(row, (len(counts), 1)) for row in side[:_PROBES])
        traits = np.hstack([head.network(head.tags, probe) for probe in probes])
        traits = np.sqrt(traits) if head.network.gives_probabilities else traits
    return SideModel(np.median(side, axis=0), prior, _grow_tree(traits, counts, generator), head)


def _principal(points: Floats) -> Floats:
    scores, sizes, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return np.asarray((scores * sizes)[:, :_COMPONENTS])


def _grow_tree(traits: Floats, counts: Array, generator: np.random.Generator) -> NDArray[np.uint8]:
    """Digits that keep codewords with like traits together."""
    digits, nodes = np.zeros((LEVELS, len(traits)), np.uint8), np.zeros(len(traits), np.int64)
    for digit in digits:
        for node in np.unique(nodes):
            under = np.flatnonzero(nodes == node)
            digit[under] = k_means(traits[under], counts[under], RADIX, generator)[0]
        nodes = RADIX * nodes + digit
    return digits
