"""What a run's processes and envs hold, whatever its algorithm."""

from collections.abc import Mapping

from touchline.envs.adapters.protocol import BatchedFactory
from touchline.envs.format.step_format import Layout, bytes_needed
from touchline.runs.memory.estimate import Share
from touchline.runs.spec import RunSpec

# In bytes. Each is below what was measured, so that it is a lower bound.
_PYTHON_AND_TORCH = 100_000_000
_A_WORKER = 15_000_000
_AN_ENV = 1_000  # its adapter, scorecard and generator
_A_BATCHED_ENV = 200  # its generator
# The usual bytes of torch's kernels and their work space.
_SET_UP_BY_THE_FIRST_UPDATE = 60_000_000


def process_shares(
    spec: RunSpec, layout: Layout | None, measured: Mapping[str, int]
) -> list[Share]:
    """Return the shares of this process, its workers and its envs.

    `measured` may give the bytes of this `process`, of a `worker` and of an `env`.
    """
    run = spec.settings.run
    pools = {"n_envs": run.n_envs}
    if run.eval_freq > 0:
        pools["n_eval_envs"] = min(run.n_eval_envs, run.eval_episodes)

    process = max(measured.get("process", 0), _PYTHON_AND_TORCH) + _SET_UP_BY_THE_FIRST_UPDATE
    workers = sum(map(spec.workers, pools.values()))
    a_worker = max(measured.get("worker", 0), _A_WORKER)

    is_batched = isinstance(spec.training_recipe().factory(), BatchedFactory)
    an_env = _A_BATCHED_ENV if is_batched else _AN_ENV
    envs = sum(pools.values())
    arrays = 0 if layout is None else bytes_needed(layout, run.n_envs)
    # Half of the arrays are for last observations, and are written only when an episode ends.
    least = envs * an_env + arrays // 2
    likely = envs * max(measured.get("env", 0), an_env) + arrays
    return [
        Share("Python and torch", _PYTHON_AND_TORCH, process),
        Share("the workers", workers * _A_WORKER, workers * a_worker, {"--workers": workers}),
        Share("the envs", least, likely, pools),
    ]
