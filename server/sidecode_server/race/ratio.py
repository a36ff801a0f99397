"""Guesses from a model that can only score a row's candidates, as the paper's classifier does."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from sidecode_core.race.candidates import Candidates, Clues, Independent, Indices
from sidecode_core.race.cells import Floats, Integers
from sidecode_core.race.course import Course, blocks_of
from sidecode_server.models.paired import Scorer
from sidecode_server.race.density import Density

_SURVEYS, _SURVEYED = 3, 48  # Rounds of importance sampling, and a row's points in each.
_FIRST_SCORED, _MOST_SCORED = 8, 4096  # Candidates, for one guess at a block.
_SCORED_IN_ALL = 1 << 23  # For all of a round's guesses, so that a wrong model cannot take hours.
_AT_ONCE = 1 << 18  # Points in memory.
_LEAST_LOG = -1e30


class _Survey(NamedTuple):
    """Of each noisy row, in units."""

    means: Floats
    variances: Floats
    bits: Floats  # Its information.
    ceilings: Floats  # The most by which the model was seen to favour a candidate.


@dataclass
class RatioModel:
    course: Course
    scorer: Scorer
    places: Integers  # In the chunk, of each position.
    rows: int

    @property
    def width(self) -> int:
        return len(self.scorer.means)

    @cached_property
    def survey(self) -> _Survey:
        slabs = np.array_split(np.arange(self.rows), self.rows * _SURVEYED // _AT_ONCE + 1)
        return _Survey(*map(np.concatenate, zip(*map(self._survey, slabs), strict=True)))

    def predict(self, positions: Integers) -> Density:
        places, settings, survey = self.places[positions], self.course.settings, self.survey
        means, variances = survey.means.ravel()[places], survey.variances.ravel()[places] - 1
        whole_rows = settings.block % self.width == 0 and len(places) == survey.means.size
        if not settings.candidates or not whole_rows:
            return Density(means, variances)
        return _Scored(means, variances, self, np.repeat(survey.bits / self.width, self.width))

    def log_density(self, rows: Integers, points: Floats) -> Floats:
        """In units, and finite whatever the model says."""
        pilot = self.course.pilot
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.scorer.log_density(rows, points * pilot.unit + pilot.centre)
        return np.clip(np.nan_to_num(scores, nan=_LEAST_LOG), _LEAST_LOG, -_LEAST_LOG)

    def _survey(self, rows: Integers) -> _Survey:
        """By importance sampling, each round from a normal with the moments that the last found."""
        course, scorer = self.course, self.scorer
        with np.errstate(over="ignore"):
            deviations = scorer.deviations / course.pilot.unit
            start = Density(course.to_units(scorer.means), deviations**2).within(course.reach)
        means, variances = (
            np.tile(each, (len(rows), 1, 1)) for each in (start.means, start.variances)
        )
        generator, owners = np.random.default_rng(0), np.repeat(rows, _SURVEYED)
        for _ in range(_SURVEYS):
            normals = generator.normal(size=(len(rows), _SURVEYED, self.width))
            points = means + np.sqrt(variances) * normals
            scores = self.log_density(owners, points.reshape(-1, self.width))
            scores = scores.reshape(len(rows), _SURVEYED)
            log_weights = scores + (normals**2 + np.log(variances)).sum(axis=2) / 2
            weights = special.softmax(log_weights, axis=1)[:, :, None]
            means = (weights * points).sum(axis=1, keepdims=True)
            # Where one point has all the weight, the spread of the points would be nothing.
            doubt = (weights**2).sum(axis=1, keepdims=True) * variances / 2
            variances = (weights * (points - means) ** 2).sum(axis=1, keepdims=True) + doubt
        mass = special.logsumexp(log_weights, axis=1) - math.log(_SURVEYED)
        nats = mass - (weights[:, :, 0] * scores).sum(axis=1) - self.width / 2
        favours = scores + (points**2).sum(axis=2) / 2 / (course.pilot.spread**2 + 1)
        return _Survey(
            means[:, 0], variances[:, 0], nats.clip(0) / math.log(2), favours.max(axis=1)
        )


@dataclass
class _Scored(Density):
    """Of all the chunk's values, where each block is one row or several."""

    model: RatioModel
    bits: Floats

    def within(self, reach: float) -> Density:
        return replace(self, **vars(super().within(reach)))

    def widened(self, factor: float) -> Density:
        return self

    def in_blocks(self, block: int) -> Density:
        return replace(self, **vars(super().in_blocks(block)), bits=blocks_of(self.bits, block))

    def information(self, noise: float) -> Floats:
        return self.bits

    def guess(self, candidates: Candidates, rows: Integers, clues: Clues) -> Integers:
        """Candidates are scored in order of arrival, until no later one is likely to win."""
        assert isinstance(candidates, Independent)
        ceiling = blocks_of(self.model.survey.ceilings, candidates.block // self.model.width)[
            rows
        ].sum(1)
        winners, best = clues.residues.copy(), np.full(len(rows), np.inf)
        share = clues.moduli[:, 0] / candidates.size  # Of a block's bin, that one candidate is.
        undecided, scored, wanted = np.arange(len(rows)), 0, _FIRST_SCORED
        budget = _SCORED_IN_ALL
        while undecided.size and wanted <= _MOST_SCORED and budget > 0:
            for at in np.array_split(undecided, len(undecided) * wanted // _AT_ONCE + 1):
                theirs = Clues._make(each[at] for each in clues)
                owners, found = candidates.of(rows[at]).arriving(
                    theirs, scored * share[at], wanted * share[at]
                )
                owners, budget = at[owners], budget - len(owners)
                scores = self._score(candidates.of(rows[owners]), rows[owners], found)
                np.minimum.at(best, owners, scores)
                leading = scores == best[owners]
                winners[owners[leading]] = found.coordinates[leading]
            scored, wanted = wanted, 2 * wanted
            reached = scored * share  # No candidate that is left has an earlier time.
            undecided = np.flatnonzero((reached < 1) & (np.log(reached) - ceiling < best))
        return winners

    def _score(self, entrants: Candidates, blocks: Integers, found: Indices) -> Floats:
        model, per_block = self.model, entrants.block // self.model.width
        points = entrants.locate(found).reshape(-1, model.width)
        rows = (blocks[:, None] * per_block + np.arange(per_block)).ravel()
        real = rows < model.rows
        scores = -(points**2).sum(axis=1) / 2  # The last block's filling is noise around zero.
        scores[real] = model.log_density(rows[real], points[real])
        return np.asarray(entrants.handicaps(found) - scores.reshape(-1, per_block).sum(axis=1))
