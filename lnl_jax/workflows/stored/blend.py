"""A model's blend as stored arrays: "blend/weights", "blend/biases", and "blend/NUMBER/FIELD" for each member."""

from typing import Any

from lnl_jax.learners import KINDS, Blend, Member
from lnl_jax.workflows.stored.schema import StoredMember


def to_stored(blend: Blend) -> tuple[list[StoredMember], dict[str, Any]]:
    """The description of each member, and the arrays in nested dicts."""
    members = [StoredMember.model_validate({"kind": kind, "start": a, "stop": b}) for kind, a, b, _ in blend.members]
    arrays = {str(number): member.learner._asdict() for number, member in enumerate(blend.members)}
    return members, arrays | {"weights": blend.weights, "biases": blend.biases}


def from_stored(members: list[StoredMember], arrays: dict[str, Any]) -> Blend:
    """The inverse of `to_stored`."""
    restored = tuple(
        Member(member.kind, member.start, member.stop, KINDS[member.kind](**arrays[str(number)]))
        for number, member in enumerate(members)
    )
    return Blend(restored, arrays["weights"], arrays["biases"])
