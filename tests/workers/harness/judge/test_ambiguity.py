import pytest

ARGSORT = "x.argsort(stable=True)"
TOP_K = "x.topk(32, sorted=False).indices"


@pytest.mark.parametrize(
    ("reference", "kernel", "explained"),
    [
        (ARGSORT, "511 - x.flip(-1).argsort(stable=True)", True),
        (TOP_K, "511 - x.flip(-1).topk(32).indices", True),
        (TOP_K, "x.topk(32, largest=False).indices", False),
        (TOP_K, "x.topk(48).indices[:, 16:]", False),
    ],
)
def test_only_open_choices_explain_a_mismatch(torch, reference, kernel, explained):
    from workers.harness.guest.reordering import Reordering
    from workers.harness.judge.ambiguity import _Output
    from workers.harness.judge.compare import EXACT

    for seed in range(12):
        torch.manual_seed(seed)
        x = torch.randn(16, 512).bfloat16()
        output = _Output(eval(kernel), eval(reference), EXACT)
        for choice in range(10):
            with Reordering(choice, x, {}):
                other = eval(reference)
            output.add(other, x.shape[-1])
        for _ in range(8):
            output.add(
                eval(reference, {"x": x + x * torch.empty_like(x).uniform_(-(2**-7), 2**-7)})
            )
        assert output.is_explained() is explained


@pytest.mark.parametrize(
    "reference",
    [
        "F.max_pool1d(x[0, 0], 4, return_indices=True)",
        "F.max_pool2d(x[0], 3, 2, 1, return_indices=True)",
        "F.max_pool3d(x, 2, return_indices=True)",
        "F.adaptive_max_pool1d(x[0, 0], 3, True)",
        "F.adaptive_max_pool3d(x, 3, True)",
        "x.cummax(2)",
        "x.long().cummin(-1)",
    ],
)
def test_only_the_ties_in_a_window_are_open(torch, reference):
    from workers.harness.guest.reordering import Reordering

    torch.manual_seed(0)
    distinct = torch.randperm(2048).view(2, 2, 8, 8, 8) - 1024.0
    for x, has_ties in ((distinct, False), (distinct.clamp(-1, 0), True)):
        names = {"x": x, "F": torch.nn.functional}
        values, indices = eval(reference, names)
        same = []
        for choice in range(2):
            with Reordering(choice, x, {}):
                other_values, other_indices = eval(reference, names)
            assert torch.equal(other_values, values)
            same.append(torch.equal(other_indices, indices))
        assert all(same) is not has_ties


@pytest.mark.parametrize(
    ("reference", "is_open"),
    [
        ("torch.tensor([[1, 1, 2, 2, 3]]).mode().values", True),
        ("torch.tensor([[1, 2, 2, 2, 3]]).mode().values", False),
        ("torch.tensor([[1.0], [2], [2]]).mode(0, True).indices", True),
        ("torch.tensor([True, False]).mode().values", True),
        ("torch.topk(x, 1, out=(torch.ones(0), torch.ones(0).long()))[1]", False),
        ("torch.argmax(x * 0, 1, out=torch.ones(0).long())", True),
        ("torch.max(x * 0, 1, out=(torch.ones(0), torch.ones(0).long()))[1]", True),
        ("torch.ops.aten.index_put(x, [None, torch.tensor([1, 1])], x[:, :2])", True),
        ("torch.ops.aten.index_put(x, [None, torch.tensor([2, 1])], x[:, :2])", False),
        ("x.index_put([torch.tensor([[0], [0]]), torch.tensor([0, 1, 2])], x[:2])", True),
        ("x.index_put([torch.tensor([0, 0])], x[:2], accumulate=True)", False),
        ("x.put(torch.tensor([4, 4]), x[0, :2])", True),
        ("x.unique(sorted=False)", True),
        ("torch.take(*x.unique(sorted=False, return_inverse=True))", False),
        ("x.unique()", False),
        ("torch.linalg.eig(x).eigenvectors", True),
        ("torch.linalg.eigvals(x)", True),
    ],
)
def test_only_what_torch_leaves_open_changes(torch, reference, is_open):
    from workers.harness.guest.reordering import Reordering

    x = torch.arange(9.0).view(3, 3)
    answer, same = eval(reference), []
    for choice in range(2):
        with Reordering(choice, x, {}):
            other = eval(reference)
        assert (other.shape, other.dtype) == (answer.shape, answer.dtype)
        same.append(torch.equal(other, answer))
    assert all(same) is not is_open
