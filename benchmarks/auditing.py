"""What the benchmarks of faults share: rounds of them under load, and the audit's figures."""

import time
from collections import Counter
from collections.abc import Iterator

import click

from benchmarks.measuring import Result
from tests.harness.writers import FINDINGS, Caller, Chatter, Finding, Poster, Writer, audit

USERS = 6


class Tally:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._findings: list[Finding] = []
        self._acknowledged = Counter[type]()
        self._failed_attempts = 0

    def add(self, writers: list[Writer], progress: str) -> None:
        self._findings += audit(writers)
        for writer in writers:
            self._acknowledged[type(writer)] += writer.acknowledged
            self._failed_attempts += writer.failed_attempts
        click.echo(f"{progress}: {len(self._findings)} findings, {time.monotonic() - self._began:.0f} s", err=True)

    def results(self, faults: str) -> Iterator[Result]:
        counts = self._acknowledged
        kinds = f"{counts[Poster]:,} messages, {counts[Caller]:,} batches of calls, {counts[Chatter]:,} tracked replies"
        basis = f"{kinds}; {faults}, {self._failed_attempts:,} failed attempts"
        yield Result("Acknowledged writes", counts.total(), "", basis=basis)
        for kind, measure in FINDINGS.items():
            details = [finding.detail for finding in self._findings if finding.kind == kind]
            yield Result(measure, len(details), "", at_most=0, basis="; ".join(details[:3])[:500])
