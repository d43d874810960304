"""The links and groups as GEXF 1.2, which Gephi and networkx read."""

import re
from collections.abc import Iterator
from xml.sax.saxutils import quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.models.grouping.communities import Communities, Links
from cofollow.models.grouping.placement import Placement

_OPENING = """<?xml version="1.0" encoding="UTF-8"?>
<gexf xmlns="http://www.gexf.net/1.2draft" xmlns:viz="http://www.gexf.net/1.2draft/viz"
  version="1.2">
<graph defaultedgetype="undirected" mode="static">
<attributes class="node" mode="static">
<attribute id="0" title="followers" type="long"/>
<attribute id="1" title="group" type="integer"/>
<attribute id="2" title="rank" type="integer"/>
</attributes>
<nodes>
"""
# With a backslash that would read as one of their escapes.
_NOT_IN_XML = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|\\(?=\\*[xu\x00-\x1f\ufffe\uffff])"
)
_BATCH_LINKS = 1 << 16
_SCALE = 20  # Gephi's usual nodes are about this wide


def to_gexf(
    accounts: Vocabulary,
    names: pa.Array | None,
    links: Links,
    found: Communities,
    layout: Placement,
) -> Iterator[bytes]:
    """In pieces, as the whole can take gigabytes."""
    ids = [_attribute(one) for one in accounts.ids.to_pylist()]
    labels = names.to_pylist() if names is not None else [None] * len(ids)
    sizes = 3 + 15 * np.sqrt(accounts.followers / accounts.followers.max(initial=1))
    columns = (accounts.followers, found.group + 1, found.rank + 1, layout.accounts * _SCALE, sizes)
    yield _OPENING.encode()
    for key, name, followers, group, rank, at, size in zip(
        ids, labels, *(one.tolist() for one in columns), strict=True
    ):
        membership = f'<attvalue for="1" value="{group}"/><attvalue for="2" value="{rank}"/>'
        yield (
            f"<node id={key} label={_attribute(name) if name else key}><attvalues>"
            f'<attvalue for="0" value="{followers}"/>{membership if group else ""}</attvalues>'
            f'<viz:position x="{at.real:.1f}" y="{at.imag:.1f}" z="0"/>'
            f'<viz:size value="{size:.1f}"/></node>\n'
        ).encode()
    yield b"</nodes>\n<edges>\n"
    spelt = pa.array(ids, pa.string())
    yield from (_edges(spelt, links, start) for start in range(0, len(links.a), _BATCH_LINKS))
    yield b"</edges>\n</graph>\n</gexf>\n"


def _edges(ids: pa.Array, links: Links, start: int) -> bytes:
    rows = np.arange(start, min(start + _BATCH_LINKS, len(links.a)))
    number, weight = (pa.array(one).cast(pa.string()) for one in (rows, links.weight[rows]))
    a, b = ids.take(links.a[rows]), ids.take(links.b[rows])
    parts = ('<edge id="', number, '" source=', a, " target=", b, ' weight="', weight, '"/>\n')
    return "".join(pc.binary_join_element_wise(*parts, "").to_pylist()).encode()


def _attribute(value: object) -> str:
    """XML cannot hold control characters at all, so they are spelt out."""
    return quoteattr(_NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], str(value)))
