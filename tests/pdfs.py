"""Small PDFs, made from drawing commands."""

from ccrawl_dask.extract.convert import Conversion, convert

WITH_PDF = Conversion(pdf=True)
COURIER = "<< /Type /Font /Subtype /Type1 /BaseFont /Courier /Encoding /WinAnsiEncoding >>"


def text(x, y, *lines, size=10):
    """Drawing commands for lines of Courier, the first of them `y` points from the top."""
    return [
        f"BT /F {size} Tf {x} {800 - y - 1.2 * size * n} Td ({line}) Tj ET\n" for n, line in enumerate(lines)
    ]


def pdf(*pages, info="", trailer="", font=COURIER, more_objects=()):
    """`more_objects` are numbered from 5 plus twice the number of pages."""
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        font,
        f"<< {info} >>",
    ]
    for commands in map("".join, pages):
        objects += [
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Resources << /Font << /F 3 0 R >> >> "
            f"/Contents {len(objects) + 2} 0 R >>",
            f"<< /Length {len(commands)} >>\nstream\n{commands}\nendstream",
        ]
    objects += more_objects
    file, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R /Info 4 0 R {trailer} >>\nstartxref\n{len(file)}\n%%EOF\n"
    return (file + table + end).encode("cp1252")


def markdown(*pages, **options):
    return convert(pdf(*pages, **options), "", "application/pdf", WITH_PDF).markdown
