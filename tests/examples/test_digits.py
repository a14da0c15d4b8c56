import pytest

pytest.importorskip("sklearn")

from examples.digits import main


def test_the_default_run_reaches_97_percent(capsys):
    accuracy = main([])
    assert accuracy >= 0.97
    assert f"test accuracy: {accuracy:.2%}" in capsys.readouterr().out


def test_it_learns_on_cuda(cuda):
    assert main(["--device", cuda, "--epochs", "2"]) > 0.85
