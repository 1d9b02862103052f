import pytest
import torch
from torch.nn import functional

from mgir_specat.models.layers.basic import repeat_edges


@pytest.mark.parametrize("seed", range(5))
def test_repeated_edges_are_torchs_replicate_padding(seed):
    torch.manual_seed(seed)
    images = torch.randn(2, 3, *torch.randint(1, 5, (2,)).tolist(), requires_grad=True)
    left, right, top, bottom = sides = torch.randint(0, 4, (4,)).tolist()
    both = repeat_edges(images, (top, bottom), (left, right)), functional.pad(images, sides, mode="replicate")
    assert torch.equal(*both)
    torch.testing.assert_close(*(torch.autograd.grad(padded.sin().sum(), images) for padded in both))
