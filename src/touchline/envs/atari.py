"""The paths by which the first release's runs and models name Atari's wrappers."""

import sys

from touchline.envs.families.atari import chain, frames, fused, wrappers

for _module in (chain, frames, fused, wrappers):
    sys.modules[_module.__name__.replace(".families", "")] = _module
