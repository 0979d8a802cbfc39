"""Replay with compressed frames, beside the same without."""

from functools import partial
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import pytest
import torch
from broken_runs import broken, resume
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_envs import Scripted, Signal

from touchline import InputError, parts
from touchline.cli import main
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe
from touchline.parts.experience.replay import rings
from touchline.parts.experience.replay.compression import CompressedRing, pieces_of
from touchline.parts.experience.replay.store import Store
from touchline.runs.storage.state_file import load_state

PICTURE = gym.spaces.Box(0, 255, (16, 16, 1), np.uint8)
MIXED = gym.spaces.Dict(picture=PICTURE, scan=gym.spaces.Box(0, 1, (70,)), few=gym.spaces.Box(0, 1))


def showing(lengths, space):
    """An env whose every observation is another random member of the space."""

    def drawn(number):
        generator = np.random.default_rng(int(number.item()))

        def member(box):
            return generator.uniform(box.low, box.high).astype(box.dtype)

        return member(space) if space == PICTURE else {k: member(v) for k, v in space.items()}

    return gym.wrappers.TransformObservation(Scripted(lengths), drawn, space)


@settings(max_examples=40)
@given(
    st.lists(st.integers(-9, 9).filter(bool), min_size=1, max_size=3),
    st.sampled_from([PICTURE, MIXED]),
    *(st.integers(1, most) for most in (3, 14, 5, 3)),
    st.lists(st.integers(1, 12), min_size=2, max_size=4),
    st.booleans(),
)
def test_batches_are_the_same_however_the_frames_were_kept_saved_or_mirrored(
    lengths, space, n_envs, capacity, stack, n_steps, gaps, mirrored
):
    with ArrayPool(EnvRecipe(partial(showing, lengths, space)).factory(), n_envs, 0) as pool:
        network = parts.QPolicySettings(frame_stack=stack, policy="MlpPolicy")
        group = pool.layout.groups["agent"]
        policy = parts.Policy(group, network, parts.QNetwork, torch.device("cpu"))
        feed = parts.Feed(pool.arrays, "agent", policy, learning=True)
        actions = np.zeros(n_envs, int)

        def buffer(compress):
            options = parts.ReplaySettings(
                buffer_size=capacity * n_envs, n_steps=n_steps, compress_replay=compress
            )
            has_room = "touchline.parts.experience.replay.builder.has_room_for"
            with patch(has_room, return_value=mirrored and compress):
                return parts.ReplayBuffer(options, feed, actions, np.random.default_rng(0))

        def play_and_compare(steps, expected, *others):
            for _ in range(steps):
                pool.step()
                outcome = feed.advance()
                for each in (expected, *others):
                    each.record(actions, outcome)
            held = np.arange(expected.store.oldest, expected.store.time)
            times, envs = np.repeat(held, n_envs), np.tile(np.arange(n_envs), len(held))
            batch = expected.builder.build(times, envs, None)
            for each in others:
                ours = each.builder.build(times, envs, None)
                assert all(torch.equal(ours[name], column) for name, column in batch.items())

        raw, packed = buffer(False), buffer(True)
        increments = []
        for gap in gaps:
            saved_to = packed.store.time
            play_and_compare(gap, raw, packed)
            start = max(saved_to, packed.store.first_held)
            increments.append(packed.store.increment(start, packed.store.time))

        rebuilt = [buffer(True), buffer(False)]
        for each in rebuilt:
            each.store.rebuild(packed.store.head(), increments)
        play_and_compare(2, raw, packed, *rebuilt)

        heirs = [buffer(False), buffer(True), buffer(False), buffer(True)]
        for heir, earlier in zip(heirs, [raw, raw, packed, packed], strict=True):
            heir.inherit(earlier.store.state_dict())
        play_and_compare(2, *heirs)


def test_a_run_resumes_is_saved_and_is_inherited_as_without_compression(train, same_weights):
    env = partial(Signal, PICTURE)
    options = {"frame_stack": 2, "buffer_size": 90, "save_replay_buffer": True}
    options |= {"policy_kwargs": {"net_arch": [4]}, "learning_starts": 96}
    raw = train(env, "dqn", n_timesteps=256, **options)
    packed = resume(broken(train, env, "dqn", compress_replay=True, **options), env=env)
    assert packed.summary["exact"]
    assert same_weights(raw.model, packed.model)
    saved = load_state(packed.path / "replay_buffer.safetensors")
    assert "zstd" in saved["store"]["frames"]["observation"]
    heirs = [train(env, "dqn", trained_agent=run.path, **options) for run in (raw, packed)]
    assert same_weights(*(heir.model for heir in heirs))


def test_a_picture_that_hardly_changes_takes_a_quarter_of_its_size():
    ring = CompressedRing((40, 2, 1000), np.dtype(np.uint8))
    frames = np.random.default_rng(0).integers(256, size=(2, 1000), dtype=np.uint8)
    for time in range(100):
        frames[:, time] = 0
        ring[time % 40] = frames
    assert 0.22 < ring.packed_bytes / ring.nbytes < 0.27


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format 2"),
        ({"shape": [4, 1, 99]}, "does not hold"),
        ({"zstd": np.zeros(99, np.uint8)}, "damaged"),
    ],
)
def test_saved_frames_that_are_not_as_written_are_refused(change, message):
    saved = CompressedRing((4, 1, 300), np.dtype(np.uint8)).packed(np.arange(4))
    with pytest.raises(InputError, match=message):
        list(pieces_of(saved | change))


def test_observations_too_small_to_compress_are_refused(train):
    with pytest.raises(InputError, match=r"compress_replay is for .* 256 bytes"):
        train(algo="dqn", compress_replay=True)


@pytest.mark.parametrize(("colours", "warns"), [(1, False), (256, True)])
def test_it_warns_if_the_frames_so_far_show_that_it_will_not_fit(
    monkeypatch, caplog, colours, warns
):
    monkeypatch.setattr(rings, "_free_memory", lambda: 10**7)
    generator = np.random.default_rng(0)
    zeros = np.zeros(500, np.int64)

    def frames():
        return {"picture": generator.integers(colours, size=(500, 256), dtype=np.uint8)}

    with pytest.raises(InputError, match="Lower buffer_size"):
        Store(frames(), zeros, 200, 1)
    store = Store(frames(), zeros, 200, 1, compress=True)
    for _ in range(22):
        store.add(zeros, zeros, zeros > 0, zeros > 0, frames(), {})
    assert ("As its frames compress so far" in caplog.text) == warns


def test_the_estimate_of_memory_counts_a_fifth_of_the_frames(capsys):
    words = ["train", "--algo", "btr", "--env", "ALE/Pong-v5", "--dry-run"]
    assert main([*words, "-params", "buffer_size:1e6"]) == 0
    assert "1.4 GB  the replay buffer" in capsys.readouterr().err
