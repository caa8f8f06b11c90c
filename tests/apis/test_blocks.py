import pytest

from coldspot.apis import blocks
from coldspot.apis.content import content_block, result_block
from coldspot.model.calls import block

SIGNED = "https://me:secret@files.example/a.png?X-Amz-Signature=secret"


@pytest.mark.parametrize(
    "image",
    [
        lambda url: {"type": "image_url", "image_url": {"url": url}},
        lambda url: {"type": "input_image", "image_url": url},
        lambda url: {"type": "image", "source": {"type": "url", "url": url}},
    ],
)
def test_an_image_is_named_by_its_url_without_the_signature(image):
    one, other = (content_block("user", image(SIGNED + end)) for end in "12")
    assert one is not other
    assert one.tag == other.tag == "https://files.example/a.png"
    for text in (one.text, result_block(["Seen:", image(SIGNED)], "t").text):
        assert "https://files.example/a.png" in text
        assert "secret" not in text
    assert content_block("user", image("data:image/png;base64,AAAA")).tag == ""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('Hi {"b": 1.10, "a": "\\u00e9"}, ["x", "y"]', 'Hi {"a":"é","b":1.10}, ["x", "y"]'),
        (' ["x", {"b": 1, "a": 2}]', ' ["x",{"a":2,"b":1}]'),
        ('{"r": "{\\"b\\": 1, \\"a\\": 2}"}', '{"r":"{\\"a\\":2,\\"b\\":1}"}'),
        ('[error]\n{"b": 1, "a": NaN}', '[error]\n{"a":NaN,"b":1}'),
        ('{"b": 1, "b": 2}', '{"b": 1, "b": 2}'),
        ('{"b": 1, "a": ...}', '{"b": 1, "a": ...}'),
    ],
)
def test_json_in_text_gets_one_spelling_and_loses_nothing(old, new):
    assert blocks.sorted_keys(block("text", "user", old)) is block("text", "user", new)


def test_tools_and_calls_are_sorted_below_their_envelope():
    tool = blocks.tool({"name": "f", "description": "d", "p": {"b": {"z": 1, "y": 2}, "a": 3}}, "p")
    expected = '{"name":"f","description":"d","schema":{"a":3,"b":{"y":2,"z":1}}}'
    assert blocks.sorted_keys(tool) is block("tool", "tools", expected, "f")
    call = blocks.tool_use("f", '{"b": 1, "a": 2}', "t")
    assert blocks.sorted_keys(call) is blocks.tool_use("f", '{"a":2,"b":1}', "t")
