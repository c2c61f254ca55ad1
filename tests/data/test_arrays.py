"""IDX files and CIFAR's releases, against torchvision's readers where it has one."""

import gzip
import os
import pickle

import numpy as np
import pytest

from fedtap.data import cache
from fedtap.data.cifar import Cifar10, Cifar100
from fedtap.data.classes import class_of
from fedtap.data.idx import Idx
from fedtap.errors import InputError

RNG = np.random.default_rng(0)


def prepare(kind, root):
    return cache.prepare(kind(kind.Options(root=root)), [])


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


@pytest.fixture
def digits(write):
    for prefix, count in (("train", 7), ("t10k", 3)):
        write(f"{prefix}-images-idx3-ubyte", idx(RNG.integers(256, size=(count, 4, 5), dtype="u1")))
        write(f"{prefix}-labels-idx1-ubyte", idx(RNG.integers(12, size=count, dtype="u1")))


def test_idx_reads_as_torchvision_does_packed_or_not(digits, root):
    from torchvision.datasets import mnist

    data = prepare(Idx, root)
    expected = mnist.read_image_file(str(root / "train-images-idx3-ubyte")).numpy()
    assert (data.train.take(np.arange(7)) == expected[..., None]).all()
    labels = mnist.read_label_file(str(root / "t10k-labels-idx1-ubyte")).tolist()
    assert [int(class_of(sample)) for sample in data.test.ids] == labels
    for path in list(root.iterdir()):
        packed = path.with_name(path.name.replace("-idx", ".idx") + ".gz")
        packed.write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert prepare(Idx, root).fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train-images-idx3-ubyte", idx(np.zeros((7, 4, 5), "u1"))[:-1], "not hold the 7 records"),
        ("train-images-idx3-ubyte", b"<html>", "no IDX file of bytes with 3 axes"),
        ("t10k-labels-idx1-ubyte", idx(np.zeros(4, "u1")), "has 3 images, but .* has 4 labels"),
    ],
    ids=["short", "page", "mismatch"],
)
def test_a_wrong_idx_file_is_named(digits, write, root, name, content, message):
    write(name, content)
    with pytest.raises(InputError, match=message) as error:
        prepare(Idx, root)
    assert name in str(error.value)


def python_2(batch, labels_key):
    """The opcodes in which the published batches are written."""

    def text(raw):
        return b"T" + len(raw).to_bytes(4, "little") + raw

    rows = bytes([len(batch["data"])])
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K"
    array += rows + b"M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
    array += b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array += b"\x89" + text(batch["data"].tobytes()) + b"tb"
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in batch[labels_key]) + b"e"
    return b"\x80\x02}(" + text(b"data") + array + text(labels_key.encode()) + labels + b"u."


@pytest.mark.parametrize("kind", [Cifar10, Cifar100])
@pytest.mark.parametrize("protocol", ["python 2", 2, 4])
def test_the_python_release_gives_the_same_data_as_the_binary_one(kind, protocol, write, root):
    meta, names_key, labels_key = kind.pickled
    names = [f"n{number:02}" for number in range(kind.classes)]
    write(f"binary/{kind.names_file}", "\n".join(names) + "\n\n")
    write(f"python/{meta}", pickle.dumps({names_key: names}, 2))
    for name in (*kind.batches["train"], *kind.batches["test"]):
        data, labels = (
            RNG.integers(256, size=(2, 3072), dtype="u1"),
            RNG.integers(10, size=(2, 1), dtype="u1"),
        )
        write(f"binary/{name}.bin", np.hstack([*[labels] * kind.label_bytes, data]).tobytes())
        batch = {"data": data, labels_key: labels[:, 0].tolist()}
        content = (
            python_2(batch, labels_key) if protocol == "python 2" else pickle.dumps(batch, protocol)
        )
        write(f"python/{name}", content)
    binary, python = (prepare(kind, root / release) for release in ("binary", "python"))
    assert binary.fingerprint == python.fingerprint
    assert python.test.ids[1] == f"test/n{labels[1, 0]:02}/1"
    assert python.test.get("image", 1)[0, 1].tolist() == data[1, [1, 1025, 2049]].tolist()


def test_no_code_in_a_pickle_is_run(write, root, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write("train", pickle.dumps({"data": Maker()}))
    with pytest.raises(InputError, match=r"train: it asks to run \w+.mkdir"):
        prepare(Cifar100, root)
    assert not (tmp_path / "made").exists()
