"""The decoding end: models, decoders, storage and the two network services."""
