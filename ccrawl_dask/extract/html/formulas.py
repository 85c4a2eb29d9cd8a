"""Reading a formula's TeX from the markup of MathML, KaTeX, MathJax, MediaWiki and formula images."""

from __future__ import annotations

import re
from urllib.parse import unquote, unquote_plus

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ccrawl_dask.extract.html.drawn import katex_to_tex, mathjax_to_tex
from ccrawl_dask.extract.html.mathml import mathml_to_tex
from ccrawl_dask.extract.html.tex import (
    delimited_formula,
    formula,
    goes_on_after_formula,
    starts_with_environment,
)

_TEX_ATTRIBUTES = ("data-tex", "data-latex", "data-math", "data-formula", "data-expr")
_DISPLAY_CLASS = re.compile(r"display(?!-?false)|block", re.I)
_TEX_SIGN = re.compile(r"\\[a-zA-Z(\[]|[\^_=$]")
# Alternative text that can only be TeX: a command that is no folder's name, or an equation with an exponent.
_TEX_ALTERNATIVE = re.compile(
    r"(?<![:\\])\\(?:[dt]?frac|sqrt|sum|int|prod|displaystyle|begin|math[a-z]{2,4}|left|cdot|times|infty|[lg]eq"
    r"|alpha|beta|gamma|delta|theta|lambda|mu|pi|sigma|phi|omega)(?![a-zA-Z])"
    r"|^(?=[^=]*=)(?!.*[a-zA-Z]{4}).*\w\^[\w{]"
)
_IMAGE_CLASS = re.compile(
    r"(?:^| )(?:(?:la)?tex|math|equation|formula|latex\w+|equation_image|ql-img-\S+|mwe-math-\S+|texrender"
    r"|Wirisformula|formula(?:Inl|Dsp)|math-(?:inline|display))(?: |$)"
)
# Services that draw the TeX in their URL: WordPress, CodeCogs, mimeTeX, Google Charts, Zhihu, GitHub, Upmath.
_IMAGE_URL = re.compile(
    r"(?:latex\.php\?(?:[^#]{0,200}&)?latex=|[?&]cht=tx&(?:[^#]{0,200}&)?chl=|/equation\?tex=|/math\?(?:math|formula)=)"
    r"(?P<parameter>[^&#]+)"
    r"|(?:codecogs\.com/[\w.]+\?|(?:mime|math)tex(?:\.cgi)?\?|upmath\.me/(?:svg|png)/)(?P<rest>.+)",
    re.S,
)
_IMAGE_SETTINGS = re.compile(r"\\(?:(?:dpi|bg|fg)\{\w*\}|(?:bg|fn)_[a-z]+|inline\b)")
_MAX_MATHML_ATTRIBUTE = 20_000  # markup in an attribute or a script has not passed the limits on nesting


def element_formula(node: LexborNode, attributes: dict[str, str | None]) -> str | None:
    """The formula that this element shows, as Markdown.

    An empty string means that a neighbour holds the same formula, and None that this is no formula.
    """
    tag = node.tag or ""
    if tag == "math" or tag.endswith(":math"):
        return _from_mathml(node, display=False)
    classes = attributes.get("class") or ""
    names = classes.split()
    if ("MathJax" in classes or "mjx-chtml" in names) and _source_follows(node, "MathJax_Preview" in names):
        return ""
    display = bool(
        tag == "div"
        or _DISPLAY_CLASS.search(classes)
        or attributes.get("display") == "true"
        or attributes.get("data-display") == "true"
    )
    if tex := next(filter(None, map(attributes.get, _TEX_ATTRIBUTES)), None):
        return delimited_formula(tex, display)
    if "sfrac" in names:
        return _from_stacked_fraction(node)
    if "katex" in classes or "MathJax" in classes or "mwe-math-element" in names or "mjx-chtml" in names:
        if (math := node.css_first("math")) is not None:
            return _from_mathml(math, display and "mwe-math-element" not in names)
        if mathml := attributes.get("data-mathml"):
            return _from_mathml_source(mathml, display)
        if tag == "mjx-container":
            return formula(mathjax_to_tex(node), display)
        if (drawing := node.css_first(".katex-html")) is not None:
            return formula(katex_to_tex(drawing), display)
    return _from_content(node, names, display)


def _from_content(node: LexborNode, names: list[str], display: bool) -> str | None:
    """The formula of an element that holds bare TeX or one image of it, as pandoc and Sphinx write."""
    text = node.text().strip()
    child = node.first_child
    if not text or node.css_first(".eqno") is not None:
        image = node.css_first("img[alt]")
        if image is None or len(node.css("img")) > 1:
            return None
        tex = image.attributes["alt"] or ""
        if "mwe-math-element" in names:
            display = "display" in (image.attributes.get("class") or "")
        elif not _TEX_SIGN.search(tex) and len(tex) > 3:
            return None
        return delimited_formula(tex, display)
    if child is None or not child.is_text_node or child.next is not None:
        return None
    if (text.count("$") > 2 and not text.startswith("$$")) or text.count("\\(") > 1:
        return None  # several formulas, which the renderer finds
    if goes_on_after_formula(text):
        return None
    if "math-container" in names and (not text.startswith(("$", "\\")) or starts_with_environment(text)):
        return None  # the search for formulas in text reads these
    # The class "math" alone may just name a school subject.
    if names != ["math"] and ("math" not in names or "inline" in names or "display" in names):
        return delimited_formula(text, display)
    is_prose = re.search(r"(?<![\\{\w])[^\W\d_]{4,} [^\W\d_]{2}", text) and not text.startswith(("\\", "$"))
    return (
        delimited_formula(text, display)
        if (_TEX_SIGN.search(text) or len(text) == 1) and not is_prose
        else None
    )


def _source_follows(node: LexborNode, is_preview: bool) -> bool:
    """MathJax 2 writes a preview, then the drawn formula, then a script with the source."""
    sibling = node.next
    for _ in range(4):
        if sibling is None:
            return False
        if not sibling.is_text_node:
            attributes = sibling.attributes if sibling.is_element_node else {}
            if sibling.tag == "script":
                return (attributes.get("type") or "").startswith("math/") and bool(sibling.text().strip())
            return is_preview and "mathjax" in (attributes.get("class") or "").lower().replace(
                "mjx", "mathjax"
            )
        if (sibling.text_content or "").strip():
            return False
        sibling = sibling.next
    return False


def _from_mathml(math: LexborNode, display: bool) -> str:
    attributes = math.attributes
    display = display or attributes.get("display") == "block" or attributes.get("mode") == "display"
    annotation = math.css_first('[encoding="application/x-tex" i],[encoding$="latex" i],[encoding="tex" i]')
    if annotation is not None and (tex := annotation.text()).strip():
        return delimited_formula(tex, display)
    # `alttext` is TeX from LaTeXML and MediaWiki, but spoken words or a placeholder from many publishers.
    alternative = attributes.get("alttext") or ""
    if "\\" in alternative or "ltx_Math" in (attributes.get("class") or ""):
        return delimited_formula(alternative or mathml_to_tex(math), display)
    return formula(mathml_to_tex(math) or alternative, display)


def _from_mathml_source(source: str, display: bool) -> str | None:
    math = LexborHTMLParser(source).css_first("math") if len(source) <= _MAX_MATHML_ATTRIBUTE else None
    return None if math is None else _from_mathml(math, display)


def _from_stacked_fraction(node: LexborNode) -> str | None:
    """Wikipedia's {{sfrac}} template, whose fraction bar is a CSS border."""
    numerator, denominator = node.css_first(".num"), node.css_first(".den")
    if numerator is None or denominator is None:
        return None
    whole = node.text(deep=False).replace("\u2060", "")
    return formula(rf"{whole}\frac{{{mathml_to_tex(numerator)}}}{{{mathml_to_tex(denominator)}}}", False)


def script_formula(script: LexborNode, media_type: str) -> str | None:
    """The formula in a script of type `math/tex`, `math/mml` or `math/asciimath`."""
    source = script.text().strip()
    # Kramdown wraps the TeX as "% <![CDATA[ ... %]]>".
    if "<![CDATA[" in source[:15]:
        source = source.partition("<![CDATA[")[2].removesuffix("]]>").rstrip().removesuffix("%")
    display = "display" in media_type
    return _from_mathml_source(source, display) if "mml" in media_type else formula(source, display)


def image_formula(attributes: dict[str, str | None]) -> str | None:
    """The formula that an image shows, from its URL or its alternative text; None for other images."""
    source = attributes.get("data-src") or attributes.get("src") or ""
    classes, alternative = attributes.get("class") or "", attributes.get("alt") or ""
    in_url = _IMAGE_URL.search(source) if "?" in source or "upmath" in source else None
    if in_url and in_url["parameter"]:
        tex = unquote_plus(in_url["parameter"])
    elif in_url:
        tex = unquote(in_url["rest"]).replace("&space;", " ").replace("&plus;", "+").replace("&hash;", "#")
        tex = _IMAGE_SETTINGS.sub("", tex)
    elif ("\\" in alternative or "^" in alternative) and _TEX_ALTERNATIVE.search(alternative):
        tex = alternative
    elif classes and _IMAGE_CLASS.search(classes):
        if mathml := attributes.get("data-mathml"):  # MathType writes it with other brackets and quotes
            return _from_mathml_source(mathml.translate(str.maketrans("«»¨§", '<>"&')), display=False)
        tex = attributes.get("data-equation-content") or attributes.get("data-latex") or alternative
        if not _TEX_SIGN.search(tex) and re.search(r"[^\W\d_]{4}", tex):
            return None  # a description, such as "Rendered by QuickLaTeX.com"
    elif len(alternative) > 2 and (
        alternative[0] == "$" == alternative[-1] or alternative[:2] in ("\\(", "\\[")
    ):  # LaTeX2HTML
        tex = alternative if alternative.strip("$") else ""
    else:
        return None
    return delimited_formula(tex, "display" in classes or "Dsp" in classes) or None
