from contextlib import nullcontext

import pytest
import torch
from pretend_gpu import pretend

_needs_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["pretend", pytest.param("real", marks=_needs_a_card)])
def gpu(request):
    """Runs a test under a pretend GPU, whose `Cards` it gives, and again on a real one, as None."""
    with pretend() if request.param == "pretend" else nullcontext() as cards:
        yield cards
