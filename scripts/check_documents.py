#!/usr/bin/env python3
"""Has real programs write documents, and checks creel's text of them against their source and against pdftotext.

Usage: scripts/check_documents.py [FILE.pdf …]
With files, it only compares those with pdftotext. CREEL names the binary; the default is the release build.
On Debian it needs: libreoffice-writer libreoffice-calc libreoffice-impress chromium texlive-xetex
poppler-utils qpdf fonts-wqy-zenhei fonts-dejavu-core
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

CREEL = str(Path(os.environ.get("CREEL", Path(__file__).parent.parent / "target/release/creel")).resolve())
# The share of words that creel and pdftotext must have in common. They may differ in hyphens at the ends of lines.
LEAST_AGREEMENT = 0.98

LATIN = [
    f"Basket {number} is an efficient, waterproof creel from a naïve café in Zürich, and the office offers it first."
    for number in range(1, 91)
]
CHINESE = [f"第{number}只鱼篓由柳条编成，渔民用它装一天的龙虾和黄鱼，每只售价{number}元。" for number in range(1, 31)]
RIGHT_TO_LEFT = ["שלום עולם גדול", "مرحبا بالعالم الكبير"]
TABLE = [["Item", "Price", "Stock"], ["Willow", "12.5", "40"], ["龙虾", "88", "7"]]

ODF = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in [("office", "office"), ("text", "text"), ("draw", "drawing"), ("svg", "svg-compatible")]
)

# A file, and the passages that its text must hold, in this order.
Case = tuple[str, list[str]]


def run(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True, errors="replace").stdout


def office(source: str, target: str, *options: str) -> str:
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    run("soffice", profile, "--headless", *options, "--convert-to", target, source)
    return f"{Path(source).stem}.{target.split(':')[0]}"


def page(name: str, paragraphs: list[str], style: str = "") -> str:
    rows = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in TABLE)
    body = "".join(f"<p>{text}</p>" for text in paragraphs)
    html = f"<meta charset=utf-8><body><div style='{style}'>{body}</div><table cellpadding=9>{rows}</table></body>"
    Path(name).write_text(html)
    return name


def libreoffice_cases() -> Iterator[Case]:
    paragraphs = LATIN + CHINESE + RIGHT_TO_LEFT
    word = office(page("writer.html", paragraphs), "docx:MS Word 2007 XML", "--infilter=HTML (StarWriter)")
    yield word, paragraphs + [" | ".join(row) for row in TABLE]
    yield office(word, "pdf"), paragraphs + [" ".join(row) for row in TABLE]

    Path("calc.csv").write_text("".join(",".join(row) + "\n" for row in TABLE) + "Sum,=B2+B3,2026-03-01\n")
    sheet = office("calc.csv", "xlsx", "--infilter=CSV:44,34,76")
    yield sheet, [f"{number}: {','.join(row)}" for number, row in enumerate(TABLE, 1)] + ["4: Sum,100.5,2026-03-01"]
    yield office(sheet, "pdf"), [" ".join(row) for row in TABLE]

    texts = [LATIN[0], CHINESE[0], LATIN[1]]
    frame = '<draw:frame svg:x="1cm" svg:y="1cm" svg:width="20cm" svg:height="9cm"><draw:text-box>'
    slides = "".join(
        f"<draw:page>{frame}<text:p>{text}</text:p></draw:text-box></draw:frame></draw:page>" for text in texts
    )
    kind = 'office:mimetype="application/vnd.oasis.opendocument.presentation"'
    body = f"<office:body><office:presentation>{slides}</office:presentation></office:body>"
    Path("impress.fodp").write_text(f'<?xml version="1.0"?><office:document {ODF} {kind}>{body}</office:document>')
    deck = office("impress.fodp", "pptx")
    yield deck, [f"[Slide {number} of 3] {text}" for number, text in enumerate(texts, 1)]
    yield office(deck, "pdf"), [f"[Page {number} of 3] {text}" for number, text in enumerate(texts, 1)]


def chromium_cases() -> Iterator[Case]:
    paragraphs = LATIN + CHINESE + RIGHT_TO_LEFT
    for name, style in [("chromium", ""), ("chromium-columns", "columns: 2; text-align: justify; font-weight: bold")]:
        flags = ["--headless", "--no-sandbox", "--user-data-dir=browser", "--no-pdf-header-footer"]
        run(
            "chromium",
            *flags,
            "--disable-background-networking",
            f"--print-to-pdf={name}.pdf",
            page(f"{name}.html", paragraphs, style),
        )
        yield f"{name}.pdf", paragraphs + [" ".join(row) for row in TABLE]


def tex_cases() -> Iterator[Case]:
    chinese_font = r'\usepackage{fontspec}\setmainfont{WenQuanYi Zen Hei}\XeTeXlinebreaklocale "zh"'
    for name, engine, preamble, paragraphs in [
        ("xelatex", "xelatex", "", LATIN),
        ("xelatex-chinese", "xelatex", chinese_font, CHINESE),
        ("pdflatex", "pdflatex", "", LATIN),
        # As in older papers, only the fonts themselves say what their glyphs are.
        ("pdflatex-old", "pdflatex", r"\pdfgentounicode=0", LATIN),
    ]:
        start = r"\documentclass[twocolumn]{article}\pagestyle{empty}\hyphenpenalty=10000\sloppy"
        Path(f"{name}.tex").write_text(
            start + preamble + "\n\\begin{document}\n" + "\n\n".join(paragraphs) + "\n\\end{document}"
        )
        run(engine, "-interaction=batchmode", f"{name}.tex")
        yield f"{name}.pdf", paragraphs


def qpdf_cases() -> Iterator[Case]:
    for name, options in [
        ("aes-256", ["--encrypt", "", "owner", "256", "--"]),
        ("rc4", ["--allow-weak-crypto", "--encrypt", "", "owner", "128", "--use-aes=n", "--"]),
        ("linearized", ["--linearize", "--object-streams=generate", "--rotate=90"]),
    ]:
        run("qpdf", *options, "writer.pdf", f"{name}.pdf")
        yield f"{name}.pdf", LATIN + CHINESE


def creel_text(name: str) -> str:
    """All of a document, by following the notes of `read`."""
    whole = ""
    position: dict[str, int] = {}
    while True:
        arguments = json.dumps({"path": name, **position})
        called = subprocess.run([CREEL, "call", "--json", "read", arguments], check=False, capture_output=True)
        blocks: list[str] = [block["text"] for block in json.loads(called.stdout)["content"]]
        if called.returncode != 0:
            raise ValueError(blocks[-1])
        text, _, note = blocks[0].partition("\n[There is more. Use ")
        whole += text
        position = {key: int(number) for key, number in re.findall(r"(\w+)=(\d+)", note)}
        if not position:
            return whole


def without_headings(text: str) -> str:
    return re.sub(r"^\[(Page \d+ of \d+|No text.*|A font on this page.*)\]$", "", text, flags=re.MULTILINE)


def words(text: str) -> list[str]:
    """Each ideograph counts as a word, since a line can end after any."""
    # pdftotext leaves TeX's ï as an ı with a loose accent.
    composed = unicodedata.normalize("NFKC", text.replace("ı", "i"))
    return re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+", composed)


def agreement(name: str, text: str) -> float:
    theirs = Counter(words(run("pdftotext", name, "-")))
    ours = Counter(words(re.sub(r"(?<=\w)-\n", "", without_headings(text))))
    return (theirs & ours).total() / max(theirs.total(), ours.total()) if theirs or ours else 1


def flowing(text: str) -> str:
    """With one space for each gap or line break, and none beside Chinese."""
    return re.sub(r" ?([\u3000-\u9fff\uff00-\uffef]) ?", r"\1", " ".join(text.split()))


def first_missing(passages: list[str], text: str) -> str | None:
    rest = flowing(text if any(passage.startswith("[") for passage in passages) else without_headings(text))
    for passage in passages:
        _, found, rest = rest.partition(flowing(passage))
        if not found:
            return passage
    return None


def check(name: str, passages: list[str]) -> bool:
    try:
        text = creel_text(name)
    except ValueError as error:
        print(f"FAIL {name}: {error}")
        return False
    missing = first_missing(passages, text)
    share = agreement(name, text) if name.endswith(".pdf") else None
    is_right = missing is None and (share is None or share >= LEAST_AGREEMENT)
    findings = [f"lacks {missing!r}" if missing else f"all {len(passages)} passages of its source"] if passages else []
    findings += [] if share is None else [f"{share:.1%} of words as pdftotext"]
    print(f"{'ok  ' if is_right else 'FAIL'} {name}: {', '.join(findings)}", flush=True)
    return is_right


def main() -> None:
    given = [Path(name).resolve() for name in sys.argv[1:]]
    # A guest's /tmp is its own, so the workspace lies elsewhere.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        workspace = Path(scratch, "home/workspaces/main")
        workspace.mkdir(parents=True)
        os.environ["CREEL_HOME"] = str(Path(scratch, "home"))
        os.chdir(workspace)
        if given:
            results = [check(Path(shutil.copy(path, ".")).name, []) for path in given]
        else:
            makers = [libreoffice_cases, chromium_cases, tex_cases, qpdf_cases]
            results = [check(*case) for make in makers for case in make()]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
