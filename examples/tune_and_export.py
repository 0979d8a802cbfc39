"""Tunes briefly, trains with the best settings, and plays the result in onnxruntime (an extra)."""

import subprocess
import sys

import gymnasium as gym
import onnxruntime

import touchline

manager = touchline.ExperimentManager(
    "a2c", "CartPole-v1", n_timesteps=2000, n_trials=3, seed=0, no_optim_plots=True
)
tuned = manager.hyperparameters_optimization()
run = touchline.train("a2c", "CartPole-v1", conf_file=tuned.conf_file, seed=1)

subprocess.run(
    [sys.executable, "-m", "touchline", "export", run.path, "--output", "policy.onnx"], check=True
)
session, env = onnxruntime.InferenceSession("policy.onnx"), gym.make("CartPole-v1")
observation, _ = env.reset(seed=0)
(actions,) = session.run(None, {"observation": observation[None]})
assert actions[0] == run.model.predict(observation)[0]
