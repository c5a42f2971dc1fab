"""The alternating methods of Kashima's paper, to compare the joint models with."""

from cvar_opt.baselines._alternate import alternate
from cvar_opt.baselines._alternating import Alternating
from cvar_opt.baselines._boosting import BoostingAllocator
from cvar_opt.baselines._cost_proportionate import CostProportionate
from cvar_opt.baselines._meta_risk import MetaRisk
from cvar_opt.baselines._perceptron import CostSensitivePerceptron

__all__ = [
    "Alternating",
    "BoostingAllocator",
    "CostProportionate",
    "CostSensitivePerceptron",
    "MetaRisk",
    "alternate",
]
