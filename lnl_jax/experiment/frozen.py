"""A benchmark's images as the embeddings of a frozen backbone."""

from dataclasses import replace

import numpy as np

from lnl_jax.config import DataConfig
from lnl_jax.data.source import Source
from lnl_jax.encoders.pictures import PictureEncoder
from lnl_jax.errors import require
from lnl_jax.models import weights
from lnl_jax.posterior.features import chunks
from lnl_jax.runtime import progress

IMAGES_IN_MEMORY = 1024


def embedded(sources: list[Source], config: DataConfig) -> list[Source]:
    """`sources` with the embeddings of `config.backbone`. Those are kept in the cache, so a stopped job goes on."""
    require(len(sources[0].inputs.shape) == 4, "a frozen backbone needs images, but these rows are embeddings already")
    encoder = PictureEncoder(weights.locate(str(config.backbone)), config.backbone_size)
    results = []
    with progress.bar("embedding", total=sum(map(len, sources)), unit=" images", quiet=False) as bar:
        for source in sources:
            pieces = []
            for chunk in chunks(len(source), IMAGES_IN_MEMORY):
                images = source.inputs[np.arange(len(source))[chunk]]
                pieces.append(encoder.embed(list(images), quiet=True).embeddings)
                bar.update(len(images))
            results.append(replace(source, inputs=np.concatenate(pieces)))
    return results
