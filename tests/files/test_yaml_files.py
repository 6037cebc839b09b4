from typing import Literal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from ipad_sim.core.errors import InputError
from ipad_sim.io.yaml_files import Document, read_yaml


class Part(Document):
    size: int = 1
    colour: Literal["red", "green"] = "red"


class Sample(Document):
    tokens: list[str] = []  # noqa: RUF012 - pydantic copies defaults
    rate: float | None = 0.0
    parts: tuple[Part, ...] = ()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("yaml") / "a é.yaml"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_yaml(path, Sample)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_field_decides_what_a_scalar_means(read, encoding):
    sample = read("tokens: [0123, 12e45, no, é, 'null']\r\nrate: 1e-4\r\n".encode(encoding))
    assert sample == Sample(tokens=["0123", "12e45", "no", "é", "null"], rate=1e-4)


def test_aliases_merges_and_null(read):
    sample = read("rate:\nparts:\n- &big {size: 9}\n- {<<: *big, colour: green}")
    assert sample == Sample(rate=None, parts=(Part(size=9), Part(size=9, colour="green")))


def test_the_first_of_several_merged_mappings_wins(read):
    text = "parts:\n- &a {size: 2}\n- &b {size: 3, colour: green}\n- {<<: [*a, *b]}"
    assert read(text).parts[2] == Part(size=2, colour="green")


def test_an_alias_may_be_used_often(read):
    assert read(f"tokens: [&a x{', *a' * 5000}]").tokens == ["x"] * 5001


def test_a_file_may_state_its_format(read):
    assert read("---\nformat_version: 1\nrate: 2\n---\n") == Sample(rate=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("parts: [{colour: reed}]", "colour cannot be 'reed'. Did you mean 'red'?"),
        ("parts: []", "parts has 0 items, and needs at least 1."),
    ],
)
def test_a_list_is_called_too_short_only_if_it_is(tmp_path, text, cause):
    class Whole(Document):
        parts: tuple[Part, ...] = Field(min_length=1)

    (path := tmp_path / "whole.yaml").write_text(text)
    with pytest.raises(InputError) as error:
        read_yaml(path, Whole)
    assert str(error.value) == f"{path}:1: {cause}"


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("parts:\n- size: 2\n- szie: 3", r"yaml:3: unknown key 'szie'. Did you mean 'size'\?"),
        ("parts:\n- colour: Gren", r":2: colour cannot be 'Gren'. Did you mean 'green'\?"),
        ("\nrate: fast", ":2: rate: .*number.*'fast'"),
        ("rate: nan", "finite"),
        ("rate: 1\nrate: 2", ":2: .*the key 'rate' is given twice"),
        ("parts:\n- {<<: {}, size: 1, size: 2}", "given twice"),
        ("# nothing", "is empty"),
        ("- a", "should hold `key: value`"),
        ("rate: 1\n---\nrate: 2", "several"),
        ("rate: 1\ntokens: [a", "not valid YAML"),
        ("tokens: [é]".encode("cp1252"), "Save it as UTF-8"),
        ("parts:\n\t- size: 1", ":2: .*plain spaces"),
        ("tokens: &a [*a]", "should be a valid string"),
        pytest.param(BOMB, "limit of 8 MiB", id="aliases"),
        pytest.param(
            f"tokens: [&a {'x' * 10**6}{', *a' * 9}]", "limit of 8 MiB", id="aliased text"
        ),
        ("novel: 1\nformat_version: 2", "Upgrade ipad-drive"),
        pytest.param("[" * 30 + "]" * 30, "deeper than the limit", id="nesting"),
        pytest.param("[" * 100_000, "nest", id="endless nesting"),
        pytest.param("#" * (9 << 20), "limit of 8 MiB", id="size"),
    ],
)
def test_refusals_name_the_line_and_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@given(st.lists(st.text()))
def test_any_text_survives(read, tokens):
    assert read(yaml.safe_dump({"tokens": tokens})).tokens == tokens


@given(st.text("tokens:[]{}-&*<, \n'\"?!|"))
def test_noise_is_read_or_refused(read, text):
    try:
        assert isinstance(read(text), Sample)
    except InputError as error:
        assert "a é.yaml" in str(error)
