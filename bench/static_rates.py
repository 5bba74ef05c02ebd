"""A static estimate of each product's inner loop on cores that are not at hand. It is no timing.

Needs LLVM 19's llvm-mc and llvm-mca. Give it folders that HALFSTEP_DUMP_KERNELS has filled, such as
target/emulated/neon/used. Give those of SVE with the longest vectors first: their edges have the names of
other cores' whole tiles, and the last folder wins.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROUNDS = 200
ARM = ["neoverse-n1", "neoverse-n2", "neoverse-v1", "neoverse-v2"]
INTEL = ["skylake-avx512", "icelake-server", "sapphirerapids"]
# Each whole tile, and the cores that have its instructions and would run it.
KERNELS = {
    "neon-F64-6x8": ARM,
    "neon-F32-6x16": ARM,
    "neon-LongI16-6x16": ARM,
    "neon-WidenedF16-6x16": ARM[:1],
    "neon-WidenedBf16-6x16": ARM[:1],
    "neon-LongF16-6x16": ARM[1:],
    "neon-MatrixBf16-6x16": ARM[1:],
    **{f"sve-{name}": ["a64fx"] for name in ["F64-6x32", "F32-6x64", "WideDotI16-6x32", "SummedF16-12x64"]},
    **{f"sve-{name}": ["a64fx"] for name in ["WidenedF16-6x64", "WidenedBf16-6x64"]},
    **{
        f"sve-{name}": ["neoverse-v1"]
        for name in ["F64-6x16", "F32-6x32", "WideDotI16-6x16", "MatrixBf16-6x32"]
    },
    **{f"sve-{name}": ARM[1::2] for name in ["F64-6x8", "F32-6x16", "WideDotI16-6x8", "MatrixBf16-6x16"]},
    "amx-AmxI16-16x16": INTEL[2:],
    "amx-AmxBf16-32x32": INTEL[2:],
    "avx512-F64-6x32": INTEL,
    "avx512-F32-6x64": INTEL,
    "avx512-WidenedF16-6x64": INTEL,
    "avx512-WidenedBf16-6x64": INTEL[:2],
    "avx512-PairedI16-6x64": INTEL[::2],
    "avx512-DotI16-6x64": INTEL[1:],
    "avx512-DotBf16-6x64": INTEL[2:],
}
ARITHMETIC = re.compile(
    r"fmla|smlal|sdot|bfmmla|fcvt|shll|lsl|vfmadd|vp(dp|madd|addd|movzx|slld)|vdpbf|vcvtph|tdp"
)


def llvm(tool: str, text: str, *flags: str) -> str:
    return subprocess.check_output([shutil.which(f"{tool}-19") or tool, *flags], input=text, text=True)


def inner_loop(dump: Path) -> list[str]:
    """The first loop of a kernel, without the jump that closes it."""
    return loop_of_arm(dump) if dump.read_text().startswith(".inst") else loop_of_x86(dump)


def loop_of_arm(dump: Path) -> list[str]:
    words = (int(line.split()[1], 16).to_bytes(4, "little") for line in dump.read_text().splitlines())
    text = " ".join(hex(byte) for word in words for byte in word)
    lines = llvm("llvm-mc", text, "--disassemble", "--triple=aarch64", "--mattr=+all").splitlines()
    lines = [line.strip() for line in lines]
    end = next(number for number, line in enumerate(lines) if line.startswith("b.") and "#-" in line)
    return lines[end + int(lines[end].split("#")[1]) // 4 : end]


def loop_of_x86(dump: Path) -> list[str]:
    rows = [line.split(maxsplit=1) for line in dump.read_text().splitlines()]
    code = {int(address, 16): instruction for address, instruction in rows}
    jumps = {
        address: int(text.split()[-1].rstrip("h"), 16) for address, text in code.items() if text[0] == "j"
    }
    end, start = next((address, target) for address, target in jumps.items() if target < address)
    return [instruction for address, instruction in code.items() if start <= address < end]


def cycles(lines: list[str], core: str) -> float:
    """Simulated for one round."""
    is_arm = core not in INTEL
    text = ("" if is_arm else ".intel_syntax noprefix\n") + "\n".join(lines)
    triple = "aarch64" if is_arm else "x86_64"
    report = llvm("llvm-mca", text, f"--mtriple={triple}", f"--mcpu={core}", f"--iterations={ROUNDS}")
    return float(report.split("Total Cycles:")[1].split()[0]) / ROUNDS


def main() -> None:
    dumps = {path.stem: path for folder in sys.argv[1:] for path in Path(folder).glob("product-*.s")}
    for name, cores in KERNELS.items():
        if not (dump := dumps.get(f"product-{name}")):
            print(f"| {name} | not dumped |")
            continue
        loop = inner_loop(dump)
        spills = sum(bool(re.search(r"\b(sp|rsp)\b", line)) for line in loop)
        arithmetic = [line for line in loop if ARITHMETIC.match(line)]
        shares = (f"{core} {cycles(arithmetic, core) / cycles(loop, core):.0%}" for core in cores)
        print(f"| {name} | {spills} spills | {', '.join(shares)} |")


if __name__ == "__main__":
    main()
