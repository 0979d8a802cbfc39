"""A window for the envs that draw their own pictures."""

import numpy as np


class Window:
    """Shows pictures with pygame, at no more than `fps` a second."""

    def __init__(self, title: str, fps: float) -> None:
        import pygame  # only a run that opens a window needs it

        self._pygame = pygame
        self._fps = fps
        self._clock = pygame.time.Clock()
        pygame.display.init()
        pygame.display.set_caption(title)

    def show(self, picture: np.ndarray) -> None:
        """Show an RGB picture [height, width, 3], no sooner than a frame's time after the last."""
        pygame = self._pygame
        height, width = picture.shape[:2]
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != (width, height):
            screen = pygame.display.set_mode((width, height))
        pygame.surfarray.blit_array(screen, picture.swapaxes(0, 1))
        pygame.event.pump()
        self._clock.tick(self._fps)
        pygame.display.flip()

    def close(self) -> None:
        """Close the window."""
        self._pygame.display.quit()
