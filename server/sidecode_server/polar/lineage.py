"""The passes and guides of a chunk, each of which starts from what the ones before it learnt."""

import math
from collections.abc import Hashable

from sidecode_core.cosets import Coset
from sidecode_server.polar.effort import Effort
from sidecode_server.polar.fields import Fields
from sidecode_server.polar.guide import Guide
from sidecode_server.polar.passes import Pass
from sidecode_server.polar.predictors import Predictors
from sidecode_server.polar.regression import Vector
from sidecode_server.polar.schedule import Layout
from sidecode_server.polar.taps import Floats, Places

# How many samples a guide's past counts for in the next. Bands differ more than levels do.
_LEVEL_INHERITS, _BAND_INHERITS = 300, 50
_CHANNEL_INHERITS = 1  # The pilot mixes the channels, whose gains may be nothing alike.
_SETTLING_CELL = 4


class Lineage:
    def __init__(self, fields: Fields, predictors: Predictors, effort: Effort) -> None:
        self._fields, self._effort, self._sides = fields, effort, predictors.sides
        self.first_scale = predictors.scale
        self._from_pilot = Guide(fields, predictors.fit)
        self._guides: dict[Coset, Guide] = {}  # By region.
        self._passes: dict[Layout, Pass] = {}
        # The last to have learnt, by channel. For passes also by channel and kind; None is any.
        self._last_guides: dict[int, Guide] = {}
        self._last_passes: dict[Hashable, Pass] = {}
        self._settled = False

    def begin(self, channel: int, base: Coset, places: Places, values: Floats) -> None:
        worth = _CHANNEL_INHERITS if self._fields.linked else _BAND_INHERITS
        guide = self._last_guides[channel] = self._from_pilot.successor(worth)
        if values.size:
            guide.level(places, values)
        guide.paint(base)

    def pass_of(self, layout: Layout) -> Pass:
        if layout in self._passes:
            return self._passes[layout]
        if layout.region not in self._guides and not self._settled:
            before = self._last_guides.get(layout.channel, self._from_pilot)
            guide = before.successor(_BAND_INHERITS if layout.is_band else _LEVEL_INHERITS)
            self._guides[layout.region] = guide
            self._paint(guide, layout)
        new = self._passes[layout] = Pass(self._fields, layout, self._sides, self._effort)
        last, channel = self._last_passes, layout.channel
        if previous := last.get(channel) or last.get(None):
            new.follow(previous, last.get((channel, new.kind)))
        else:
            new.scale = self.first_scale
        return new

    def teach(
        self, each: Pass, places: Places, values: Floats, deviations: Vector, width: float
    ) -> None:
        layout = each.layout
        if not self._settled and (layout.is_band or len(each.stencil.ring)):
            guide = self._last_guides[layout.channel] = self._guides[layout.region]
            guide.learn(places, values, deviations, each.stencil.ring)
            if layout.is_band:  # A level's guide is shared by its passes, which have fitted to it.
                guide.paint(layout.region)
        each.learn(places, values, deviations, width)
        for key in (None, layout.channel, (layout.channel, each.kind)):
            self._last_passes[key] = each

    def _paint(self, guide: Guide, layout: Layout) -> None:
        """In haste, the guide of a fine level serves those after it too, which frees the sides."""
        region, fields = layout.region, self._fields
        may_settle = not (self._effort.thorough or layout.is_band or fields.linked)
        self._settled = may_settle and math.prod(region.strides) <= _SETTLING_CELL
        guide.paint(Coset(region.starts, (1,) * len(fields.shape)) if self._settled else region)
        if self._settled:
            fields.forget_predictors()
