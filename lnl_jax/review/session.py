"""One audit folder under review: its page, its decisions, its pictures, and auditing it again."""

import base64
import threading
import traceback
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

from lnl_jax.data.dataset import Dataset
from lnl_jax.data.identity import picture_digest
from lnl_jax.data.pictures import Picture, Unreadable
from lnl_jax.errors import InputError, require
from lnl_jax.review import report
from lnl_jax.review.store import DISPUTED, Signature, Store, signature

ReadInput = Callable[[], Dataset]
FindVerified = Callable[[], list[Path] | None]
AuditAgain = Callable[[list[Path]], object]


class Session:
    """What the review server does, apart from HTTP."""

    def __init__(self, folder: Path, read_input: ReadInput, audit_again: AuditAgain, verified: FindVerified) -> None:
        """Open the audit in `folder`.

        Args:
            folder: The output folder of an audit.
            read_input: Reads the audit's input, for pictures that have no file of their own. May raise `InputError`.
            audit_again: Repeats the audit into `folder`, with these files of decisions. May raise `InputError`.
            verified: Gives the files of decisions that the audit was given and that still exist, or None if not known.
        """
        self._folder = folder
        self._read_input = read_input
        self._audit_again = audit_again
        self._verified = verified
        self._seen: Signature = None
        self._audit: threading.Thread | None = None
        self._audit_failure = ""
        self._reading = threading.Lock()
        self.refresh()

    def refresh(self) -> None:
        """Catch up with whatever has changed in the folder."""
        path = self._folder / report.REPORT_NAME
        now = signature(path)
        if now is None or now != self._seen:
            page = report.read(path)
            self.store = Store(self._folder, page.content, self._verified())
            self.page = page
            self._pictures_in_input = cache(self._read_pictures)
            self._seen = now
        self.store.refresh()

    def state(self, known_revision: str | None = None) -> dict[str, Any]:
        """What a page needs to be up to date. The decisions are left out if it has those of `known_revision`."""
        state = {
            "stamp": self.page.content["stamp"],
            "revision": self.revision,
            "file": str(self.store.path),
            "auditing": self._audit is not None and self._audit.is_alive(),
            "auditFailure": self._audit_failure,
        }
        if known_revision == self.revision:
            return state
        return state | {
            "answers": [[each.id, each.label, each.source] for row in self.store.answers.values() for each in row],
            "unmatched": [each[:2] for each in self.store.unmatched if not each.is_withdrawn],
        }

    @property
    def revision(self) -> str:
        """Changes whenever the decisions may have."""
        return f"{self._seen}-{self.store.revision}"

    def html(self) -> str:
        """The page, which fetches its pictures and saves its decisions through the server."""
        return report.as_html(self.page, self.state())

    def decide(self, stamp: str, known_revision: str, labels: Mapping[str, str | None]) -> dict[str, Any]:
        """Save decisions made on the page of the audit `stamp`, and return the new state."""
        require(stamp == self.page.content["stamp"], "the audit has been renewed since this page was loaded")
        was_current = known_revision == self.revision
        before = self.store.revision
        self.store.decide(labels)
        is_only_change = was_current and self.store.revision == before + 1 and DISPUTED not in labels.values()
        return self.state(self.revision if is_only_change else None)

    def start_audit(self) -> None:
        """Audit again in the background with the decisions so far, unless that is already under way."""
        if self._audit is not None and self._audit.is_alive():
            return
        self._audit_failure = ""
        verified = [self.store.path] if self.store.answers else []
        self._audit = threading.Thread(target=self._run_audit, args=(verified,), daemon=True)
        self._audit.start()

    def _run_audit(self, verified: list[Path]) -> None:
        try:
            self._audit_again(verified)
        except Exception as error:  # the page is waiting, and must hear of any failure
            self._audit_failure = str(error) or type(error).__name__
            if not isinstance(error, (InputError, OSError, MemoryError)):
                traceback.print_exc()

    def _read_pictures(self) -> dict[str, Picture]:
        try:
            data = self._read_input()
        except (InputError, OSError):
            return {}
        return {} if data.pictures is None else dict(zip(data.ids, data.pictures, strict=True))

    def _original(self, content: dict[str, Any], row: int) -> Picture:
        """A row's picture, provided that it is still the one that was audited."""
        picture: Picture | None
        if link := content["links"][row]:
            picture = str(self._folder.resolve() / url2pathname(link.removeprefix("file:")))
        else:
            with self._reading:
                picture = self._pictures_in_input().get(content["id"][row])
        if picture is None or picture_digest(picture) != content["digest"][row]:
            raise Unreadable("gone or changed since the audit")
        return picture

    def picture(self, stamp: str, row: int, *, full_size: bool) -> tuple[bytes, str] | None:
        """A row's picture and its media type, or None. The page's own thumbnail stands in for a file that has gone."""
        from lnl_jax.review import pictures  # only now, since it loads the decoders of images

        content, thumbnails = self.page
        if stamp != content["stamp"] or row >= len(content.get("links", ())):
            return None
        stored = (base64.b64decode(thumbnails[row]), "image/webp") if thumbnails[row] else None
        if stored and not full_size:
            return stored
        try:
            original = self._original(content, row)
            if full_size:
                return pictures.full_size(original), "image/jpeg"
            return pictures.thumbnail(original), "image/webp"
        except Unreadable:
            return stored
