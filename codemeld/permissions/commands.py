"""Verdicts on shell commands."""

from codemeld.permissions.effects import Shell
from codemeld.permissions.situation import Situation
from codemeld.permissions.verdict import Confinement, Verdict
from codemeld.protocol.values import Mode


def judge_command(effect: Shell, situation: Situation) -> Verdict:
    operations = frozenset({effect.command})
    if situation.confinable and situation.mode is not Mode.BUILD:
        confinement = Confinement.READ_ONLY if situation.mode is Mode.PLAN else Confinement.PROJECT
        return Verdict("allow", "It runs in the sandbox.", confinement)
    return Verdict("ask", "It has no grant.", operations=operations)
