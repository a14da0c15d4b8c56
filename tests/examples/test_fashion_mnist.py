import pytest

from examples.fashion_mnist import main
from tests.vision.files import mnist, write


def test_it_learns_a_few_images_by_heart(tmp_path, device):
    assert main(["--data", str(write(tmp_path, mnist())), "--device", device]) == 1


def test_missing_data_points_to_the_options(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--data", str(tmp_path)])
    assert "give --data DIR, or --download" in capsys.readouterr().err
