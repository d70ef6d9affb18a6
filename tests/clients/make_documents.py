"""Writes the documents and pictures of the end-to-end tests into the current folder."""

import datetime
import io
import random
import struct
import zipfile
import zlib
from pathlib import Path

import docx
import openpyxl
import pptx
import pypdf
from docx.oxml import parse_xml
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)


def pdfs():
    pdfmetrics.registerFont(UnicodeCIDFont("STSong-Light"))
    page = Canvas("report.pdf")
    page.drawString(72, 760, "Café “price” list")
    # Two pieces of one word, and then two columns. Only the font's widths tell them apart.
    page.drawString(72, 745, "Will")
    page.drawString(72 + page.stringWidth("Will"), 745, "ow")
    page.drawString(300, 745, "$12")
    page.acroForm.textfield(name="buyer", value="Ada", x=72, y=600)
    page.showPage()
    page.setFont("STSong-Light", 12)
    page.drawString(72, 760, "龙虾篓的价格")
    page.showPage()
    page.drawImage(ImageReader(Image.new("L", (40, 40))), 0, 0, 500, 700)
    page.save()

    long = Canvas("long.pdf")
    for number in range(1, 121):
        long.drawString(72, 760 - number % 40 * 14, f"line {number} é")
        if number % 40 == 39:
            long.showPage()
    long.save()

    for name, password in [("locked.pdf", "secret"), ("restricted.pdf", "")]:
        writer = pypdf.PdfWriter(clone_from="report.pdf")
        writer.encrypt(password, "owner", algorithm="AES-256")
        writer.write(name)


def raw_pdf(name, content, resources=b"", more=()):
    """A PDF of one page, whose content is object 4. It has no index of its objects, which readers rebuild."""
    font = b"/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<<%s%s>>>>" % (font, resources),
        content,
        *more,
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % pair for pair in enumerate(objects, 1))
    Path(name).write_bytes(b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF\n")


def stream(data, entries=b""):
    return b"<<%s/Length %d>>\nstream\n%s\nendstream" % (entries, len(data), data)


def bad_pdfs():
    flate, form = b"/Filter/FlateDecode", b"/Subtype/Form"
    whole = Path("long.pdf").read_bytes()
    Path("cut.pdf").write_bytes(whole[: len(whole) * 2 // 3])
    Path("junk.pdf").write_bytes(b"%PDF-1.4\nnothing\n%%EOF\n")
    packed = zlib.compress(b"".join(b"BT/F 9 Tf 0 %d Td(row %d)Tj ET " % (-12 * row, row) for row in range(200)))
    raw_pdf("garbled.pdf", stream(packed[: len(packed) // 2], flate))
    raw_pdf("bomb.pdf", stream(zlib.compress(b" " * (64 << 20), 1), flate))
    raw_pdf("wordy.pdf", stream(zlib.compress(b"BT/F 9 Tf(%s)Tj ET" % (b"x" * 1_000_001)), flate))
    raw_pdf("loop.pdf", stream(b"/X Do"), b"/XObject<</X 5 0 R>>", [stream(b"/X Do", form)])


def sheets():
    book = openpyxl.Workbook()
    first = book.active
    first.title = "价格"
    first.append(["item", "price", "sold", "note"])
    first.append(["龙虾", 0.1 + 0.2, datetime.date(2026, 3, 1), 'big, "red"'])
    first.append(["sum", "=SUM(B2:B2)", datetime.datetime(2026, 3, 1, 14, 30), datetime.time(9, 5)])
    first["C7"] = True
    second = book.create_sheet("Far")
    second.sheet_state = "hidden"
    second["A1"] = "near"
    second["XFD1048576"] = "far"
    book.save("book.xlsx")


def words():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.add_heading("合同", 1)
    document.add_paragraph("First", style="List Number")
    document.add_paragraph("Second", style="List Number")
    document.add_paragraph("Loose", style="List Bullet")
    paragraph = document.add_paragraph("Pay ")
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    paragraph._p.append(parse_xml(f"<w:del {namespace}><w:r><w:delText>5</w:delText></w:r></w:del>"))
    paragraph._p.append(parse_xml(f"<w:ins {namespace}><w:r><w:t>7</w:t></w:r></w:ins>"))
    document.add_comment(paragraph.runs[0], "Too much?", author="Buyer")
    math = 'xmlns="http://schemas.openxmlformats.org/officeDocument/2006/math"'
    power = "<sSup><e><d><e><r><t>1+x</t></r></e></d></e><sup><r><t>2</t></r></sup></sSup>"
    document.add_paragraph()._p.append(parse_xml(f"<oMath {math}>{power}</oMath>"))
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "wide"
    for row, column, text in [(0, 2, "c"), (1, 0, "a|b"), (1, 2, "9")]:
        table.cell(row, column).text = text
    document.save("letter.docx")


def slides():
    deck = pptx.Presentation()
    last, first = (deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(2))
    first.shapes.title.text = "季度"
    first.placeholders[1].text = "Sales rose"
    first.notes_slide.notes_text_frame.text = "Smile"
    figures = CategoryChartData()
    figures.categories = ["North", "South"]
    figures.add_series("Sold", [3, 4])
    last.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 100, 100, figures)
    # The order of the slides is then not that of their files.
    order = deck.slides._sldIdLst
    order.append(order[0])
    deck.save("deck.pptx")


def with_part(name, source, part, content):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for entry in old.namelist():
            new.writestr(entry, content if entry == part else old.read(entry))


def bad_office_files():
    Path("cut.docx").write_bytes(Path("letter.docx").read_bytes()[:3000])
    for name, content in [
        ("bomb.docx", b" " * (41 << 20)),
        ("deep.docx", b"<a>" * 100_000 + b"</a>" * 100_000),
        ("entities.docx", b'<!DOCTYPE a [<!ENTITY b "bb">]><a>&b;</a>'),
    ]:
        with_part(name, "letter.docx", "word/document.xml", content)
    with_part("cut.xlsx", "book.xlsx", "xl/worksheets/sheet1.xml", b"<worksheet><sheetData><row><c><v>1</v></c>")
    cell = b"<worksheet><sheetData><row><c t='inlineStr'><is><t>%s</t></is></c></row></sheetData></worksheet>"
    with_part("bomb.xlsx", "book.xlsx", "xl/worksheets/sheet1.xml", cell % (b"x" * (40 << 20)))
    with zipfile.ZipFile("plain.zip", "w") as archive:
        archive.writestr("a.txt", "a")
    compound = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600)
    Path("old.doc").write_bytes(compound)
    Path("locked.xlsx").write_bytes(compound + "EncryptedPackage".encode("utf-16-le"))


def quarters(width, height):
    picture = Image.new("RGB", (2, 2))
    picture.putdata([RED, GREEN, BLUE, WHITE])
    return picture.resize((width, height), Image.Resampling.NEAREST)


def exif(orientation):
    data = Image.Exif()
    data[0x0112] = orientation
    return data


def pictures():
    grain = Image.frombytes("RGB", (1008, 756), random.Random(1).randbytes(1008 * 756 * 3)).resize((4032, 3024))
    Image.blend(quarters(4032, 3024), grain, 0.2).save("photo.jpg", quality=92, exif=exif(6))
    for orientation in range(1, 9):
        quarters(60, 40).save(f"turned-{orientation}.jpg", exif=exif(orientation))
    quarters(60, 40).save("turned.webp", exif=exif(8))
    quarters(60, 40).save("turned.png", exif=exif(3))
    quarters(2400, 60).convert("CMYK").save("print.jpg")
    quarters(2400, 60).save("progressive.jpg", progressive=True)
    quarters(2400, 60).save("wide.gif")
    quarters(2400, 60).save("wide.webp")
    quarters(2400, 60).convert("P").save("palette.png")
    Image.new("RGBA", (2400, 60), (0, 0, 0, 0)).save("clear.png")
    Image.new("I;16", (2400, 60), 0x8000).save("deep.png")
    quarters(8, 8).save("small.png")


def bad_pictures():
    Path("cut.jpg").write_bytes(Path("photo.jpg").read_bytes()[:50_000])
    Path("cut.png").write_bytes(Path("palette.png").read_bytes()[:-60])
    Path("phone.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(100))
    png = bytearray(Path("small.png").read_bytes())
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    Path("vast.png").write_bytes(png)
    jpeg = io.BytesIO()
    quarters(8, 8).save(jpeg, "JPEG")
    start, rest = jpeg.getvalue().split(b"\xff\xc0", 1)
    Path("vast.jpg").write_bytes(start + b"\xff\xc0" + rest[:3] + b"\xff" * 4 + rest[7:])


for make in [pdfs, bad_pdfs, sheets, words, slides, bad_office_files, pictures, bad_pictures]:
    make()
