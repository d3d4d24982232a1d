"""LaTeX as MathML that holds no link, style or markup of the user's."""

import re
from html import escape, unescape
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

_ACTIVE = re.compile(r"href|src|style$|^on|class|^id$|background|xmlns")


def _serialised(node: Element) -> str:
    # The library leaves entities in the text, and its own serialiser unescapes the user's < too.
    text = unescape(node.text or "")
    if node.tag == "mtext":
        text = re.sub(r"\\([_&%#${}])", r"\1", text)
    if not re.fullmatch("m[a-z]+|none", node.tag) or re.search(r"\\[A-Za-z]", text):
        raise ValueError("unknown command")
    kept = {k: v for k, v in node.attrib.items() if k == "displaystyle" or not _ACTIVE.search(k)}
    attributes = "".join(f' {key}="{escape(value)}"' for key, value in kept.items())
    return f"<{node.tag}{attributes}>{escape(text)}{''.join(map(_serialised, node))}</{node.tag}>"


def formula(latex: str, text: str) -> str:
    """`text` is shown where there is no LaTeX, or it cannot be typeset."""
    try:
        body = _serialised(convert_to_element(latex, display="block")) if latex else ""
    except Exception:  # The library's errors have no common base.
        body = ""
    return f'<div class="formula">{body or escape(text)}</div>'
