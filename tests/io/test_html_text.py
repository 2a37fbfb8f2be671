import pytest
from hypothesis import given, strategies as st

from naively.io.html_text import html_text


@pytest.mark.parametrize(
    "markup",
    [
        '<div style="display:none">X</div>',
        "<DIV STYLE='color: red; DISPLAY : /* x */ None !important'><div>X</div><p>X</DIV>",
        "<span style=visibility:hidden>X</span>",
        "<p hidden>X<p>",
        '<span style="font-size:0">X<b>X</b></span>',
        '<span style="font-size: 1px">X</span>',
        '<span style="font: 0/0 a">X</span>',
        '<span style="opacity:0.0"><b style="opacity:1">X</b></span>',
        '<div style="max-height:0; overflow:hidden">X</div>',
        '<div style="position:absolute; left:-9999px">X</div>',
        '<font color="#FEFEFE">X</font>',
        '<b style="color: rgb(255, 255, 255)">X</b><b style="color:rgba(9,9,9,0.0)">X</b>',
        '<b style="display&#58;none">X</b>',
        '<span style="color:transparent">X</span>',
        '<table bgcolor=#123456><tr><td style="color:#123456">X</table>',
        '<style>/* a */ b, .k {display:none}</style><span class="j k">X</span>',
        "<style>@media print {b {color:red}} span#k {font-size:0}</style><span id=k>X</span>",
        '<div title="a>b" style="display:none">X</div>',
        '<b style="opacity:.0">X</b><b style="transform:scale(0)">X</b><iframe>X</iframe>',
        '<b style="clip:rect(0, 0, 0, 0)">X</b><b style="right:-999px">X</b>',
        '<b style="font-size:0.1em">X</b><b style="font-size:1%">X</b>',
        "<style>div  .k {display:none}</style><div><p><b class=k>X</b></p></div>",
        "<style>#a>p.j.k b {font-size:0}</style><div id=a><p class='k i j'><i><b>X</b></i></div>",
        "<style>body .k * {display:none}</style><p class=k><b>X</b></p>",
        "<style>p .k {display:none} .k {display:block}</style><p><b class=k>X</b></p>",
        "<style>.k {display:block} .j {display:none}</style><b class='j k'>X</b>",
        "<style><!-- p {color:red} --></style><style>.k {opacity:0}</style><b class=k>X</b>",
        "<style>b[class='k'] {display:none}</style><b class=k>X</b>",
        "<style>p > [data-a] {display:none}</style><p><b data-a=1>X</b></p>",
        "<style>@media screen {.j {color:red} .k {display:none}}</style><b class=k>X</b>",
        "<style media='screen'>.k {display:none}</style><b class=k>X</b>",
        '<font color=Snow>X</font><b style="color:hsl(0, 0%, 100%)">X</b>',
        '<b style="color:white; background:transparent">X</b>',
        "<title>X</title><template><b>X</b></template>",
    ],
)
def test_what_a_reader_cannot_see_is_left_out(markup):
    assert html_text(f"before {markup} after") == "before after"
    assert "X" in html_text(markup, hidden_too=True)


@pytest.mark.parametrize(
    "markup",
    [
        '<td style="font-size:0px"><div style="font-size:13px">X</div></td>',
        '<div style="visibility:hidden"><b style="visibility:visible">X</b></div>',
        '<img style="display:none">X',
        '<span title="display:none" class="hidden" aria-hidden="true">X</span>',
        '<span style="font-size:0.8em; opacity:0.5; margin-left:-10px; line-height:0">X</span>',
        '<div style="height:0">X</div>',
        "<body bgcolor=black text=white>X",
        '<body bgcolor=black><a href="x">X</a>',
        '<td background="sky.gif"><font color=white>X</font>',
        "<style>body {background:#000}</style><body><font color=white>X</font>",
        '<style>@media (max-width:9px) {.j {color:red} .k {display:none}}</style><p class="k">X',
        '<style>.k {display:none}</style><p class="k" style="display:block">X',
        "<style>div .k {display:none}</style><div></div><div class=k>X</div>",
        "<style>div > b {display:none}</style><div><p><b>X</b></p></div>",
        "<style>.j.k, b:hover, b[title] {display:none}</style><b class=k>X</b>",
        "<style>.k {display:none} p .k {display:block}</style><p><b class=k>X</b></p>",
        '<style media="print">b {display:none}</style><b>X</b>',
        '<style media="screen and (max-width:9px)">b {display:none}</style><b>X</b>',
        "<style>td[class=k] {background:#000}</style><td class=k><font color=white>X</font>",
        "<style>[class=j] {display:none}</style><b class='j k'>X</b>",
        "</div></b>X",
        "<p hidden><div>X</div>",
        '<b style="font-size:100%; transform:scale(0.9)" title="a>X',
    ],
)
def test_what_a_reader_can_see_stays(markup):
    assert html_text(markup) == "X"


def test_a_page_has_a_body_without_its_tag():
    markup = "<style>body {font-size:0} b {font-size:9px}</style><p>X<b>seen</b>"
    assert (html_text(markup), html_text(markup, hidden_too=True)) == ("seen", "Xseen")


PIECES = ["<", ">", "</", "<p", "</p>", "<style>", "</style>", "{", "}", "@", " style=", '"', "x"]


@given(st.lists(st.sampled_from([*PIECES, " hidden", "<!--", "&#" + "9" * 5000])).map("".join))
def test_hiding_only_takes_text_away(markup):
    assert len(html_text(markup)) <= len(html_text(markup, hidden_too=True))
