"""The paper's guarantees. Logarithms are natural, and lengths are in bits."""

import math

from sidecode_core.errors import InputError

_LARGEST_EXPONENT = 1024  # Of a float.


def codebook_size(
    *, rate_weight: float, task_weight: float, max_distortion: float, max_loss: float
) -> float:
    """Lemma 3: a best quantizer needs at most so many codewords, of at most log2 of that in bits.

    It is infinite past the largest float.
    """
    if not rate_weight > 0:
        raise InputError(f"the bounds need a positive rate_weight, not {rate_weight}")
    longest = 2 * _worst_cost(task_weight, max_distortion, max_loss) / rate_weight
    return math.exp2(longest) if longest < _LARGEST_EXPONENT else math.inf


def excess_bound(
    samples: int,
    *,
    vc_dimension: float,
    constant: float,
    rate_weight: float,
    task_weight: float,
    max_distortion: float,
    max_loss: float,
    delta: float = 0.05,
    plug_in_error: float = 0.0,
) -> float:
    """Theorem 1: how far the empirically best quantizer's Lagrangian can lie above the best.

    It holds with probability 1 − `delta`. The paper gives no value for its absolute `constant`.
    Remark 2: if the predictor's expected loss is within `plug_in_error` of the truth, also with
    probability 1 − `delta`, then the bound holds with probability 1 − 2 × `delta`.
    """
    if not (samples >= 1 and 0 < delta < 1):
        raise InputError(f"the bound needs samples, and 0 < delta < 1: not {samples} and {delta}")
    if not (vc_dimension > 0 and constant > 0 and plug_in_error >= 0):
        raise InputError("vc_dimension and constant must be positive, plug_in_error not negative")
    size = codebook_size(
        rate_weight=rate_weight,
        task_weight=task_weight,
        max_distortion=max_distortion,
        max_loss=max_loss,
    )
    reach = 3 * _worst_cost(task_weight, max_distortion, max_loss)
    complexity = constant * math.sqrt(vc_dimension * size * math.log(size) / samples)
    confidence = math.sqrt(2 * math.log(1 / delta) / samples)
    return reach * (complexity + confidence) + task_weight * plug_in_error


def _worst_cost(task_weight: float, max_distortion: float, max_loss: float) -> float:
    if not all(0 <= each < math.inf for each in (task_weight, max_distortion, max_loss)):
        raise InputError("task_weight, max_distortion and max_loss must be finite, not negative")
    return max_distortion + task_weight * max_loss
