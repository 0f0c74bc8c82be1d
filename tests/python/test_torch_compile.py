"""The back end of torch.compile against eager mode, if PyTorch is installed."""

import os
import warnings

import pytest

import tilewright as tw

torch = pytest.importorskip("torch", reason="needs PyTorch")
from pytorch_cases import assert_agrees, assert_near, compiled, nothing_left_to_pytorch  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def calls(monkeypatch):
    """The addresses that each call of a piece is given."""
    made, real = [], tw._core.CallByAddress

    def spy(*arguments):
        call = real(*arguments)
        return lambda addresses, *rest: (made.append(addresses), call(addresses, *rest))[1]

    monkeypatch.setattr(tw._core, "CallByAddress", spy)
    return made


def leaf(*shape, **options):
    return torch.randn(*shape, **options).requires_grad_()


def small_cnn():
    return nn.Sequential(
        nn.Conv2d(3, 16, 5, stride=2, padding=1),
        nn.BatchNorm2d(16),
        nn.GELU(),
        nn.Conv2d(16, 32, 3, padding=1, bias=False),
        nn.GroupNorm(4, 32),
        nn.Conv2d(32, 32, 3, stride=2, padding=1, groups=32),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(32, 8, 3, stride=2, groups=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 5),
    )


def test_one_compilation_serves_all_sizes():
    model = nn.TransformerEncoderLayer(32, 4, 48, dropout=0, batch_first=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        assert_agrees(
            model, *[(leaf(n, t, 32),) for n, t in [(3, 7), (2, 130), (9, 2)]], dynamic=True
        )


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_convolutional_network_and_its_gradients(dynamic):
    sizes = [(2, 3, 61, 70), (5, 3, 40, 33)]
    assert_agrees(small_cnn(), *[(leaf(*size),) for size in sizes], dynamic=dynamic, tolerance=1e-4)


@pytest.mark.parametrize(
    ("heads", "length", "is_causal"), [(4, 200, True), (2, 97, False), (1, 1, False)]
)
def test_attention_in_tiles(heads, length, is_causal):
    mask = None if is_causal else torch.rand(2, 1, length, 200) < 0.5
    if mask is not None:
        mask[0, :, 0] = False

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal, enable_gqa=True)

    arguments = leaf(2, 4, length, 24), leaf(2, heads, 200, 24), leaf(2, heads, 200, 24)
    assert_agrees(attend, arguments, tuple(each.detach() for each in arguments))


VIEWS = {
    "transposed": lambda x: x.transpose(0, 2),
    "channels last": lambda x: x.permute(0, 3, 1, 2),
    "sliced": lambda x: x[1:, :, ::2, 3:],
    "expanded": lambda x: x[:, :1].expand(-1, 7, -1, -1),
    "overlapping": lambda x: x[0].unfold(1, 3, 1),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", VIEWS)
def test_strided_tensors_are_not_copied(name, dynamic, calls):
    def work(x):
        return (x * 2).cos(), x.sum(1)

    ours = compiled(work, dynamic=dynamic)
    for size in [(3, 4, 5, 9), (4, 6, 7, 8)]:
        x = VIEWS[name](torch.randn(size))
        got, want = ours(x), work(x)
        assert_near(got, want)
        assert x.data_ptr() in calls[-1]
        assert got[0].stride() == want[0].stride()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_floats(dtype, calls):
    model = nn.Sequential(nn.Linear(20, 30), nn.LayerNorm(30), nn.Softmax(-1)).to(dtype)
    x = leaf(4, 20, dtype=dtype)
    assert_agrees(
        model, (x,), tolerance=8 * torch.finfo(dtype).eps * (100 if dtype == torch.float64 else 1)
    )
    assert x.data_ptr() in calls[0]


def test_autocast():
    model, x = nn.Sequential(nn.Conv1d(3, 8, 3), nn.Linear(7, 5)), leaf(2, 3, 9)
    with torch.autocast("cpu"):
        assert_agrees(model, (x,), tolerance=0.03)


def test_mutation_and_aliasing_are_as_in_eager_mode():
    def work(x, y, w):
        w.neg_()
        x[1].add_(y[0])
        z = x * 2
        return z, z[0], z.view(-1), y.clone(), x + 0, w.t()

    results = []
    for function in (compiled(work), work):
        x, w = torch.arange(6.0).view(2, 3), torch.ones(2, 2)
        outputs = function(x, x[:1], w)
        for step, each in enumerate(outputs):
            each.add_(10**step)
        results.append([x, w, *outputs])
    assert_near(*results, 0)


MUTATIONS = {
    "a swap": lambda a, b: (t := a.clone(), a.copy_(b), b.copy_(t))[0],
    "the old values are read after": lambda a, b: (b.add_(a.flip(0)), a.mul_(2).sum(1) + b[:, 0])[
        1
    ],
    "its own transpose": lambda a, b: a.copy_(a.t() + b).exp(),
    "its own first element": lambda a, b: a.sub_(a[0, 0].clone()).add_(b.mul_(3)) + 1,
    "a product": lambda a, b: a.copy_(a @ b.tanh_()) - b,
    "rows": lambda a, b: a.index_add_(0, torch.arange(len(b)) % 3, b).sum(0),
    "zeros": lambda a, b: (a + 1, a.zero_(), b.fill_(2))[0],
    "around PyTorch": lambda a, b: (torch.lgamma(a.abs() + 1), a.add_(1), b.sin_())[0] + 1,
}


@pytest.mark.filterwarnings("ignore:aten.lgamma")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", MUTATIONS)
def test_inputs_are_updated_in_place(name, dynamic):
    ours = compiled(MUTATIONS[name], dynamic=dynamic)
    for side, view in [(131, lambda x: x), (7, torch.t), (9, lambda x: x[1:6, 2:7])]:
        results = []
        for function in (ours, MUTATIONS[name]):
            torch.manual_seed(0)
            a, b = torch.randn(side, side), torch.randn(side, side)
            results.append([function(view(a), view(b)), a, b])
        assert_near(*results)


def test_inputs_may_overlap_in_a_later_call():
    ours = compiled(lambda a, b: a.copy_(b * 2 + 1))
    ours(torch.zeros(500), torch.zeros(500))
    both = torch.arange(501.0)
    want = both[:-1] * 2 + 1
    ours(both[1:], both[:-1])
    assert torch.equal(both[1:], want)


def test_results_are_not_overwritten_by_later_calls():
    ours = compiled(lambda x: x + 1)
    results = [ours(torch.full((99,), float(n))) for n in range(5)]
    assert [each[0].item() for each in results] == [1, 2, 3, 4, 5]


def test_running_statistics_are_updated():
    ours, theirs = nn.BatchNorm2d(3), nn.BatchNorm2d(3)
    run = compiled(ours)
    for x in torch.randn(3, 4, 3, 5, 5):
        run(x), theirs(x)
    assert_near([*ours.buffers()], [*theirs.buffers()])


@pytest.mark.parametrize("freeze", [False, True])
def test_an_update_is_never_missed(freeze, calls):
    model, x = (
        nn.Sequential(nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16)).eval(),
        torch.randn(1, 16, 9, 9),
    )
    ours = compiled(model.requires_grad_(False), options={"freeze": freeze})
    updates = [
        lambda: None,
        lambda: model[0].weight.mul_(2),
        lambda: model[1].running_mean.add_(1),
        lambda: setattr(model[0], "bias", nn.Parameter(torch.randn(16), False)),
        lambda: model[0].weight.data.neg_(),
        lambda: (model.train()(x), model.eval()),
    ]
    for update in updates:
        update()
        assert_near([ours(x)], [model(x)])
    assert (model[0].weight.data_ptr() in calls[-1]) != freeze


def test_an_operator_that_we_lack_runs_in_pytorch():
    def work(x):
        y = torch.lgamma(x.exp() + 1).t()
        return torch.lgamma(y * 2 + 1) @ x

    x = leaf(3, 4)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        got = compiled(work)(x)
    ours = [str(each.message) for each in seen if each.category is tw.PerformanceWarning]
    assert ours == ["aten.lgamma.default runs in PyTorch: the operator is not supported"]
    with pytest.warns(tw.PerformanceWarning, match="digamma"):
        gradient = torch.autograd.grad(got.sum(), x)
    assert_near([got, *gradient], [work(x), *torch.autograd.grad(work(x).sum(), x)])


@pytest.mark.filterwarnings("ignore::tilewright.PerformanceWarning")
def test_pytorch_may_read_what_we_saved_in_another_layout():
    conv = nn.Conv2d(2, 8, 3)

    def work(x):
        y = conv(x).tanh()
        return torch.fft.rfft(torch.erfinv(y.view(2, -1) / 2)).abs(), torch.cond(
            x.sum() > 0, torch.sin, torch.cos, (y,)
        )

    x = leaf(2, 2, 6, 7)
    got, want = compiled(work)(x), work(x)
    assert_near(
        *([*each, *torch.autograd.grad(each[0].sum() + each[1].sum(), x)] for each in (got, want))
    )


def test_sizes_that_come_from_data():
    def work(x, count):
        kept = x[x.sum(1) > 0]
        return kept.softmax(1).mean(0) * kept.shape[0], torch.ones(count.item()).cumsum(0)

    with torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
    ):
        assert_agrees(work, *[(leaf(9, 4), torch.tensor(n)) for n in (3, 0, 8)])


def in_windows(x):
    padded = F.pad(x, (0, -x.shape[-1] % 4))
    return padded.unflatten(-1, (-1, 4)).softmax(-1).flatten(-2)[..., : x.shape[-1]]


@pytest.mark.parametrize("function", [in_windows, lambda x: F.interpolate(x, scale_factor=2)])
def test_sizes_that_are_worked_out_on_the_way(function):
    assert_agrees(function, (leaf(2, 3, 6, 10),), (leaf(3, 4, 5, 13),), dynamic=True)


@pytest.mark.parametrize("dim", [0, 2])
def test_weight_norm(dim):
    layer = nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 4, 5), dim=dim)
    assert_agrees(layer, (leaf(2, 3, 9),))


def test_a_root_of_minus_infinity():
    assert_agrees(lambda x: (x**0.5, x**-0.5), (torch.tensor([-torch.inf, -0.0, 3]),))


@pytest.mark.filterwarnings("ignore:.*run_(and_save|with)_rng_state")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "noise",
    [
        lambda x: F.dropout(x, 0.5) + F.dropout(x, 0.5),
        lambda x: torch.randn_like(x) * x,
        lambda x: torch.poisson(x.detach().abs()) * x,
    ],
)
def test_a_checkpoint_draws_the_same_numbers_again(noise, dynamic):
    def work(x):
        return checkpoint(lambda x: noise(x) * x, x, use_reentrant=False)

    ours, x = compiled(work, dynamic=dynamic), leaf(9, 70)
    first, second = ours(x), ours(x)
    assert not torch.equal(first, second)
    # Each result is x squared times its noise.
    assert_near(torch.autograd.grad(first.sum(), x), [2 * first / x])


def test_a_checkpoint_leaves_nothing_to_pytorch():
    layer = nn.TransformerEncoderLayer(16, 2, 24)
    layer.self_attn.dropout = 0
    with nothing_left_to_pytorch():
        compiled(lambda x: checkpoint(layer, x, use_reentrant=False))(
            leaf(5, 2, 16)
        ).sum().backward()


def test_numbers_that_change_from_call_to_call():
    assert_agrees(lambda x, n, f: x[:n] * f + n, *[(leaf(9), n, n / 7) for n in (2, 3, 5, -2)])


@pytest.mark.parametrize("index", [5, -1])
def test_a_wrong_index_is_an_error(index):
    with pytest.raises(tw.Error, match=rf"embedding.*index {index} is out of range"):
        compiled(nn.Embedding(5, 3))(torch.tensor([0, index]))


def test_dropout_follows_the_seed():
    ours = compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))
    x = torch.ones(100_000, requires_grad=True)
    runs = []
    with nothing_left_to_pytorch():
        for seed in (1, None, 1, 2):
            if seed:
                torch.manual_seed(seed)
            runs.append(ours(x))
    first, second = runs[0]
    assert torch.equal(first, runs[2][0])
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
    for other in (second, runs[1][0], runs[3][0], first.roll(1)):
        assert ((first == 0) & (other == 0)).float().mean().item() == pytest.approx(
            1 / 16, abs=0.004
        )


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (lambda x: torch.rand_like(x), 0.5, 12**-0.5),
        (lambda x: torch.rand(x.shape), 0.5, 12**-0.5),
        (lambda x: torch.randn_like(x), 0, 1),
        (lambda x: torch.randn(x.shape), 0, 1),
        (lambda x: x.clone().uniform_(2, 4), 3, 3**-0.5),
        (lambda x: x.clone().normal_(5, 2), 5, 2),
        (lambda x: x.clone().bernoulli_(0.1), 0.1, 0.3),
        (lambda x: torch.bernoulli(x * 0.9), 0.9, 0.3),
        (lambda x: torch.randperm(x.numel()).diff().sign().float(), 0, 1),
    ],
)
def test_noise_has_its_distribution(draw, mean, deviation):
    with nothing_left_to_pytorch():
        values = compiled(draw)(torch.ones(100_000))
    assert [each.item() for each in torch.std_mean(values)] == pytest.approx(
        [deviation, mean], abs=0.02
    )


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("Adam", {"foreach": True}),
        ("RMSprop", {}),
    ],
)
def test_a_compiled_optimiser_step(kind, options):
    results = []
    for is_ours in (True, False):
        torch.manual_seed(1)
        weights = [leaf(5, 7), leaf(3)]
        optimiser = getattr(torch.optim, kind)(weights, lr=0.1, **options)
        step = compiled(optimiser.step, fullgraph=False) if is_ours else optimiser.step
        for _ in range(4):
            for each in weights:
                each.grad = each.detach().sin()
            with nothing_left_to_pytorch():
                step()
        results.append(weights)
    assert_near(*results)


def test_the_same_bits_on_any_number_of_pytorchs_threads():
    model, table = small_cnn(), nn.Embedding(300, 3 * 128)
    tokens = torch.randint(300, (4, 100)) % 37
    ours = compiled(lambda tokens: F.dropout(model(table(tokens).view(4, 3, 100, 128))))
    results = []
    for threads in (1, 2, 3):
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        torch.ones(10**6).exp()
        started = set(os.listdir("/proc/self/task"))
        results.append(torch.autograd.grad(ours(tokens).sum(), [table.weight, *model.parameters()]))
        assert set(os.listdir("/proc/self/task")) <= started
        assert_near(results[-1], results[0], 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": 9}, "unknown option 'speed'"),
        ({"target": "cuda"}, "runs on the CPU"),
        ({"target": "z80"}, "z80"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(Exception, match=message):
        compiled(torch.sin, options=options)(torch.ones(3))
