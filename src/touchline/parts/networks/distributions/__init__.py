"""Action distributions, one for each kind of space.

They are written out because `torch.distributions` costs more than a small network does. Eager
acting samples in NumPy, which is several times quicker on so few numbers.
"""

from touchline.parts.networks.distributions.base import ILLEGAL_LOGIT, Distribution
from touchline.parts.networks.distributions.discrete import Bernoulli, Categorical
from touchline.parts.networks.distributions.gaussian import LOG_SQRT_2PI, Gaussian, StateDependent
from touchline.parts.networks.distributions.joint import Joint, distribution_for

__all__ = [
    "ILLEGAL_LOGIT",
    "LOG_SQRT_2PI",
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Gaussian",
    "Joint",
    "StateDependent",
    "distribution_for",
]
