import io
import struct

import numpy as np
import pytest
from PIL import Image

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.utils.tensorboard import SummaryWriter


def events(folder):
    """A record is its length, a checksum, an event, and another checksum."""
    from tensorboardX.proto.event_pb2 import Event

    for path in sorted(folder.glob("events.*")):
        file = io.BytesIO(path.read_bytes())
        while header := file.read(12):
            yield Event.FromString(file.read(struct.unpack("<QI", header)[0] + 4)[:-4])


def values(folder):
    return [(event.step, value) for event in events(folder) for value in event.summary.value]


@pytest.fixture
def writer(tmp_path):
    pytest.importorskip("tensorboardX")
    with SummaryWriter(tmp_path) as writer:
        yield writer


def test_every_point_is_on_disk_after_a_flush_or_a_close(writer, tmp_path, device):
    x = tn.ones(1, requires_grad=True, device=device)
    for step, finish in enumerate([writer.flush, writer.close, writer.flush]):
        writer.add_scalar("loss", x * step, tn.tensor(step))
        finish()
        assert [(s, v.simple_value) for s, v in values(tmp_path)] == [
            (i, i) for i in range(step + 1)
        ]
    with pytest.raises(ValueError, match="one number"):
        writer.add_scalar("loss", tn.ones(2))


def test_other_kinds_of_summary_take_tensors(writer, tmp_path):
    writer.add_image("image", tn.tensor([[[-1, 0.5, 2]]]), 3)
    writer.add_images("images", [tn.rand(3, 2, 2), tn.rand(3, 2, 2)])
    writer.add_histogram("weights", nn.Parameter(tn.arange(4.0)), global_step=1)
    writer.add_pr_curve("curve", tn.tensor([True, False]), tn.tensor([0.9, 0.2]))
    writer.add_scalars("both", {"train": tn.tensor(2.0)}, 0)
    writer.add_hparams({"lr": 0.1}, {"score": tn.tensor(0.5)}, run_name="trial")
    writer.add_embedding(tn.eye(2), metadata=tn.tensor([7, 8]), label_img=tn.rand(2, 1, 4, 4))
    writer.close()
    found = {value.tag: value for _, value in values(tmp_path)}
    picture = Image.open(io.BytesIO(found["image"].image.encoded_image_string))
    assert np.asarray(picture)[0, :, 0].tolist() == [0, 127, 255]
    assert (found["weights"].histo.sum, found["images"].image.width) == (6, 4) and "curve" in found
    assert values(tmp_path / "both/train")[0][1].simple_value == 2
    assert values(tmp_path / "trial")[-1][1].simple_value == 0.5
    assert (tmp_path / "00000/default/metadata.tsv").read_text().split() == ["7", "8"]


def test_a_graph_is_grouped_by_module_and_leaves_the_model_as_it_was(writer, tmp_path):
    from tensorboardX.proto.graph_pb2 import GraphDef

    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Sequential(nn.Tanh()))
    writer.add_graph(model, tn.randn(2, 3))
    writer.close()
    (graph,) = (GraphDef.FromString(e.graph_def) for e in events(tmp_path) if e.graph_def)
    (last,) = (node for node in graph.node if node.op == "Tanh")
    assert last.name.startswith("Sequential/2/0/") and last.input[0].startswith("Sequential/1/")
    assert [axis.size for axis in last.attr["_output_shapes"].list.shape[0].dim] == [2, 4]
    assert model[1].training and model[1].num_batches_tracked == 0
