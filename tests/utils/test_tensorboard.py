import io
import wave
from types import SimpleNamespace

import numpy as np
import pytest

import autobit as ab

pytestmark = pytest.mark.slow


@pytest.fixture
def log(tmp_path):
    pytest.importorskip("tensorboard")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from autobit.utils.tensorboard import SummaryWriter

    def read(folder=""):
        writer.close()
        return EventAccumulator(str(tmp_path / folder)).Reload()

    with SummaryWriter(tmp_path) as writer:
        yield SimpleNamespace(writer=writer, read=read)


def pixels(data):
    from PIL import Image

    return np.array(Image.open(io.BytesIO(data)))


def values(event):
    from tensorboard.util.tensor_util import make_ndarray

    return make_ndarray(event.tensor_proto)


def test_scalars_and_purging(log, tmp_path):
    for step in range(4):
        log.writer.add_scalar("loss", ab.tensor(step / 2, requires_grad=True), ab.tensor(step))
    log.writer.add_scalars("a/b", {"c": 7}, 1, walltime=5)
    with pytest.raises(TypeError, match="complex"):
        log.writer.add_scalar("loss", ab.tensor(1j))
    assert [x.value for x in log.read().Scalars("loss")] == [0, 0.5, 1, 1.5]
    (event,) = log.read("a_b_c").Scalars("a/b")
    assert (event.wall_time, event.step, event.value) == (5, 1, 7)
    log.writer.purge_step, log.writer.filename_suffix = 2, ".later"
    for old in tmp_path.glob("events*"):
        old.rename(tmp_path / "events.out.tfevents.0")
    log.writer.add_scalar("loss", 9, 2)
    assert [x.value for x in log.read().Scalars("loss")] == [0, 0.5, 9]


def test_histograms_text_curves_and_sound(log):
    log.writer.add_histogram("h", ab.tensor([1.0, 2, 2, 5]), bins=[-1, 0, 1.5, 3, 4, 6, 7])
    log.writer.add_histogram("wide", ab.linspace(-3, 3, 50).bfloat16(), max_bins=20)
    log.writer.add_text("t", "héllo")
    log.writer.add_pr_curve("p", ab.tensor([1, 0, 1]), ab.tensor([0.9, 0.6, 0.3]), 0, 3)
    log.writer.add_audio("a", ab.tensor([[0, 1, -1.0]]), sample_rate=8000)
    log.writer.add_tensor("z", ab.tensor([1j, 2]).conj())
    log.writer.add_mesh("m", ab.ones(1, 2, 3))
    found = log.read()
    counted = found.Histograms("h")[0].histogram_value
    assert (counted.bucket_limit, counted.bucket) == ([0, 1.5, 3, 4, 6], [0, 1, 2, 0, 1])
    assert (counted.sum, counted.sum_squares) == (10, 34)
    assert sum(found.Histograms("wide")[0].histogram_value.bucket) == 50
    assert values(found.Tensors("t/text_summary")[0])[0].decode() == "héllo"
    curve = [[2, 1, 0], [1, 1, 0], [0, 0, 1], [0, 1, 2], [2 / 3, 0.5, 0], [1, 0.5, 0]]
    np.testing.assert_allclose(values(found.Tensors("p")[0]), curve, rtol=1e-6)
    assert values(found.Tensors("z")[0]).tolist() == [-1j, 2]
    assert values(found.Tensors("m_VERTEX")[0]).shape == (1, 2, 3)
    with wave.open(io.BytesIO(found.Audio("a")[0].encoded_audio_string)) as sound:
        assert np.frombuffer(sound.readframes(9), np.int16).tolist() == [0, 32767, -32767]


def test_pictures(log):
    from matplotlib.figure import Figure

    colors = np.arange(18, dtype=np.uint8).reshape(3, 2, 3)
    log.writer.add_image("one", ab.from_numpy(colors))
    log.writer.add_images("grid", ab.ones(9, 1, 1, 1))
    log.writer.add_image_with_boxes("box", ab.zeros(3, 9, 9), ab.tensor([[1, 1, 7, 7]]))
    log.writer.add_figure("figure", Figure((1, 2), 10, facecolor="blue"))
    log.writer.add_video("video", ab.rand(2, 3, 3, 4, 5))
    with pytest.raises(ValueError, match="dataformats"):
        log.writer.add_image("bad", ab.ones(2, 2))
    found = log.read()
    shown = {
        tag: pixels(found.Images(tag)[0].encoded_image_string) for tag in found.Tags()["images"]
    }
    assert np.array_equal(shown["one"], colors.transpose(1, 2, 0))
    assert shown["grid"][..., 0].tolist() == [[255] * 8, [255] + [0] * 7]
    assert (shown["box"][1, 4].tolist(), shown["box"][4, 4].tolist()) == ([255, 0, 0], [0, 0, 0])
    assert (shown["figure"].shape, shown["figure"][5, 5].tolist()) == ((20, 10, 3), [0, 0, 255])
    assert shown["video"].shape[:2] == (4, 10)


def test_hparams_layouts_and_embeddings(log, tmp_path):
    from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
    from tensorboard.plugins.hparams import metadata

    chosen = {"lr": 0.5, "kind": "adam", "on": False, "unset": None}
    log.writer.add_hparams(chosen, {"score": 2}, {"kind": ["sgd", "adam"]}, "run")
    log.writer.add_custom_scalars_marginchart(["a", "b", "c"])
    for step in 3, 4, 4:
        log.writer.add_embedding(ab.eye(2), ab.tensor([5, 6]), ab.ones(2, 1, 2, 2), step)
    run = log.read("run")
    content = run.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    given = metadata.parse_session_start_info_plugin_data(content).hparams
    stored = {name: getattr(x, x.WhichOneof("kind")) for name, x in given.items()}
    assert stored | {"unset": None} == chosen
    assert run.Scalars("score")[0].value == 2
    layout = log.read().Tensors("custom_scalars__config__")[0].tensor_proto.string_val[0]
    assert Layout.FromString(layout).category[0].chart[0].margin.series[0].upper == "c"
    assert np.loadtxt(tmp_path / "00003/default/tensors.tsv").tolist() == [[1, 0], [0, 1]]
    assert (tmp_path / "00003/default/metadata.tsv").read_text() == "5\n6\n"
    assert (tmp_path / "projector_config.pbtxt").read_text().count("tensor_name") == 2
    with pytest.raises(NotImplementedError, match="TorchScript"):
        log.writer.add_graph(ab.nn.ReLU(), ab.ones(1))
