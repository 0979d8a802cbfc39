"""A window for the envs that draw their own pictures."""

import numpy as np


class Window:
    def __init__(self, title: str, fps: float) -> None:
        import pygame

        self._pygame, self._fps, self._clock = pygame, fps, pygame.time.Clock()
        pygame.display.init()
        pygame.display.set_caption(title)

    def show(self, picture: np.ndarray) -> None:
        """An RGB picture [height, width, 3], no sooner than a frame's time after the last."""
        pygame, size = self._pygame, picture.shape[1::-1]
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
        pygame.surfarray.blit_array(screen, picture.swapaxes(0, 1))
        pygame.event.pump()
        self._clock.tick(self._fps)
        pygame.display.flip()

    def close(self) -> None:
        self._pygame.display.quit()
