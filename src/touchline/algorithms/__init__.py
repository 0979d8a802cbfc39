"""The algorithms, and what a new one derives from. `docs/algorithms.md` is the guide.

Each built-in algorithm is one folder, whose `settings.py` lists its `RECORDS`. Importing this
package needs no torch: the classes are imported when they are first asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from touchline.algorithms.protocol.record import Record, Traits, label_of
from touchline.algorithms.registry import admit, admit_stored, built_in_records, find_algorithm

if TYPE_CHECKING:  # for editors, which cannot follow `__getattr__`
    from touchline.algorithms.a2c.a2c import A2C as A2C
    from touchline.algorithms.ars.ars import ARS as ARS
    from touchline.algorithms.bc.bc import BC as BC
    from touchline.algorithms.btr.btr import BTR as BTR
    from touchline.algorithms.crossq.crossq import CrossQ as CrossQ
    from touchline.algorithms.dqn.dqn import DQN as DQN
    from touchline.algorithms.drqn.drqn import DRQN as DRQN
    from touchline.algorithms.happo.happo import HAPPO as HAPPO
    from touchline.algorithms.maddpg.maddpg import MADDPG as MADDPG
    from touchline.algorithms.mappo.mappo import IPPO as IPPO
    from touchline.algorithms.mappo.mappo import MAPPO as MAPPO
    from touchline.algorithms.mappo.mappo import RMAPPO as RMAPPO
    from touchline.algorithms.mat.mat import MAT as MAT
    from touchline.algorithms.ppo.ppo import PPO as PPO
    from touchline.algorithms.ppo_lstm.ppo_lstm import RecurrentPPO as RecurrentPPO
    from touchline.algorithms.pqn.pqn import PQN as PQN
    from touchline.algorithms.protocol.algorithm import Algorithm
    from touchline.algorithms.protocol.bases import ExplorerLearner, RolloutLearner
    from touchline.algorithms.protocol.learner import Learner
    from touchline.algorithms.protocol.offline import OfflineLearner, OfflinePlan
    from touchline.algorithms.protocol.plan import Plan
    from touchline.algorithms.qmix.qmix import IQL as IQL
    from touchline.algorithms.qmix.qmix import QMIX as QMIX
    from touchline.algorithms.qmix.qmix import VDN as VDN
    from touchline.algorithms.qrdqn.qrdqn import QRDQN as QRDQN
    from touchline.algorithms.rainbow.rainbow import Rainbow as Rainbow
    from touchline.algorithms.sac.sac import SAC as SAC
    from touchline.algorithms.td3.td3 import DDPG as DDPG
    from touchline.algorithms.td3.td3 import TD3 as TD3
    from touchline.algorithms.tqc.tqc import TQC as TQC
    from touchline.algorithms.trpo.trpo import TRPO as TRPO

    ALGORITHMS: dict[str, Record]

__all__ = [
    "ALGORITHMS",
    "Algorithm",
    "ExplorerLearner",
    "Learner",
    "OfflineLearner",
    "OfflinePlan",
    "Plan",
    "Record",
    "RolloutLearner",
    "Traits",
    "admit",
    "admit_stored",
    "find_algorithm",
    "label_of",
]

_MODULES = {
    "Algorithm": "algorithm",
    "ExplorerLearner": "bases",
    "Learner": "learner",
    "OfflineLearner": "offline",
    "OfflinePlan": "offline",
    "Plan": "plan",
    "RolloutLearner": "bases",
}


def __getattr__(name: str) -> Any:
    if name == "ALGORITHMS":
        return built_in_records()
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.protocol.{_MODULES[name]}"), name)
    if name[:1].isupper():
        for record in built_in_records().values():
            if record.class_name == name:
                return record.algorithm
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, *(record.class_name for record in built_in_records().values())]
