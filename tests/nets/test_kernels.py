import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from twbr_rllib.nets.kernels import bind

SIZES = st.integers(1, 70)


@given(rows=SIZES, depth=SIZES, columns=SIZES, flip_left=st.booleans(), flip_right=st.booleans())
@example(rows=1100, depth=600, columns=33, flip_left=True, flip_right=False)
@example(rows=513, depth=289, columns=64, flip_left=False, flip_right=True)
@example(rows=9, depth=300, columns=1, flip_left=False, flip_right=False)
def test_a_product_of_any_shape_and_layout_is_right_and_writes_nothing_else(
    rows, depth, columns, flip_left, flip_right
):
    torch.manual_seed(0)
    left = torch.randn(2, depth, rows).mT if flip_left else torch.randn(2, rows, depth)
    right = torch.randn(2, columns, depth).mT if flip_right else torch.randn(2, depth, columns)
    left[0, ::3] = left[1, :, 0] = 0
    fenced = torch.full((2 * rows * columns + 200,), 7.0)
    out = fenced[100:-100].view(2, rows, columns)
    bind("product", left, right, out)()
    torch.testing.assert_close(out, (left.double() @ right.double()).float(), rtol=1e-4, atol=2e-4)
    assert (fenced[:100] == 7).all()
    assert (fenced[-100:] == 7).all()


@pytest.mark.usefixtures("kernels")
def test_silu_is_accurate_over_the_whole_range():
    before = torch.linspace(-200, 200, 40_001).view(1, 1, -1)
    after = torch.empty_like(before)
    bind("silu", before, after)()
    torch.testing.assert_close(after, torch.nn.functional.silu(before.double()).float(), rtol=1e-5, atol=1e-9)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("activation", ["relu", "norm_relu", "silu"])
def test_no_activation_hides_a_nan(activation):
    before, after = torch.full((1, 2, 40), torch.nan), torch.zeros(1, 2, 40)
    bind(activation, before, after)()
    assert after.isnan().all()
