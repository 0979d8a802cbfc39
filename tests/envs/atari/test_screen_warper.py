import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from touchline.envs.families.atari.frames import warp
from touchline.envs.families.atari.screen_warper import ScreenWarper

sides = st.sampled_from(
    [21, 28, 30, 35, 40, 42, 56, 60, 70, 80, 84, 105, 120, 140, 168, 210, 224]
) | st.integers(1, 260)


@given(
    st.sampled_from([210, 214, 250]),
    sides,
    sides,
    st.sampled_from([((), True), ((3,), True), ((3,), False)]),
)
def test_equals_resizing_the_whole_screen(rows, width, height, colours):
    channels, grayscale = colours
    rng, screen = np.random.default_rng(0), np.zeros((rows, 160, *channels), np.uint8)
    warper = ScreenWarper(screen.shape, width, height, grayscale)
    for share in (0, 0.02, 1, 0.1, 0, 0.5):
        changed = rng.random(rows) < share
        screen[changed] = rng.integers(256, size=screen[changed].shape)
        np.testing.assert_array_equal(
            warper(screen), warp(screen, width, height, grayscale), strict=True
        )
