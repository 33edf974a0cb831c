"""Texts to embeddings, through a frozen sentence encoder."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from lnl_jax.data.dataset import Dataset, Kind, listed
from lnl_jax.encoders import cache, frozen
from lnl_jax.encoders.base import Encoded, StoredEncoder, require_files, wrong_kind
from lnl_jax.encoders.tokens import Packed, Tokenizer, packed_batches
from lnl_jax.errors import require, warn
from lnl_jax.models import weights
from lnl_jax.models.bert import Bert
from lnl_jax.runtime import hardware, progress
from lnl_jax.runtime.loaded import FEW_ROWS, KeepsLoaded

FILES = (weights.CONFIG, weights.WEIGHTS, weights.TOKENIZER)
TOKENS_PER_CPU_CORE = 256
TOKENS_PER_ACCELERATOR = 16_384
TEXTS_PACKED_TOGETHER = 4096

# How the texts are checked against the encoder's vocabulary.
SAMPLED_TEXTS = 500
SAMPLED_CHARACTERS = 1000
FEWEST_WORDS = 50
MOST_UNKNOWN_WORDS = 0.1
FEWEST_WHOLE_WORDS = 0.7
MULTILINGUAL_VOCABULARY = 100_000
WORD = re.compile(r"[\u4e00-\u9fff]|[^\W\d_]+")  # a Chinese character, or a run of letters


class Pooling(StrEnum):
    """How the vectors of a text's tokens become one."""

    MEAN = "mean"
    FIRST_TOKEN = "cls"


def _pooling_of(folder: Path) -> Pooling:
    """The pooling that sentence-transformers would use for the folder."""
    require(not any(folder.glob("*_Dense")), f"{folder} has a dense layer after its pooling, which is not supported")
    if not (folder / weights.POOLING_CONFIG).is_file():
        return Pooling.MEAN
    with weights.reading_config(folder / weights.POOLING_CONFIG) as config:
        # Older folders have a switch for each mode, such as "pooling_mode_mean_tokens".
        switched_on = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
        older = "+".join(re.sub(r"^pooling_mode_|_tokens?$", "", key) for key in switched_on)
        mode = config.get("pooling_mode", older)
        require(mode in list(Pooling), f"{folder} pools by {mode!r}; only 'mean' and 'cls' are supported")
        return Pooling(mode)


def _most_tokens_of(folder: Path) -> int:
    """The length at which sentence-transformers would cut texts for the folder."""
    positions = weights.bert_architecture(folder).positions
    for file, key in ((weights.SENTENCE_CONFIG, "max_seq_length"), ("tokenizer_config.json", "model_max_length")):
        if (folder / file).is_file():
            with weights.reading_config(folder / file) as config:
                if config.get(key):
                    return min(int(config[key]), positions)
    return positions


def _pooled(batch: Packed, outputs: np.ndarray, pooling: Pooling) -> tuple[np.ndarray, np.ndarray]:
    """The texts in a batch and their unit vectors, from the vectors of its tokens, [rows, length, D]."""
    is_token = batch.texts >= 0
    token_vectors = outputs[is_token]
    starts = np.flatnonzero(batch.positions[is_token] == 0)
    if pooling is Pooling.MEAN:
        # At unit length, the sum is the same as the mean.
        vectors = np.stack([tokens.sum(0) for tokens in np.split(token_vectors, starts[1:])])
    else:
        vectors = token_vectors[starts]
    return batch.texts[is_token][starts], frozen.unit_length(vectors)


def _misfit(tokenizer: Tokenizer, texts: Sequence[str]) -> str | None:
    """The sign, if any, that `texts` are of another language. A vocabulary holds most words of its own whole."""
    sample = texts[:: max(len(texts) // SAMPLED_TEXTS, 1)]
    words = [word for text in sample for word in WORD.findall(_cleaned(text[:SAMPLED_CHARACTERS]))]
    if len(words) < FEWEST_WORDS:
        return None
    pieces = tokenizer.pieces(words)
    unknown_share = np.mean([tokenizer.unknown in word for word in pieces])
    whole_share = np.mean([len(word) == 1 for word in pieces])
    # A multilingual vocabulary breaks up many words even of the languages that it knows.
    is_multilingual = tokenizer.size >= MULTILINGUAL_VOCABULARY
    if unknown_share > MOST_UNKNOWN_WORDS:
        return f"it cannot read {unknown_share:.0%} of their words"
    if whole_share < FEWEST_WHOLE_WORDS and not is_multilingual:
        return f"it knows only {whole_share:.0%} of their words whole"
    return None


def _cleaned(text: str) -> str:
    """Without outer spaces, or half characters that a cut emoji leaves in JSON and that no tokenizer takes."""
    return text.strip().encode(errors="ignore").decode()


@dataclass(frozen=True)
class TextEncoder(KeepsLoaded):
    """Embeds texts as unit vectors.

    Attributes:
        folder: Holds the config, the weights and the tokenizer of a BERT.
        most_tokens: A text is cut after this many tokens, counting the marks of its start and end.
        pooling: How the vectors of the tokens become one.
        exact: Multiply in float32 on every machine.
    """

    folder: Path
    most_tokens: int
    pooling: Pooling
    exact: bool = False

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        """The encoder in a folder that sentence-transformers saved, with the settings that it has there."""
        return cls(folder, _most_tokens_of(folder), _pooling_of(folder))

    @classmethod
    def restore(cls, settings: Mapping[str, Any], folder: Path) -> Self:
        """The encoder that `describe` gave these settings for, with its files in `folder`."""
        require_files(folder, FILES)
        most_tokens = int(settings["most_tokens"])
        if not 2 < most_tokens <= weights.bert_architecture(folder).positions:
            raise ValueError(f"most_tokens is {most_tokens}")
        return cls(folder, most_tokens, Pooling(settings["pooling"]))

    @cached_property
    def network(self) -> Bert:
        """Its layers, which multiply in the type that suits this machine."""
        return weights.bert_architecture(self.folder, hardware.precision(convolutions=False, exact=self.exact))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer(self.folder / weights.TOKENIZER)
        require(tokenizer.size <= self.network.vocabulary, f"the tokenizer in {self.folder} is not that of its weights")
        return tokenizer

    @cached_property
    def _cache_name(self) -> str:
        network_name = cache.files_name(self.folder / name for name in FILES)
        return f"{network_name}-{self.most_tokens}tokens-{self.pooling}.sqlite"

    @cached_property
    def _run(self) -> Callable[..., Array]:
        network = self.network
        return frozen.load(self.folder, network, network.precision, lambda stored, batch: network.apply(stored, *batch))

    def misfit(self, texts: Sequence[str]) -> str | None:
        """The sign, if there is any, that this encoder does not know the language of `texts`."""
        return _misfit(self._tokenizer, texts)

    def for_predicting(self) -> Self:
        return replace(self, exact=True)

    def describe(self) -> StoredEncoder:
        settings = {"kind": Kind.TEXT.value, "most_tokens": self.most_tokens, "pooling": self.pooling.value}
        return StoredEncoder(settings, {name: self.folder / name for name in FILES})

    def encode(self, data: Dataset, *, quiet: bool) -> Encoded:
        if data.texts is None:
            raise wrong_kind(Kind.TEXT, data)
        texts = [_cleaned(text) for text in data.texts]
        tokenizer = self._tokenizer
        if sign := _misfit(tokenizer, texts):
            advice = "; if they are not in English, try --backbone multilingual"
            warn(f"the texts seem not to suit the encoder: {sign}{advice * (tokenizer.size < MULTILINGUAL_VOCABULARY)}")

        keys = [hashlib.sha256(text.encode()).digest() if text else None for text in texts]
        with cache.opened(self._cache_name, self.network.precision, on_disk=len(texts) > FEW_ROWS) as store:
            self._fill(store, texts, keys, quiet)
            embeddings, was_cut = store.read(keys, np.dtype(bool))

        if was_cut.any():
            warn(
                f"{was_cut.sum():,} of {len(texts):,} texts are longer than the encoder's {self.most_tokens} tokens, "
                f"so only their start counts: {listed(data.ids[row] for row in np.flatnonzero(was_cut))}"
            )
        problems = {row: "it has no text" for row, text in enumerate(texts) if not text}
        return Encoded(embeddings, problems, cache.fingerprint(self._cache_name, (key or b"empty" for key in keys)))

    def _fill(self, store: cache.Cache, texts: Sequence[str], keys: Sequence[cache.Key | None], quiet: bool) -> None:
        """Embed the texts that the cache lacks."""
        # In the order of their content, so that not even rounding depends on the order of the rows.
        missing = sorted((row for row in store.missing(keys) if texts[row]), key=lambda row: keys[row] or b"")
        if not missing:
            return
        is_small = len(texts) <= FEW_ROWS
        batch_tokens = 1 if is_small else frozen.batch_size(TOKENS_PER_CPU_CORE, TOKENS_PER_ACCELERATOR)
        done = len(texts) - len(missing)
        with progress.bar("embedding", total=len(texts), initial=done, unit=" texts", quiet=quiet or is_small) as bar:
            for start in range(0, len(missing), TEXTS_PACKED_TOGETHER):
                rows = missing[start : start + TEXTS_PACKED_TOGETHER]
                tokens, was_cut = self._tokenizer.tokens([texts[row] for row in rows], self.most_tokens)
                vectors = np.empty((len(rows), self.network.width), np.float32)
                for batch in packed_batches(tokens, batch_tokens, jax.local_device_count()):
                    places, batch_vectors = _pooled(batch, np.asarray(self._run(batch)), self.pooling)
                    vectors[places] = batch_vectors
                    bar.update(len(places))
                store.add([keys[row] for row in rows], vectors, was_cut)
