"""The mixture kind: what `sidecode fit` learns of a source and its side arrays.

A *side network* gives each value a mixture from the side values at its place, for either codec. For
each front end of the polar codec, a *context network* corrects the default's mixtures from the
decoded neighbours. `fitting` learns both, and `auditions` the way to send at each bound.
"""
