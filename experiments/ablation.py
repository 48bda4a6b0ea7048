"""What each stage of `mixture` earns: its stages one after another, and its parts knocked out.

Nothing is retrained. The tuning speakers only supply the means at which parts of the gate are held.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from matplotlib.figure import Figure

import rnnpred as rp
from experiments import protocol
from experiments.launcher import CorpusOptions, launch, progress
from experiments.results import Report
from rnnpred.metrics import frame_length
from rnnpred.online.mixture.corrector import Corrector, CorrectorState
from rnnpred.online.mixture.experts import Average
from rnnpred.online.mixture.gate import GateState
from rnnpred.online.mixture.pitch import History
from rnnpred.sweeps.signals import Signal
from rnnpred.tables import as_text

STAGES = {"experts": "experts", "regression": "with pitch taps and regression"}
WHOLE = "with the gate: the whole mixture"
CUTS = {
    "steering": "queries held at their mean",
    "memory": "gate's memory held at its mean",
    "pitch": "no pitch: attention is flat",
    "innovation": "no taps on earlier innovations",
    "regression": "no regression",
    "refiltering": "no refiltering of the past",
}
STATE_INTERVAL = 500


@dataclass(frozen=True)
class Config(CorpusOptions):
    tuning_sentences: int = 1
    """The most recordings of one speaker over which the gate's state is averaged."""

    POSITIVE = ("tuning_sentences",)


class Entry(NamedTuple):
    kind: str
    variant: str
    gain_db: float
    change_db: float
    """Against the whole mixture."""
    change_margin_db: float
    segmental_gain_db: float
    segmental_change_db: float
    segmental_change_margin_db: float
    diverged: int


class CutCorrector(Corrector):
    kept: dict[str, Bool[Array, ""]]
    usual: GateState

    def refresh(self, state: CorrectorState, average: Average) -> CorrectorState:
        memory = jnp.where(self.kept["memory"], state.gate.memory, self.usual.memory)
        query = jnp.where(self.kept["steering"], state.gate.query, self.usual.query)
        # With no query every lag weighs the same, and the taps average to nearly nothing.
        gate = state.gate._replace(memory=memory, query=jnp.where(self.kept["pitch"], query, 0))
        return super().refresh(state._replace(gate=gate), average)

    def residual(self, history: Float[Array, "3 history"], average: Average) -> History:
        refiltered = super().residual(history, average)
        return jnp.where(self.kept["refiltering"], refiltered, history[1, : len(refiltered)])

    def terms(self, state: CorrectorState, average: Average) -> Float[Array, " terms"]:
        weights = jnp.where(self.kept["regression"], state.regression.weights, 0)
        innovation = jnp.where(self.kept["innovation"], state.taps.innovation, 0)
        taps = state.taps._replace(innovation=innovation)
        state = state._replace(regression=state.regression._replace(weights=weights), taps=taps)
        return super().terms(state, average)


class KnockedOut(rp.Mixture):
    """The mixture less one of `CUTS`, or none. The switches are data, so all compile as one."""

    kept: dict[str, Bool[Array, ""]]
    usual: GateState

    def __init__(self, rate: int, cut: str | None, usual: GateState):
        super().__init__(rate=rate)
        self.kept = {part: jnp.asarray(part != cut) for part in CUTS}
        self.usual = usual

    @property
    def corrector(self) -> Corrector:
        whole = super().corrector
        return CutCorrector(whole.gate, whole.pitch, self.order, True, self.kept, self.usual)


def main(config: Config) -> Report:
    corpus = protocol.opened(config.corpus)
    sides = protocol.sides(corpus, config.tuning_sentences, config.seed, config.quick)
    usual = jax.tree.map(lambda *x: np.mean(x, axis=0), *gate_states(sides.tune))
    untrained = rp.Gate.untrained(jax.random.key(config.seed))
    signals = progress(sides.report, "predicting")
    scored = [dict(variants(signal, usual, untrained)) for signal in signals]
    scores = {variant: np.array([one[variant] for one in scored]) for variant in scored[0]}
    speakers = [signal.speaker for signal in sides.report]
    entries = [judge(*key, x, scores["stage", WHOLE], speakers) for key, x in scores.items()]
    header = ("", "variant", "gain", "change", "±", "segmental", "change", "±", "diverged")
    text = (
        f"Mean gains in dB, and their change from the whole mixture's. {sides}\n"
        "All that is chosen is the means at which the queries and the memory are held.\n"
        f"{protocol.INTERVALS}\nKnock-outs are not retrained, so they may overstate what a part "
        "earns.\nThe mixture's stages come from one run, in which the gate steers the attention."
        f"\n\n{as_text(header, entries)}"
    )
    return Report(text, entries, draw(entries), sides.ids)


def gate_states(signals: list[Signal]) -> Iterator[GateState]:
    """The gate's state at regular moments."""
    for signal in signals:
        model, state = rp.Mixture(rate=signal.source.rate), None
        for chunk in signal.source.chunks(STATE_INTERVAL):
            # Recorded as in `variants`, whose compilation this then shares.
            state = rp.predict(model, chunk, state, record=STAGES).state
            yield state.corrector.gate


def variants(
    signal: Signal, usual: GateState, untrained: rp.Gate
) -> Iterator[tuple[tuple[str, str], list[float]]]:
    """Each variant's kind and name, with its gain, segmental gain and divergence flag."""
    samples, rate = protocol.samples_of(signal), signal.source.rate

    def scores(result: rp.Result, stage: str | None = None) -> list[float]:
        error = samples - np.asarray(result.recorded[stage] if stage else result.prediction)
        if not np.isfinite(error).all():  # not NaN, which the means would pass over
            return [-np.inf, -np.inf, True]
        segmental = rp.segmental_gain(samples, error, frame=frame_length(rate))
        return [float(x) for x in (rp.prediction_gain(samples, error), segmental, result.diverged)]

    yield ("stage", "a single rls"), scores(rp.predict(rp.preset("rls"), samples))
    whole = rp.predict(rp.Mixture(rate=rate), samples, record=STAGES)
    for stage, name in (*STAGES.items(), (None, WHOLE)):
        yield ("stage", name), scores(whole, stage)
    naive = rp.predict(rp.Mixture(rate=rate, gate=untrained), samples, record=STAGES)
    yield ("knock-out", "untrained gate"), scores(naive)
    shipped = rp.Gate.shipped()
    unadjusted = replace(shipped, fresh=jnp.zeros_like(shipped.fresh))
    stale = rp.predict(rp.Mixture(rate=rate, gate=unadjusted), samples, record=STAGES)
    yield ("knock-out", "no adjustment at each sample"), scores(stale)
    for cut, name in CUTS.items():
        yield ("knock-out", name), scores(rp.predict(KnockedOut(rate, cut, usual), samples))


def judge(
    kind: str,
    name: str,
    scores: Float[np.ndarray, "recordings 3"],
    whole: Float[np.ndarray, "recordings 3"],
    speakers: list[str],
) -> Entry:
    def columns(which: int) -> tuple[float, float, float]:
        change, margin = protocol.over_speakers(scores[:, which] - whole[:, which], speakers)
        return protocol.over_speakers(scores[:, which], speakers).mean, change, margin

    return Entry(kind, name, *columns(0), *columns(1), int(scores[:, 2].sum()))


def draw(entries: list[Entry]) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for kind, label in (("stage", "stages, added up"), ("knock-out", "knock-outs, not retrained")):
        own = [e for e in entries if e.kind == kind]
        _, names, _, change, margin, _, segmental, segmental_margin, _ = zip(*own, strict=True)
        left.barh(names, change, xerr=margin, label=label)
        right.barh(names, segmental, xerr=segmental_margin)
    left.set(xlabel="gain less the whole mixture's (dB)")
    right.set(xlabel="segmental gain less the whole mixture's (dB)")
    left.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=2)
    return figure


if __name__ == "__main__":
    launch(Config, main)
