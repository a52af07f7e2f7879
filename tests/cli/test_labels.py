"""Labels as people save them. Picture i has colour i % 3, which the model always finds."""

import json
from pathlib import Path

import numpy as np
import pytest
from echo import save_onnx
from helpers import run
from onnx import helper
from PIL import Image

pytestmark = pytest.mark.usefixtures("here")

ABC = ["a.png", "b.png", "c.png"]
ROWS = "a.png,0\nb.png,1\nc.png,2\n"
NUMBERED = [f"{index}.png" for index in range(12)]


def calibrate(classes):
    nodes = [helper.make_node("GlobalAveragePool", ["x"], ["p"])]
    save_onnx([*nodes, helper.make_node("Flatten", ["p"], ["y"])], {"x": (1, classes, 4, 4)})
    np.save("x.npy", np.eye(classes, dtype="f4")[..., None, None] * np.ones((4, 4), "f4"))
    run("dpuforge", "quantize", "net.onnx", "--quant_mode=calib", "--data=x.npy", "--divisor=255")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("labels"))
        calibrate(3)
        Path("names.txt").write_text("red\ngreen\nblue\n")
    return folder


def measure(names, text, *flags, code=0):
    """The samples and top-1, or else the error. Without `names`, the data is x.npy."""
    for index, name in enumerate(names):
        Path("data", name).parent.mkdir(exist_ok=True, parents=True)
        colour = tuple(200 * (channel == index % 3) for channel in range(3))
        Image.new("RGB", (4, 4), colour).save(Path("data", name))
    if text:
        Path("labels.csv").write_text(text)
        flags += ("--labels=labels.csv",)
    command = ("quantize", "net.onnx", "--quant_mode=test", "--json")
    result = run("dpuforge", *command, f"--data={'data' if names else 'x.npy'}", *flags, code=code)
    if code:
        return result.stderr
    report = json.loads(result.stdout)
    return report["samples"], report.get("float_top1")


READ = {
    "10 after 9": (NUMBERED, "0\n1\n2\n" * 4),
    "numbers within names": ([f"d{i // 2 + 5}/f{i}_x.png" for i in range(12)], "0\n1\n2\n" * 4),
    "hashes": (["10f.png", "2ab.png", "a00.png"], "0\n1\n2\n"),
    "one-hot": (ABC, "a.png,1,0,0\nb.png,0,1,0\nc.png,0,0,1\n"),
    "one-hot without names": (NUMBERED, "1.0e+00 0.0e+00 0.0e+00\n0 1 0\n0 0 1\n" * 4),
    "one-hot under numbers": (ABC, "file,0,1,2\na.png,1,0,0\nb.png,0,1,0\nc.png,0,0,1\n"),
    "one-hot out of order": (ABC, "file,y_2,y_0,y_1\na,0,1,0\nb,0,0,1\nc,1,0,0\n"),
    "one-hot with ids": (NUMBERED[:3], "id,r,g,b\n2,0,0,1\n1,0,1,0\n0,1,0,0\n"),
    "dummies": (ABC, "r,g,b\nTrue,False,False\nFalse,True,False\nFalse,False,True\n"),
    "one-hot lists": (ABC, 'a.png,"[1, 0, 0]"\nb.png,[0. 1. 0.]\nc.png,[0 0 1]\n'),
    "savetxt": (ABC, "# labels\n0\n1\n2\n"),
    "savetxt with a sentence": (ABC, "# the labels, in order\n0\n1\n2\n# the end\n"),
    "savetxt with columns": (ABC, "# label file\n2 c.png\n1 b.png\n0 a.png\n"),
    "a name like a comment": (["#a.png", *ABC[1:]], "#" + ROWS),
    "image_id": (ABC, "image_id,width,label\na,4,0\nb,4,1\nc,4,2\n"),
    "id_code": (ABC, "id_code,diagnosis\na,0\nb,1\nc,2\n"),
    "numbered ids": (NUMBERED[:3], "Id,Category\n2,2\n0,0\n1,1\n"),
    "an id beside the name": (ABC, "id,photo,label\n7,a.png,0\n8,b.png,1\n9,c.png,2\n"),
    "rows of an array": ([], "ImageId,Label\n1,0\n2,1\n3,2\n"),
    "other words": (ABC, "Bild,Klasse\n" + ROWS),
    "label first": (ABC, "0,a.png\n1,b.png\n2,c.png\n"),
    "more columns": (ABC, "a.png,0,1\nb.png,1,1\nc.png,2,0\n"),
    "pandas index": (ABC, ",filepath,labels\n0,a.png,0\n1,b.png,1\n2,c.png,2\n"),
    "pandas series": (["1.png", "2.png", "3.png"], ",0\n0,0\n1,1\n2,2\n"),
    "dots without extension": (["a.1.png", "a.2.png", "a.3.png"], "a.1,0\na.2,1\na.3,2\n"),
    "another machine": (ABC, "".join(f"D:\\val\\{row}\n" for row in ROWS.split())),
    "another machine's subfolders": (
        ["a.png", "s/a.png", "t/a.png"],
        "/v/t/a.png,2\n/v/s/a.png,1\n/v/a.png,0\n",
    ),
    "accents and case": (["e\u0301.png", "B.PNG", "c.png"], "\u00e9" + ROWS[1:]),
    "quotes": (['a, "1".png', *ABC[1:]], '"a, ""1"".png"' + ROWS[5:]),
    "folders": (["ant/9.png", "bee/1.png", "cat/sub/1.png"], ""),
    "some numbered folders": (["0/a.png", "1/a.png"], ""),
}


@pytest.mark.parametrize("case", READ)
def test_labels_reach_their_samples(case):
    names, text = READ[case]
    assert measure(names, text) == (len(names) or 3, 100)


REFUSED = {
    "the files of 2 of its 5 rows are missing": (ABC, ROWS + "d.png,0\ne.png,0\n"),
    "the files of 1 of its 2 rows": (["s/a.png", "s/b.png"], "s/a.png,0\nt/b.png,1\n"),
    "such as 'train/a.png' on line 1": (ABC, "train/a.png,1\ndata/b.png,1\n"),
    "could be 'train/a.png' or 'val/a.png'": (ABC, "train/a.png,1\nval/a.png,0\n"),
    "'a' could be": (["a.png", "a.bmp"], "a,0\nb,1\n"),
    "line 2: a one-hot row has one 1": (ABC, "a.png,1,0,0\nb.png,1,1,0\nc.png,0,0,1\n"),
    "line 1: a one-hot row": (ABC, "a.png,0,0.2,0.8\nb.png,0,1,0\nc.png,1,0,0\n"),
    "one-hot row of 2 classes": (ABC, "a.png,1,0\nb.png,0,1\nc.png,0,1\n"),
    "several columns could hold": (ABC, "file,age,grade\na.png,2,0\nb.png,2,1\n"),
    "2 labels and no file names": (ABC, "0\n1\n"),
    "names none of the samples": (ABC, "photo,label\nx,0\ny,1\nz,2\n"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_labels_with_two_meanings_or_no_file_are_refused(message):
    assert message in measure(*REFUSED[message], code=1)


@pytest.mark.parametrize(
    ("names", "text"),
    [
        (ABC, "a.png,red\nb.png,green\nc.png,blue\n"),
        (ABC, "red\ngreen\nblue\n"),
        (ABC, "file,blue,green,red\na.png,0,0,1\nb.png,0,1,0\nc.png,1,0,0\n"),
        (["red/a.png", "green/a.png", "blue/a.png"], ""),
    ],
)
def test_class_names_give_the_numbers(names, text):
    assert measure(names, text, "--class_names=names.txt") == (3, 100)


@pytest.mark.parametrize("labels", [np.arange(3), np.eye(3)])
def test_labels_may_be_an_array(labels):
    np.save("y.npy", labels)
    assert measure(ABC, "", "--labels=y.npy") == (3, 100)


def test_only_the_rows_of_the_split_need_files():
    text = "file,label,split\na.png,0,val\nb.png,0,train\nz.png,1,train\n"
    assert measure(ABC, text, "--split=val") == (1, 100)


def test_folders_that_are_not_the_classes_give_no_figure():
    assert measure(["day/a.png", "night/a.png"], "") == (2, None)


def test_folders_with_two_orders_need_class_names():
    calibrate(11)
    for label, sample in enumerate(np.load("x.npy")):
        Path(f"data/{label}").mkdir(parents=True)
        np.save(f"data/{label}/a.npy", sample)
    assert "10 comes before 2" in measure([], "", "--data=data", code=1)
    Path("names.txt").write_text("\n".join(map(str, range(11))))
    assert measure([], "", "--data=data", "--class_names=names.txt") == (11, 100)
