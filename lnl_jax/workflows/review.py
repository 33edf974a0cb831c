"""Reviewing an audit in the browser, with each decision saved in the audit's folder."""

import shlex
import threading
import webbrowser
from pathlib import Path
from urllib.parse import urlsplit

from lnl_jax.data import readers
from lnl_jax.data.dataset import Dataset
from lnl_jax.data.readers import Input
from lnl_jax.errors import InputError
from lnl_jax.review import server
from lnl_jax.review.session import Session
from lnl_jax.workflows import audit_folder
from lnl_jax.workflows.prepare import PathLike


def _session(folder: Path, source: Input | None) -> Session:
    def audited_input() -> Input:
        found = audit_folder.recall(folder).source if source is None else source
        if found is None:
            raise InputError("this audit was of data in Python; pass that data to lnl_jax.serve_review as source")
        return found

    def read_input() -> Dataset:
        return readers.read(audited_input(), audit_folder.recall(folder).columns)

    def audit_again(verified: list[Path]) -> None:
        from lnl_jax.workflows.audit import audit  # takes seconds to import, and a review may never need it

        verified = [*verified, *audit_folder.answered_spot_checks(folder)]
        audit(audited_input(), folder, verified=verified, quiet=True, **audit_folder.recall(folder).options)

    def verified() -> list[Path] | None:
        try:
            record = audit_folder.recall(folder)
        except InputError:  # a page can be reviewed without the rest of its audit
            return None
        return None if record.is_earlier else [path for path in record.verified if path.is_file()]

    return Session(folder, read_input, audit_again, verified)


def serve_review(audit: PathLike, *, port: int = 0, browser: bool = True, source: Input | None = None) -> Path:
    """Show an audit's page from a local server, until Ctrl-C. It prints the page's link.

    Args:
        audit: The folder that an audit wrote.
        port: The port to listen on, at 127.0.0.1. By default any free one.
        browser: Open the page in the default browser.
        source: The audited data, if it came from Python or has moved. Auditing again needs it.

    Returns:
        The path of `decisions.csv` in the folder. The file exists once a decision has been made.

    Raises:
        InputError: If the folder holds no audit, its decisions cannot be read, or the port is taken.
    """
    session = _session(Path(audit).absolute(), source)
    path = session.store.path

    def announce(links: server.Links) -> None:
        used_port = urlsplit(links.lasting).port
        print(f"Review at {links.lasting}")
        print(f"From another machine, first run there: ssh -L {used_port}:{server.HOST}:{used_port} THIS_MACHINE")
        print(f"Each decision is saved in {path}. Stop with Ctrl-C.", flush=True)
        if browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=(links.single_use,), daemon=True).start()

    server.serve(session, port, announce)
    if session.store.answers:
        print(f"\n{len(session.store.answers):,} decisions are saved. To use them, give lnl apply, train or audit")
        print(f"  --verified {shlex.quote(str(path))}")
    return path
