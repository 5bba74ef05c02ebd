"""Writes a target's first inputs, and a dictionary of their words: seeds.py TARGET FOLDER DICTIONARY"""

import json
import re
import sys
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "crates/halfstep/tests/version-1"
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
        "\x93NUMPY\x01\x00\x34\x00{'descr':'>c8','fortran_order':True,'shape':(1, 2)}\n" + "\x01" * 16,
    ],
    "records": [
        'Title\nclick,user_id,price,note\n1,7,1.5,"a\nb"\n0,8,NA,c\n1,7,-3e9,c\n0,9,,"d ""e"""\n',
        "label;a\nyes;1,5\nno;2\nno;?\n",
        "+1 qid:3 1:0.5 7:1 # note\n-1 2:1\n-1 7:-3\n",
        "1 0:1:1 1:4:0.5\n0 0:2:1\n0 1:4:2\n",
    ],
    "hpl": [
        "HPL\ninput\nHPL.out name\n8 device\n2 sizes\n10 20\n1\n4\n0 order\n2 grids\n1 2\n2 1\n16.0 limit\n"
    ],
}
NUMBERS = [0, 1, -1, 2**16, 2**31, 2**32 - 1, 2**47, 2**63, 2**64 - 1, 1e308, 1e-320]


def details(name: str) -> str:
    content = (FIXTURES / name).read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return json.loads(header["__metadata__"]["halfstep"])["details"]


def main(target: str, folder: str, dictionary: str) -> None:
    texts = TEXTS.get(target) or [details(target)]
    for number, text in enumerate(texts):
        Path(folder, f"seed-{number}").write_bytes(text.encode("latin-1"))
    words = {*re.findall(r"[A-Za-z][\w-]+", " ".join(texts), re.ASCII), *map(str, NUMBERS), "null", "nan"}
    Path(dictionary).write_text("".join(f'"{word}"\n' for word in sorted(words)))


if __name__ == "__main__":
    main(*sys.argv[1:])
