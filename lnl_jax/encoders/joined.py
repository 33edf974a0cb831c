"""Rows of several parts: each part has its own encoder, and their vectors stand side by side."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.encoders.base import Encoded, Encoder, StoredEncoder
from lnl_jax.encoders.tables import TableEncoder
from lnl_jax.errors import warn
from lnl_jax.posterior.evidence import Part

CAPTIONS = "captions"  # the folder of that encoder's files, among those of the main one


def _side_by_side(pieces: list[Encoded]) -> tuple[Part, ...]:
    parts, start = [], 0
    for piece in pieces:
        stop = start + piece.embeddings.shape[1]
        parts.append(Part(start, stop, any(part.is_columns for part in piece.parts)))
        start = stop
    return tuple(parts)


def _fingerprint(pieces: list[Encoded]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece.fingerprint.encode() if piece.fingerprint else piece.embeddings.tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class JoinedEncoder:
    """Encodes a row's main part, the text beside its image and the features beside either, as far as it has them."""

    main: Encoder
    captions: Encoder | None
    details: TableEncoder | None

    def encode(self, data: Dataset, *, quiet: bool) -> Encoded:
        main = self.main.encode(data, quiet=quiet)
        pieces, problems = [main], main.problems
        incomplete = set(main.incomplete)
        if self.captions:
            if data.texts is None:
                warn("the input lacks the texts that the model also goes by, so it will be less accurate")
            pieces.append(self.captions.encode(replace(data, texts=data.texts or [""] * len(data)), quiet=quiet))
        if self.details:
            pieces.append(self.details.encode(data, quiet=quiet))
            if data.kind is Kind.TEXT:  # a row without its text is judged by its columns, if it has them all
                judged_by_columns = problems.keys() - set(pieces[-1].incomplete)
                problems = {row: reason for row, reason in problems.items() if row not in judged_by_columns}
                incomplete |= judged_by_columns
        embeddings, parts = np.concatenate([piece.embeddings for piece in pieces], axis=1), _side_by_side(pieces)
        for piece, part in zip(pieces, parts, strict=True):  # a missing text must not spoil the rest of its row
            embeddings[list(piece.problems), part.start : part.stop] = 0
        return replace(
            main,
            embeddings=embeddings,
            problems=problems,
            fingerprint=_fingerprint(pieces),
            parts=parts,
            incomplete=sorted(incomplete),
        )

    def for_predicting(self) -> "JoinedEncoder":
        captions = self.captions.for_predicting() if self.captions else None
        return JoinedEncoder(self.main.for_predicting(), captions, self.details)

    def describe(self) -> StoredEncoder:
        main = self.main.describe()
        settings, files = dict(main.settings), dict(main.files)
        if self.captions:
            captions = self.captions.describe()
            settings["captions"] = captions.settings
            files |= {f"{CAPTIONS}/{name}": path for name, path in captions.files.items()}
        if self.details:
            settings["details"] = self.details.describe().settings
        return StoredEncoder(settings, files)
