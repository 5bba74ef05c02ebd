"""Writes a target's first inputs, and a dictionary of their words: seeds.py TARGET FOLDER DICTIONARY"""

import io
import json
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

FIXTURES = Path(__file__).parents[1] / "crates/halfstep/tests"
BANNER = "%%MatrixMarket matrix"
TEXTS = {
    "matrix": [
        f"{BANNER} coordinate complex hermitian\n% note\n2 2 2\n1 1 1 0\n2 1 1.5D+03 -2\n",
        f"{BANNER} coordinate pattern symmetric\n3 3 2\n2 1\n1 2\n",
        f"{BANNER} array integer skew-symmetric\n3 3\n1\n2\n3\n",
        "%%MatrixMarket vector array real general\n2\n1\n2\n",
        'sep=;\r\nTitle\r\n"";"a";"b"\r\n"x";1,5;-2\r\n"y";3;4e-3 # note\r\n',
        ",0,1\n0,(1+2j),3j\n1,1 - 2im,0.15-100\n",
        " (1.0,2.0)\t(3,4)\n (5,6)\t(7,8)\n",
        "node,a,b\nmm,mm,mm\na,1,234.5\t4,500\nnode,a,b\nb,2,3\n",
        "# name: s\n# type: scalar struct\n# ndims: 2\n 1 1\n# length: 1\n"
        "# name: v\n# type: sparse complex matrix\n"
        "# nnz: 1\n# rows: 2\n# columns: 2\n1 2 (3,4)\n# name: x\n# type: scalar\n1\n",
        "# name: r\n# type: double_range\n# base, limit, increment\n0 3 0.5\n",
        "# name: p\n# type: permutation matrix\n# size: 2\n# orient: c\n2\n1\n",
        "Title\n3 1 1 1 0\nCSA 2 2 2 0\n(3I2) (2I3) (1P,4E8.1)\n 1 3 3\n  1  2\n 0.4E+01-0.2E+01 1. 30\n",
        "\x93NUMPY\x01\x00\x34\x00{'descr':'>c8','fortran_order':True,'shape':(1, 2)}\n" + "\x01" * 16,
    ],
    "records": [
        'Title\nclick,user_id,price,note\n1,7,1.5,"a\nb"\n0,8,NA,c\n1,7,-3e9,c\n0,9,,"d ""e"""\n',
        "label;a\nyes;1,5\nno;2\nno;?\n",
        "+1 qid:3 1:0.5 7:1 # note\n-1 2:1\n-1 7:-3\n",
        "1 0:1:1 1:4:0.5\n0 0:2:1\n0 1:4:2\n",
        "1:1.5 1:nan 3:inf#a\n-1:2 2:1\n% b\n-1 2:1\n",
        'Y\tX1\tX2\nsold\ttext\tn\nY\t"a\t1,500\nN\tb"\t250\nY\tX1\tX2\nN\t"c\\" d"\t($1.234,5)\nN\t\t5 %\n',
        "y,a,b,c\n1,3/4/24 9:30 PM,1700000000,9:30\n0,13-Mar-2024,20240301,125:30:00.5\n"
        '0,2024-03-15T15:30:00+01:00,0,\n1,"March 5, 2024",1700000000123,0:00\n',
    ],
    "hpl": [
        "HPL\ninput\nHPL.out name\n8 device\n2 sizes\n10 20\n1\n4\n0 order\n2 grids\n1 2\n2 1\n16.0 limit\n"
    ],
}
NUMBERS = [0, 1, -1, 2**16, 2**31, 2**32 - 1, 2**47, 2**63, 2**64 - 1, 1e308, 1e-320]


def details(name: str) -> str:
    content = (FIXTURES / ("version-2" if name == "model" else "version-1") / name).read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return json.loads(header["__metadata__"]["halfstep"])["details"]


def containers() -> list[bytes]:
    """Files of NumPy and MATLAB, dense and sparse."""
    dense = np.array([[4, 0], [2j, 3]])
    sparse = scipy.sparse.csc_array(dense)
    writers: list[Callable[[io.BytesIO], object]] = [
        lambda file: np.savez(file, a=dense, n=2),
        lambda file: np.savez_compressed(file, a=dense.real),
        lambda file: scipy.io.savemat(file, {"a": dense, "title": "text"}),
        lambda file: scipy.io.savemat(file, {"Problem": {"A": sparse, "id": 1}}),
        lambda file: scipy.io.savemat(file, {"a": sparse != 0}, do_compression=True),
    ]
    for layout in ("csr", "coo", "dia", "bsr"):
        writers.append(partial(scipy.sparse.save_npz, matrix=sparse.asformat(layout), compressed=False))
    files = [io.BytesIO() for _ in writers]
    for write, file in zip(writers, files, strict=True):
        write(file)
    return [file.getvalue() for file in files]


def main(target: str, folder: str, dictionary: str) -> None:
    if target == "container":
        texts = [content.decode("latin-1") for content in containers()]
    else:
        texts = TEXTS.get(target) or [details(target)]
    for number, text in enumerate(texts):
        Path(folder, f"seed-{number}").write_bytes(text.encode("latin-1"))
    words = {*re.findall(r"[A-Za-z][\w-]+", " ".join(texts), re.ASCII), *map(str, NUMBERS), "null", "nan"}
    Path(dictionary).write_text("".join(f'"{word}"\n' for word in sorted(words)))


if __name__ == "__main__":
    main(*sys.argv[1:])
