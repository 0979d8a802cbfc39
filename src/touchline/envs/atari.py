"""The modules by which the first release named Atari's wrappers in its runs and models.

Importing `touchline.envs.atari.frames` first imports this module, which puts that one in place.
"""

import sys

from touchline.envs.families.atari import chain, frames, fused, wrappers

sys.modules[f"{__name__}.chain"] = chain
sys.modules[f"{__name__}.frames"] = frames
sys.modules[f"{__name__}.fused"] = fused
sys.modules[f"{__name__}.wrappers"] = wrappers
