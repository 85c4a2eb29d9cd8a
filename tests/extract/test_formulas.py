"""Formulas come out as TeX, once, whatever wrote them into the page."""

import pytest
from markdown_it import MarkdownIt

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import html_to_markdown

SQUARE = "<msup><mi>r</mi><mn>2</mn></msup>"
ANNOTATED = f'<math><semantics>{SQUARE}<annotation encoding="application/x-tex">r^{{2}}</annotation></semantics></math>'


def raw(page):
    return html_to_markdown(page, "https://site.example/", "raw")


def stack(*levels):
    spans = "".join(
        f'<span style="top:{top}em"><span class=pstrut></span><span>{text}</span></span>'
        for top, text in levels
    )
    return f"<span class=vlist-t><span class=vlist-r><span class=vlist>{spans}</span></span></span>"


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse"])
@pytest.mark.parametrize(
    "markup",
    [
        "$r^{2}$",
        r"\(r^{2}\)",
        "$latex r^{2}$",
        "[latex]r^{2}[/latex]",
        ANNOTATED,
        f"<math>{SQUARE}</math>",
        f'<math alttext="r squared">{SQUARE}</math>',
        f"<span class=katex><span class=katex-mathml>{ANNOTATED}</span><span class=katex-html>r2</span></span>",
        f"<span class=katex><span class=katex-html><span>r</span>"
        f"<span class=msupsub>{stack((-3.06, 2))}</span></span></span>",
        '<script type="math/tex">r^{2}</script>',
        f'<script type="math/mml"><math>{SQUARE}</math></script>',
        "<span class=MathJax_Preview>r2</span><span class=MathJax><nobr>r2</nobr>"
        f'<math>{SQUARE}</math></span><script type="math/tex">r^{{2}}</script>',
        f'<span class=MathJax data-mathml="<math>{SQUARE}</math>">r2</span>',
        f"<mjx-container class=MathJax><mjx-math>r2</mjx-math><mjx-assistive-mml><math>{SQUARE}</math></mjx-container>",
        "<mjx-container class=MathJax><mjx-math><mjx-msup><mjx-mi><mjx-c class=mjx-c1D45F></mjx-mi>"
        "<mjx-script><mjx-mn><mjx-c class=mjx-c32></mjx-container>",
        "<mjx-container class=MathJax><svg><g data-mml-node=msup><g data-mml-node=mi><use data-c=1D45F /></g>"
        "<g data-mml-node=mn><use data-c=32 /></g></g></svg></mjx-container>",
        f'<span class=mwe-math-element><span style="display:none">{ANNOTATED}</span><img alt="r^{{2}}"></span>',
        r'<span class=mwe-math-element><img class=mwe-math-fallback-image-inline alt="{\displaystyle r^{2}}"></span>',
        r'<span class="math inline">\(r^{2}\)</span>',
        '<span class="math inline">r^{2}</span>',
        '<span class=ztext-math data-tex="r^{2}">r2</span>',
        '<img class=math src=a.png alt="r^{2}">',
        '<img src="/latex.php?latex=r%5E%7B2%7D&bg=fff">',
        r'<img src="https://latex.codecogs.com/png.image?\dpi{110}&space;r^{2}">',
    ],
)
def test_every_generator_gives_the_same_formula(markup, extractor):
    page = f"<p>The area grows as {markup} does.</p>"
    assert html_to_markdown(page, "", extractor) == "The area grows as $r^{2}$ does."


@pytest.mark.parametrize(
    "markup",
    [
        "$$a_{1}*b$$",
        "\\[<br>a_{1}*b<br>\\]",
        '<script type="math/tex; mode=display">% <![CDATA[\na_{1}*b %]]></script>',
        "<math display=block><msub><mi>a</mi><mn>1</mn></msub><mo>∗</mo><mi>b</mi></math>",
        '<div class="math notranslate">\\[a_{1}*b % a remark\n\\]</div>',
    ],
)
def test_a_displayed_formula_is_a_paragraph(markup):
    assert raw(f"<div>So {markup} holds.</div>") == "So\n\n$$a_{1}*b$$\n\nholds."


@pytest.mark.parametrize(
    ("mathml", "tex"),
    [
        (
            "<mn>2.5</mn><mo>×</mo><msup><mn>10</mn><mrow><mo>−</mo><mn>3</mn></mrow></msup>",
            r"2.5\times 10^{-3}",
        ),
        ("<mn>3</mn><mfrac><mn>1</mn><mi>π</mi></mfrac>", r"3\frac{1}{\pi}"),
        ("<mroot><mi>x</mi><mn>3</mn></mroot><msqrt><mn>2</mn><mi>y</mi></msqrt>", r"\sqrt[3]{x}\sqrt{2y}"),
        (
            "<munderover><mo>∑</mo><mi>i</mi><mi>n</mi></munderover><mi>sin</mi><mi>x</mi>",
            r"\sum_{i}^{n}\sin x",
        ),
        ("<mover><mi>v</mi><mo>→</mo></mover><mtext>if 5%</mtext>", r"\vec{v}\text{if 5\%}"),
        ("<mmultiscripts><mi>C</mi><mprescripts/><none/><mn>14</mn></mmultiscripts>", "{}^{14}C"),
        ("<mfenced open='{' close='}'><mn>1</mn><mn>2</mn></mfenced>", r"\{1,2\}"),
        (
            "<mtable><mtr><mtd>1</mtd><mtd>2</mtd></mtr><mtr><mtd>3</mtd></mtr></mtable>",
            r"\begin{matrix}1 & 2 \\ 3\end{matrix}",
        ),
        ("<apply><power/><apply><plus/><ci>a</ci><cn>1</cn></apply><cn>2</cn></apply>", "(a+1)^{2}"),
        ("<mn>12</mn><mo>\u2062</mo><mn>3</mn>", r"12\cdot 3"),
        ("<msup><mi>a</mi></msup>", "a^{}"),
    ],
)
def test_mathml_keeps_its_structure(mathml, tex):
    assert raw(f"<math>{mathml}</math>") == f"${tex}$"


def test_mathml_may_have_a_prefix():
    assert raw("<m:math><m:msub><m:mi>a</m:mi><m:mn>1</m:mn></m:msub></m:math>") == "$a_{1}$"


def test_katex_draws_the_denominator_first():
    fraction = stack((-2.6, 4), (-3.2, ""), (-3.4, 3))
    assert raw(f"<span class=katex><span class=katex-html><span class=mfrac>{fraction}") == r"$\frac{3}{4}$"


def test_an_environment_needs_no_dollar_signs():
    tex = r"\begin{align*} a &= b_{1} \\ c &= \begin{cases} 1 \end{cases} \end{align*}"
    assert raw(f"<p>{tex}</p>") == f"$${tex}$$"


@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("From $5* to $10*", r"From $5\* to $10\*"),
        ("$5*-$6", r"$5\*-$6"),
        ("It costs $5, and $x_{1}*y$ more", "It costs $5, and $x_{1}*y$ more"),
        ("20$ [net] or 30$", r"20$ \[net\] or 30$"),
        ("Prices: $$ [cheap] to $$$", r"Prices: $$ \[cheap\] to $$$"),
        ("$HOME/*:$PATH", r"$HOME/\*:$PATH"),
        (r"see \[the notes\]", r"see \\\[the notes\\\]"),
        ("<code>$a_{1}</code> * <code>$b</code>", r"`$a_{1}` \* `$b`"),
        ("<span class=math>Algebra and geometry</span>", "Algebra and geometry"),
        ('<img class=latex alt="Latex gloves">Gloves', "Gloves"),
    ],
)
def test_prices_and_other_text_are_not_formulas(text, markdown):
    assert raw(f"<p>{text}</p>") == markdown


def test_a_formula_cannot_smuggle_markup():
    page = r"<p>$\alpha &lt;img src=x onerror=y&gt; &lt;/p&gt; [a](javascript:b)$ and $a&lt;b$</p>"
    rendered = MarkdownIt().render(raw(page))
    assert rendered.count("<") == 2
    assert raw(page).endswith("$a<b$")


def test_a_formula_does_not_break_a_table():
    assert raw("<table><tr><th>$|x|_{1}$<th>b</table>").startswith(r"| $\|x\|_{1}$ | b |")


def test_a_formula_nested_past_the_limit_is_refused():
    with pytest.raises(UnreadableError, match="formula nests"):
        raw("<math>" + "<mrow>" * 200 + "<mi>x")


@pytest.mark.parametrize("extractor", ["raw", "resiliparse"])
@pytest.mark.parametrize(
    ("markup", "markdown"),
    [
        ("x<sup>2</sup> + 2<sup>n+1</sup> + a<sub>ij</sub>", "x^2 + 2^{n+1} + a_ij"),
        ("H<sub>2</sub>O, <sup>14</sup>C and x<sup>2</sup>y", "H₂O, ^{14}C and x^{2}y"),
        ("a<sub>n+1</sub> and 10<sup><span>6</span></sup>", "a_{n+1} and 10^6"),
        ("the 2<sup>nd</sup> Acme<sup>®</sup>", "the 2nd Acme®"),
        ("3<sup>1</sup>/<sub>2</sub> cups", "3 1/2 cups"),
        ('10<span style="vertical-align:super">6</span>', "10^6"),
    ],
)
def test_scripts_do_not_fuse_with_their_base(markup, markdown, extractor):
    assert html_to_markdown(f"<p>{markup}</p>", "", extractor) == markdown


def test_a_raised_e_ends_an_ordinal_only_in_french():
    assert raw("<html lang=fr><p>le 2<sup>e</sup>") == "le 2e"
    assert raw("<html lang=en><p>2<sup>e</sup>") == "2^e"


def svg(name, *children, y=0):
    return f'<g data-mml-node={name} transform="translate(9,{y})">{"".join(children)}</g>'


SUM = svg("mo", "<use data-c=2211></use>")
LOWER, UPPER = svg("mn", "<use data-c=31></use>", y=-285), svg("mn", "<use data-c=39></use>", y=477)


@pytest.mark.parametrize(
    ("markup", "markdown"),
    [
        (r"<span class=arithmatex>\(Loss(x)\)</span>", "$Loss(x)$"),
        ("<span class=math-container>$ speed $</span>", "$speed$"),
        ("<span class=math-container>Algebra</span>", "Algebra"),
        ("<div class=math-container>$x^2$ is the area</div>", "$x^2$ is the area"),
        ("<div class=math-container>$$a=b$$ for all</div>", "$$a=b$$\n\nfor all"),
        (r"<span class=arithmatex>\(x^2\) is the area</span>", "$x^2$ is the area"),
        (
            r"<span class=math-container>\begin{align}a=b\end{align}</span>",
            r"$$\begin{align}a=b\end{align}$$",
        ),
        (r"<span class=math-container>\frac{a}{b}</span>", r"$\frac{a}{b}$"),
        (r"<div class=math-container>\begin{CD}a\end{CD}</div>", r"$$\begin{CD}a\end{CD}$$"),
        ("Use $ x = 5 and $ y", "Use $ x = 5 and $ y"),
        ("If $ a * b = c $ then", "If $a * b = c$ then"),
        ("5 $ x 2 = 10 $ in all", "5 $ x 2 = 10 $ in all"),
        ("<math><menclose notation=radical><mn>25</mn></menclose></math>", r"$\sqrt{25}$"),
        ("<math><mn>5</mn><menclose><mn>125</mn></menclose></math>", r"$5\overline{)125}$"),
        (
            "<math><mstack><mn>4</mn><msline/><mn>7</mn></mstack></math>",
            r"$\begin{array}{r}4 \\ 7\end{array}$",
        ),
        *(
            (f"<mjx-container class=MathJax><svg>{svg('munderover', SUM, *limits)}</svg>", r"$\sum_{1}^{9}$")
            for limits in ((LOWER, UPPER), (UPPER, LOWER))
        ),
        (
            "<span class=katex><span class=katex-html><span>1</span>"
            "<span class=mspace style='margin-right:1em'></span><span>2</span></span></span>",
            r"$1\,2$",
        ),
        (
            f"<span class=katex><span class=katex-html><span class=munder>{stack((-1.5, 2), (-3, 11))}",
            r"$\underset{2}{11}$",
        ),
    ],
)
def test_less_common_markup_gives_no_false_formula(markup, markdown):
    assert raw(markup) == markdown
