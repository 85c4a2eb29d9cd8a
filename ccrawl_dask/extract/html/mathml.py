"""Converting MathML to TeX, for formulas that do not carry their TeX source."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, field

from selectolax.lexbor import LexborNode

from ccrawl_dask.errors import UnreadableError

MAX_FORMULA_DEPTH = 100


def _pairs(listed: str) -> dict[str, str]:
    return {pair[0]: "\\" + pair[1:] for pair in listed.split()}


_COMMANDS = _pairs(
    "αalpha βbeta γgamma δdelta ϵepsilon εvarepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa λlambda μmu "
    "µmu νnu ξxi πpi ρrho σsigma ςvarsigma τtau υupsilon ϕphi φvarphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta "
    "ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega ×times ÷div ±pm ∓mp ⋅cdot ·cdot ∘circ ≤leq ≥geq ≠neq "
    "≈approx ≡equiv ∼sim ≃simeq ≅cong ∝propto ≪ll ≫gg ∞infty ∂partial ∇nabla ∑sum ∏prod ∫int ∬iint ∭iiint "
    "∮oint ∈in ∉notin ∋ni ⊂subset ⊆subseteq ⊃supset ⊇supseteq ∪cup ∩cap ⋃bigcup ⋂bigcap ∅emptyset ∀forall "
    "∃exists ¬neg ∧wedge ∨vee ⊕oplus ⊗otimes ⊥perp ∥parallel ∣mid ∠angle →to ←leftarrow ↔leftrightarrow "
    "⇒Rightarrow ⇐Leftarrow ⇔Leftrightarrow ↦mapsto ⇌rightleftharpoons …ldots ⋯cdots ⋮vdots ⋱ddots ⟨langle "
    "⟩rangle ⌊lfloor ⌋rfloor ⌈lceil ⌉rceil ℏhbar ℓell ∖setminus †dagger ‖| \ue020not \\backslash {{ }} %% ## && $$ __"
)
_SYMBOLS = str.maketrans(
    {symbol: command + " " if command[-1].isalpha() else command for symbol, command in _COMMANDS.items()}
    | {"−": "-", "∗": "*", "′": "'", "″": "''", "\xa0": " ", "^": r"\hat{}", "~": r"\sim "}
    | dict.fromkeys("\u2061\u2063\u2064\u200b", "")  # invisible operators
)
_TEXT_SIGNS = re.compile(r"[{}%#&$_]")
_ACCENTS_ABOVE = _pairs(
    "^hat ˆhat \u0302hat ~tilde ˜tilde \u0303tilde ¯overline ‾overline ―overline –overline _overline \u0304bar ˉbar "
    "\u0305overline →vec \u20d7vec ˙dot .dot \u0307dot ¨ddot \u0308ddot ˇcheck ˘breve ⏞overbrace"
)
_ACCENTS_BELOW = _pairs("_underline ¯underline ‾underline ―underline \u0332underline ⏟underbrace")
_FUNCTION = re.compile(
    "arc(?:cos|sin|tan)|(?:cos|cot|sin|tan)h?|arg|csc|de[gt]|dim|exp|gcd|"
    "inf|ker|l[gn]|lim(?:inf|sup)?|log|max|min|sec|sup"
)
_TAKES_LIMITS = re.compile(
    r"\\(?:sum|prod|i+nt|oint|big\w+|lim\w*|max|min|sup|inf|(?:over|under)brace\{.*) ?"
)
_FONTS = {
    "bold": "mathbf",
    "bold-italic": "boldsymbol",
    "double-struck": "mathbb",
    "script": "mathcal",
    "fraktur": "mathfrak",
}
_ONE_TOKEN = re.compile(r"[\d.]+|.|\\[a-zA-Z]+ ?(?:\{[^{}]*\})?")
_NEEDLESS_SPACE = re.compile(r"(\\[a-zA-Z]+) (?=[^\w ]|_|$)")
_INVISIBLE_TIMES = "\u2062"
_TIMES_BETWEEN_DIGITS = re.compile(rf"(?<=\d){_INVISIBLE_TIMES}(?=\d)")
_TOKENS = frozenset({"mi", "mn", "mo", "mtext", "ms", "ci", "cn", "csymbol", "#text"})
_UNSEEN = frozenset({"annotation", "annotation-xml", "mphantom", "script", "style"})
# Content MathML names operations and leaves their layout to the reader.
_INFIX = {"plus": "+", "minus": "-", "times": r"\times ", "eq": "=", "lt": "<", "gt": ">"} | {
    name: rf"\{name} " for name in ("neq", "leq", "geq", "approx", "in")
}


@dataclass
class Element:
    """A MathML element, apart from the DOM, so that other markup can be converted through it too."""

    name: str
    children: list[Element] = field(default_factory=list)
    text: str = ""
    attributes: dict[str, str | None] = field(default_factory=dict)


def mathml_to_tex(math: LexborNode) -> str:
    """The TeX for the content of a `<math>` element."""
    return to_tex(Element("mrow", _children(math, 0)))


def to_tex(element: Element) -> str:
    """The TeX for an element."""
    tex = _TIMES_BETWEEN_DIGITS.sub(r"\\cdot ", _tex(element)).replace(_INVISIBLE_TIMES, "")
    return _NEEDLESS_SPACE.sub(r"\1", tex).strip()


def check_depth(depth: int) -> None:
    """Refuse a formula that nests too deeply to convert."""
    if depth > MAX_FORMULA_DEPTH:
        raise UnreadableError("too_complex", f"a formula nests more than {MAX_FORMULA_DEPTH} elements deep")


def _children(node: LexborNode, depth: int) -> list[Element]:
    check_depth(depth)
    children = []
    for child in node.iter(include_text=True):
        if child.is_text_node:
            if text := (child.text_content or "").strip():
                children.append(Element("#text", text=text))
        elif child.is_element_node:
            name = (child.tag or "").rpartition(":")[2]
            if name in _TOKENS:
                children.append(Element(name, text=child.text(), attributes=child.attributes))
            elif name in _UNSEEN:
                children.append(Element("mrow"))  # it still takes its place among a parent's arguments
            elif name in ("mspace", "none", "mprescripts", "msline"):
                # The HTML parser does not close <mml:none/>, so its siblings arrive as its children.
                children += [Element(name), *_children(child, depth + 1)]
            else:
                children.append(Element(name, _children(child, depth + 1), attributes=child.attributes))
    return children


def _tex(element: Element) -> str:
    name, children, attributes = element.name, element.children, element.attributes
    if name in _TOKENS:
        return _token(element)
    arguments = [_tex(child) for child in children]
    first, second, third = [*arguments[:3], "", "", ""][:3]
    row = "".join(arguments)
    match name:
        case "msup" if second and not second.strip("'"):
            return _base(first) + second
        case "msup":
            return f"{_base(first)}^{{{second}}}"
        case "msub":
            return f"{_base(first)}_{{{second}}}"
        case "msubsup":
            return f"{_base(first)}_{{{second}}}^{{{third}}}"
        case "sup" | "sub":
            return f"{'^' if name == 'sup' else '_'}{{{row}}}"
        case "mfrac" if re.fullmatch(r"0(?:\.0*)?[a-z]*", attributes.get("linethickness") or ""):
            return rf"{{{first} \atop {second}}}"
        case "mfrac":
            return rf"\frac{{{first}}}{{{second}}}"
        case "msqrt":
            return rf"\sqrt{{{row}}}"
        case "mroot":
            return rf"\sqrt[{second}]{{{first}}}"
        case "mover" | "munder" if len(children) > 1:
            return _stacked(first, children[1], second, above=name == "mover")
        case "munderover" if _TAKES_LIMITS.fullmatch(first):
            return f"{first}_{{{second}}}^{{{third}}}"
        case "munderover":
            return rf"\overset{{{third}}}{{\underset{{{second}}}{{{first}}}}}"
        case "mmultiscripts":
            return _multiscripts(children, arguments)
        case "mfenced":
            return _fenced(attributes, arguments)
        case "mtable":
            return r"\begin{matrix}" + r" \\ ".join(arguments) + r"\end{matrix}"
        case "mtr":
            return " & ".join(arguments)
        case "mlabeledtr":
            return " & ".join(arguments[1:]) + rf" \qquad {first}"
        case "menclose" if "strike" in (attributes.get("notation") or ""):
            return rf"\cancel{{{row}}}"
        case "menclose" if attributes.get("notation") == "top":
            return rf"\overline{{{row}}}"
        case "menclose" if attributes.get("notation") == "radical":
            return rf"\sqrt{{{row}}}"
        case "menclose" if attributes.get("notation", "longdiv") == "longdiv":
            return rf"\overline{{){row}}}"
        case "menclose" if "box" in (attributes.get("notation") or ""):
            return rf"\boxed{{{row}}}"
        case "mstack" | "mlongdiv":
            return r"\begin{array}{r}" + r" \\ ".join(filter(None, arguments)) + r"\end{array}"
        case "mspace":
            return r"\,"
        case "maction":
            return first
        case "apply" if children:
            return _applied(children, arguments)
    return row


def _token(element: Element) -> str:
    text = element.text.strip()
    if element.name in ("mtext", "ms"):
        if not text:
            return r"\," if element.text else ""
        return r"\text{" + _TEXT_SIGNS.sub(r"\\\g<0>", element.text.replace("\\", "/")) + "}"
    if _FUNCTION.fullmatch(text):
        return f"\\{text} "
    tex = text if text.isascii() else "".join(map(_plain_letter, text))
    tex = tex.translate(_SYMBOLS)
    if font := _FONTS.get(element.attributes.get("mathvariant") or ""):
        return rf"\{font}{{{tex}}}"
    if element.name == "mi" and len(text) > 1 and text.isascii() and text.isalpha():
        return rf"\mathrm{{{tex}}}"
    return tex


def _plain_letter(letter: str) -> str:
    """Unicode's mathematical italic letters are TeX's ordinary ones. Its other alphabets stay as they are."""
    is_italic = letter == "ℎ" or unicodedata.name(letter, "").startswith("MATHEMATICAL ITALIC")
    return unicodedata.normalize("NFKC", letter) if is_italic else letter


def _base(tex: str) -> str:
    is_bracketed = tex[:1] in ("(", "[") and tex[-1] in ")]"
    return tex if is_bracketed or _ONE_TOKEN.fullmatch(tex) else f"{{{tex}}}"


def _stacked(base: str, script: Element, tex: str, above: bool) -> str:
    while len(script.children) == 1:
        script = script.children[0]
    if accent := (_ACCENTS_ABOVE if above else _ACCENTS_BELOW).get(script.text.strip()):
        return f"{accent}{{{base}}}"
    if _TAKES_LIMITS.fullmatch(base):
        return f"{base}{'^' if above else '_'}{{{tex}}}"
    return rf"\{'overset' if above else 'underset'}{{{tex}}}{{{base}}}"


def _multiscripts(children: list[Element], arguments: list[str]) -> str:
    """Pairs of a subscript and a superscript follow the base; those after `<mprescripts>` precede it."""

    def scripts(pairs: list[str]) -> str:
        return "".join(f"{'_^'[place % 2]}{{{tex}}}" for place, tex in enumerate(pairs) if tex)

    split = next(
        (place for place, child in enumerate(children) if child.name == "mprescripts"), len(arguments)
    )
    before = scripts(arguments[split + 1 :])
    return ("{}" + before if before else "") + _base("".join(arguments[:1])) + scripts(arguments[1:split])


def _fenced(attributes: dict[str, str | None], arguments: list[str]) -> str:
    opening, closing = attributes.get("open", "(") or "", attributes.get("close", ")") or ""
    separator = (attributes.get("separators", ",") or "").strip()[:1].translate(_SYMBOLS)
    return opening.translate(_SYMBOLS) + separator.join(arguments) + closing.translate(_SYMBOLS)


def _applied(children: list[Element], arguments: list[str]) -> str:
    """An operation of content MathML, with brackets around the operands that are operations themselves."""
    operator = children[0].name
    is_relation = operator in _INFIX and operator not in ("plus", "minus", "times")
    operands = [
        f"({tex})" if child.name == "apply" and not is_relation else tex
        for child, tex in zip(children[1:], arguments[1:], strict=True)
    ]
    if operator in _INFIX:
        return _INFIX[operator] + operands[0] if len(operands) == 1 else _INFIX[operator].join(operands)
    if operator == "power" and len(operands) == 2:
        return f"{_base(operands[0])}^{{{arguments[2]}}}"
    if operator == "divide" and len(operands) == 2:
        return rf"\frac{{{arguments[1]}}}{{{arguments[2]}}}"
    return (arguments[0] or rf"\operatorname{{{operator}}}") + f"({','.join(arguments[1:])})"
