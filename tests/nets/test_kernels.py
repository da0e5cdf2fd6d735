import shutil

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from twbr_rllib.nets.kernels import bind, compiled_kernels, in_turn

SIZES = st.integers(1, 70)


@pytest.fixture(params=[4, 8, 16], scope="module")
def lanes(request):
    """The vectors of NEON, AVX2 and AVX-512. The compiler emulates those that this CPU lacks."""
    if not shutil.which("cc"):
        pytest.skip("this machine has no C compiler")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", f"cc -DLANES={request.param}")
        compiled_kernels.cache_clear()
        assert compiled_kernels() is not None
        yield
    compiled_kernels.cache_clear()


@pytest.mark.usefixtures("lanes")
@given(shape=st.tuples(SIZES, SIZES, SIZES | st.just(128)), flips=st.tuples(st.booleans(), st.booleans()))
@example(shape=(1100, 600, 33), flips=(True, False))
@example(shape=(513, 289, 64), flips=(False, True))
@example(shape=(600, 257, 256), flips=(True, False))
@example(shape=(128, 65, 128), flips=(False, False))
@example(shape=(70, 68, 128), flips=(False, True))
@example(shape=(65, 133, 128), flips=(True, True))
@example(shape=(40, 1, 33), flips=(False, False))
@example(shape=(70, 65, 3), flips=(False, True))
@example(shape=(65, 128, 2), flips=(True, False))
@example(shape=(9, 300, 1), flips=(False, False))
@example(shape=(129, 40, 1), flips=(True, False))
def test_a_product_of_any_shape_and_layout_is_right_and_writes_nothing_else(shape, flips):
    torch.manual_seed(0)
    rows, depth, columns = shape
    left = torch.randn(2, depth, rows).mT if flips[0] else torch.randn(2, rows, depth)
    right = torch.randn(2, columns, depth).mT if flips[1] else torch.randn(2, depth, columns)
    left[0, ::3] = 0
    left[1].relu_()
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


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("outputs", [1, 3, 20])
def test_a_layer_of_cosines_is_accurate_over_many_turns(outputs):
    torch.manual_seed(0)
    inputs, waves, weights = 10 * torch.randn(2, 101, 3), torch.randn(1, 3, 40), torch.randn(2, 40, outputs)
    bind("cosine_layer", inputs, waves, weights, out := torch.empty(2, 101, outputs))()
    expected = (inputs.double() @ waves.double()).cos() @ weights.double()
    torch.testing.assert_close(out, expected.float(), rtol=0, atol=1e-4)


@pytest.mark.usefixtures("kernels")
def test_a_clipped_error_and_a_decay_worked_by_hand():
    outputs, out, half = torch.tensor([[[-3.0, 0.25], [1.0, 4.0]]]), torch.empty(1, 2, 2), torch.full((1, 1, 1), 0.5)
    in_turn(
        bind("clipped_error", outputs, torch.ones(1, 2, 2) / 2, half, out), bind("decay", half, half, out.view(1, 1, 4))
    )()
    assert out.flatten().tolist() == [-0.375, -0.1875, 0.375, 0.375]


@pytest.mark.usefixtures("kernels")
def test_the_gradient_of_wear_is_that_of_the_price_of_each_move():
    torch.manual_seed(0)
    head, commands = torch.randn(1, 40, 6, requires_grad=True), 2 * torch.rand(1, 40, 3) - 1
    prices, out = torch.rand(1, 1, 3), torch.empty(1, 40, 3)
    starts, ends = (commands + 0.5 * head[..., :3].tanh()).clamp(-1, 1).view(20, 2, 3).unbind(dim=1)
    (prices * (ends - starts).abs()).sum().backward()
    bind("wear_backward", head.detach(), commands, prices, torch.full((1, 1, 1), 0.5), out)()
    torch.testing.assert_close(out, head.grad[..., :3])


@pytest.mark.usefixtures("kernels")
def test_steps_in_turn_keep_their_order_around_one_in_python():
    first, second, third, fourth = torch.tensor([-1.0, 2.0]).expand(4, 1, 1, 2).clone()
    in_turn(bind("relu", first, second), bind("copy", second, third), third.neg_, bind("copy", third, fourth))()
    assert fourth.flatten().tolist() == [0, -2]
