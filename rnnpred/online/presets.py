"""Named predictors: Cidota's four at the paper's sizes, baselines, other networks, the mixture.

`scripts/tune.py` found the step sizes, the feedback gains and the settings of the running levels.
A `scaling` of `...` stands for the level in the function's body, since making it starts JAX.
"""

from types import EllipsisType

from rnnpred.checks import Number, flag, real, whole
from rnnpred.online.cells.gated import GRU
from rnnpred.online.cells.recurrent import Linear, Recurrent
from rnnpred.online.learner import Learner
from rnnpred.online.mixture.gate import Gate
from rnnpred.online.mixture.model import HOP, Mixture
from rnnpred.online.pipelined import Pipelined
from rnnpred.online.rules.base import Rule
from rnnpred.online.rules.descent import GradientDescent, NormalisedDescent
from rnnpred.online.rules.kalman import DecoupledKalman, Kalman
from rnnpred.online.rules.least_squares import LeastSquares
from rnnpred.online.scaling import RunningLevel
from rnnpred.online.sensitivities.approximate import SparseSensitivity
from rnnpred.online.sensitivities.base import Sensitivity
from rnnpred.online.sensitivities.exact import ExactSensitivity
from rnnpred.online.settling import SettlingLevel

Scaling = RunningLevel | SettlingLevel | EllipsisType | None


def rtrl(
    *,
    order: int = 12,
    neurons: int = 3,
    beta: Number = 2.0,
    feedback_gain: Number = 0.15,
    eta: Number = 1.7,
    limit: Number | None = 0.5,
    leak: Number | None = 1e-5,
    sparse: bool = False,
    channels: int = 0,
    input_order: int = 0,
    scaling: Scaling = ...,
) -> Learner:
    """A Williams-Zipser network under real-time recurrent learning (4, 9-16)."""
    cell = Recurrent(
        _taps(order, channels, input_order), neurons, beta=beta, feedback_gain=feedback_gain
    )
    level = _level(scaling, spread=0.16, rate=0.14, mean_rate=0.004, outlier=1.2)
    return Learner(
        cell,
        GradientDescent(eta, limit, leak),
        level,
        sensitivity=_sensitivity(sparse),
        channels=channels,
        input_order=input_order,
    )


def narma(
    *,
    order: int = 12,
    feedback: int = 3,
    beta: Number = 2.0,
    feedback_gain: Number = 0.15,
    eta: Number = 1.7,
    limit: Number | None = 0.5,
    leak: Number | None = 1e-5,
    channels: int = 0,
    input_order: int = 0,
    scaling: Scaling = ...,
) -> Learner:
    """The NARMA perceptron (8) under gradient descent."""
    cell = Recurrent(
        _taps(order, channels, input_order),
        feedback=feedback,
        beta=beta,
        feedback_gain=feedback_gain,
    )
    level = _level(scaling, spread=0.17, rate=0.15, mean_rate=0.0068, outlier=1.7)
    return Learner(
        cell, GradientDescent(eta, limit, leak), level, channels=channels, input_order=input_order
    )


def erls(
    *,
    order: int = 10,
    neurons: int = 2,
    beta: Number = 2.0,
    feedback_gain: Number = 0.07,
    q: Number = 0.001,
    r: Number = 1e-3,
    p0: Number = 0.3,
    ceiling: Number = 1.4,
    sparse: bool = False,
    decoupled: bool = False,
    channels: int = 0,
    input_order: int = 0,
    scaling: Scaling = ...,
) -> Learner:
    """A Williams-Zipser network under an extended Kalman filter (17-22)."""
    cell = Recurrent(
        _taps(order, channels, input_order), neurons, beta=beta, feedback_gain=feedback_gain
    )
    level = _level(scaling, spread=0.05, rate=0.007, mean_rate=0.004, outlier=1.0)
    rule = _kalman(decoupled)(q, r, p0, ceiling)
    return Learner(
        cell,
        rule,
        level,
        sensitivity=_sensitivity(sparse),
        channels=channels,
        input_order=input_order,
    )


def narma_posteriori(
    *,
    order: int = 12,
    feedback: int = 2,
    beta: Number = 2.0,
    feedback_gain: Number = 0.25,
    eta: Number = 3.5,
    limit: Number | None = 0.5,
    leak: Number | None = 1e-5,
    bound: Number = 0.99,
    channels: int = 0,
    input_order: int = 0,
    scaling: Scaling = ...,
) -> Learner:
    """The NARMA perceptron under a posteriori learning (23-35)."""
    cell = Recurrent(
        _taps(order, channels, input_order),
        feedback=feedback,
        beta=beta,
        feedback_gain=feedback_gain,
    )
    level = _level(scaling, spread=0.16, rate=0.2, mean_rate=0.0042, outlier=0.87)
    rule = GradientDescent(eta, limit, leak)
    return Learner(
        cell,
        rule,
        level,
        bound=real("bound", bound, "(0, 1)"),
        channels=channels,
        input_order=input_order,
    )


def nlms(
    *,
    order: int = 16,
    eta: Number = 0.8,
    eps: Number = 0.3,
    leak: Number = 0.00015,
    channels: int = 0,
    input_order: int = 0,
    scaling: Scaling = ...,
) -> Learner:
    """A linear filter under normalised least mean squares."""
    level = _level(scaling, rate=0.014, mean_rate=0.0064, outlier=2.5)
    return Learner(
        Linear(_taps(order, channels, input_order)),
        NormalisedDescent(eta, eps, leak),
        level,
        weight_scale=0.0,
        channels=channels,
        input_order=input_order,
    )


def rls(
    *,
    order: int = 16,
    forgetting: Number = 0.9844,
    ridge: Number = 0.00021,
    p0: Number = 71.0,
    channels: int = 0,
    input_order: int = 0,
    scaling: Scaling = ...,
) -> Learner:
    """A linear filter under recursive least squares."""
    level = _level(scaling, rate=0.005, mean_rate=0.0051, outlier=0.31)
    return Learner(
        Linear(_taps(order, channels, input_order)),
        LeastSquares(forgetting, ridge, p0),
        level,
        weight_scale=0.0,
        channels=channels,
        input_order=input_order,
    )


def prnn(
    *,
    order: int = 4,
    neurons: int = 2,
    modules: int = 5,
    taps: int = 16,
    beta: Number = 2.0,
    feedback_gain: Number = 0.036,
    forgetting: Number = 0.02,
    q: Number = 4.6e-5,
    r: Number = 1e-3,
    p0: Number = 0.11,
    ceiling: Number = 2.2,
    linear_forgetting: Number = 0.9936,
    linear_ridge: Number = 0.00015,
    linear_p0: Number = 14.0,
    scaling: Scaling = ...,
) -> Pipelined:
    """Haykin and Li's pipelined network under a Kalman filter, then a linear section under RLS."""
    cell = Recurrent(order, neurons, beta=beta, feedback_gain=feedback_gain)
    level = _level(scaling, spread=0.037, rate=0.007, mean_rate=0.0051, outlier=1.2)
    linear = _linear_section(LeastSquares, linear_forgetting, linear_ridge, linear_p0)
    return Pipelined(
        Learner(cell, Kalman(q, r, p0, ceiling), level), linear, modules, forgetting, taps
    )


def prnn_by_descent(
    *,
    order: int = 4,
    neurons: int = 2,
    modules: int = 5,
    taps: int = 16,
    beta: Number = 2.0,
    feedback_gain: Number = 0.22,
    forgetting: Number = 0.46,
    eta: Number = 3.9,
    limit: Number | None = 0.5,
    leak: Number | None = 1e-5,
    linear_eta: Number = 0.3,
    linear_eps: Number = 0.37,
    linear_leak: Number = 4.5e-5,
    scaling: Scaling = ...,
) -> Pipelined:
    """`prnn` with `rule="rtrl"`: gradient descent, then a linear section under NLMS."""
    cell = Recurrent(order, neurons, beta=beta, feedback_gain=feedback_gain)
    level = _level(scaling, spread=0.11, rate=0.095, mean_rate=0.0044, outlier=1.2)
    network = Learner(cell, GradientDescent(eta, limit, leak), level)
    linear = _linear_section(NormalisedDescent, linear_eta, linear_eps, linear_leak)
    return Pipelined(network, linear, modules, forgetting, taps)


def gru(
    *,
    order: int = 16,
    units: int = 2,
    feedback_gain: Number = 0.044,
    q: Number = 0.00024,
    r: Number = 1e-3,
    p0: Number = 0.1,
    ceiling: Number = 2.5,
    sparse: bool = False,
    decoupled: bool = True,
    channels: int = 0,
    input_order: int = 0,
    scaling: Scaling = ...,
) -> Learner:
    """Gated recurrent units and a linear read-out, under an extended Kalman filter."""
    level = _level(scaling, spread=0.062, rate=0.0061, mean_rate=0.0072, outlier=1.1)
    rule = _kalman(decoupled)(q, r, p0, ceiling)
    return Learner(
        GRU(_taps(order, channels, input_order), units, feedback_gain),
        rule,
        level,
        sensitivity=_sensitivity(sparse),
        channels=channels,
        input_order=input_order,
    )


def gru_by_descent(
    *,
    order: int = 16,
    units: int = 2,
    feedback_gain: Number = 0.075,
    eta: Number = 0.2,
    limit: Number | None = 2.0,
    leak: Number | None = 1e-5,
    sparse: bool = False,
    channels: int = 0,
    input_order: int = 0,
    scaling: Scaling = ...,
) -> Learner:
    """`gru` with `rule="rtrl"`: gradient descent."""
    level = _level(scaling, spread=0.3, rate=0.012, mean_rate=0.0078, outlier=1.0)
    rule = GradientDescent(eta, limit, leak)
    return Learner(
        GRU(_taps(order, channels, input_order), units, feedback_gain),
        rule,
        level,
        sensitivity=_sensitivity(sparse),
        channels=channels,
        input_order=input_order,
    )


def mixture(
    *,
    order: int | None = None,
    rate: int = 16_000,
    hop: int = HOP,
    forgetting: Number = 0.995,
    ridge: Number = 1e-8,
    gate: Gate | None = None,
    scaling: RunningLevel | EllipsisType = ...,
) -> Mixture:
    """Linear experts, corrected from earlier pitch periods by a regression and a trained gate."""
    return Mixture(order, rate, forgetting, ridge, scaling, gate, hop=hop)


def _taps(order: int, channels: int, input_order: int) -> int:
    """The cell's order: the signal's own past, and the taps of every input."""
    if not whole("channels", channels, 0):
        return order
    return whole("order", order, 0) + channels * whole("input_order", input_order)


def _level(scaling: Scaling, **tuned: float) -> RunningLevel | SettlingLevel | None:
    return RunningLevel(**tuned) if scaling is ... else scaling


def _sensitivity(sparse: bool) -> Sensitivity:
    return SparseSensitivity() if flag("sparse", sparse) else ExactSensitivity()


def _kalman(decoupled: bool) -> type[Kalman]:
    return DecoupledKalman if flag("decoupled", decoupled) else Kalman


def _linear_section(rule: type[LeastSquares | NormalisedDescent], *settings: Number) -> Rule:
    try:
        return rule(*settings)
    except ValueError as error:  # it starts with the setting's name
        raise ValueError(f"linear_{error}") from None
