import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest

from touchline import InputError
from touchline.envs.recipe import EnvRecipe
from touchline.envs.rendering.encoding import VideoFile
from touchline.envs.rendering.video import captioned
from touchline.models.playback import film

COUNTER = EnvRecipe("toy_envs:Counter-v0")


def decode(path):
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        frames = [
            frame.to_ndarray(format="rgb24").astype(int) for frame in container.decode(stream)
        ]
        return stream.codec_context.name, frames


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "h264"), ("b.gif", "gif"), ("http:c 日本.MP4", "h264")]
)
def test_a_small_odd_frame_plays_at_a_readable_size_with_the_running_reward(name, codec):
    result = film(None, COUNTER, Path(name), 2, None, 0, None)
    found, frames = decode(Path(name).absolute())
    assert (found, result.mean_reward) == (codec, 6)
    assert max(frames[0].shape) >= 400
    np.testing.assert_allclose(frames[-1][100, 100], (200, 40, 40), atol=6)
    captions = {
        reward: captioned(np.zeros((33, 51, 3)), f"reward {reward}")[:30] for reward in (0, 1, 3, 6)
    }
    shown = [
        min(captions, key=lambda reward: np.abs(frame[:30] - captions[reward]).sum())
        for frame in frames
    ]
    assert shown == [0, 1, 3, 6] * 2


def test_two_recordings_are_two_files_and_frames_are_not_held():
    film(None, COUNTER, Path("short.mp4"), 1, None, 0, None)
    tracemalloc.start()
    film(None, COUNTER, Path("long.mp4"), 50, None, 0, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    short, long = decode("short.mp4")[1], decode("long.mp4")[1]
    assert (len(short), len(long)) == (4, 200)
    assert peak < 10 * short[0].size


def test_atari_plays_at_its_real_speed():
    recipe = EnvRecipe("ALE/Pong-v5", wrappers=(("touchline.envs.AtariWrapper", {}),))
    film(None, recipe, Path("pong.mp4"), 1, 29, 0, None)
    with av.open("pong.mp4") as container:
        assert container.duration / av.time_base == pytest.approx(2, abs=0.1)


def test_a_failed_recording_leaves_the_old_file():
    Path("a.mp4").write_text("old")
    with pytest.raises(ZeroDivisionError), VideoFile(Path("a.mp4")) as video:
        video.write(np.zeros((32, 32, 3), np.uint8), 30)
        raise ZeroDivisionError
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("a.mp4", "old")]


def test_other_formats_are_refused():
    with pytest.raises(InputError, match=r"\.mp4 or \.gif"):
        VideoFile(Path("a.avi"))
