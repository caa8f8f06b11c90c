import re
from pathlib import Path

import pytest
from msgspec.structs import astuple
from pytest import approx

from coldspot.model.calls import Call, InputError, Route
from coldspot.providers import Catalog, Config, load_config

TESTS = Path(__file__).parents[1]
STORED = TESTS / "stored" / "config-v1.toml"
ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3"


@pytest.fixture
def configured(tmp_path):
    def catalog(text):
        path = tmp_path / "coldspot.toml"
        path.write_text(text, encoding="utf-8")
        return Catalog(load_config(path))

    return catalog


def usd(catalog, model, tokens=5000, **route):
    """Input, read, write, long write, output."""
    rates = catalog.rates(Call("log", 1, model, Route(**route), time=1_798_000_000), tokens)
    return rates and approx([rate * 1e6 for rate in astuple(rates)])


def test_a_config_of_version_1_opens():
    catalog = Catalog(load_config(STORED))

    assert usd(catalog, "acme-large") == [1, 0.1, 1.2, 1.8, 4]
    assert usd(catalog, "claude-opus-5-5") == [3.5, 0.19, 4.75, 7.6, 19]
    assert usd(catalog, "claude-opus-5-6", speed="fast") == [6.4, 0.32, 8, 12.8, 32]
    assert usd(catalog, "global.anthropic.claude-haiku-4-5") == [0.88, 0.088, 1.1, 1.76, 4.4]
    assert catalog.rules("support-bot", Route()).model == "gpt-5.6-terra"
    [exemption] = catalog.config.exemptions
    assert (exemption.cause, exemption.path) == ("tools_changed", "tools*")


def test_a_bom_and_crlf_change_nothing(tmp_path):
    path = tmp_path / "windows.toml"
    path.write_text(STORED.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_config(path) == load_config(STORED)


def test_the_default_file_is_optional_and_a_named_one_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config(None) == Config()
    with pytest.raises(InputError, match=r"coldspot\.toml: No such file"):
        load_config("coldspot.toml")
    Path("coldspot.toml").write_text("discount = 0.5")
    assert load_config(None).discount == 0.5


def test_an_own_price_takes_modifiers_and_long_context_as_a_list_price_does(configured):
    catalog = configured('[models."Claude-Haiku-5.5"]\ninput = 0.08')
    assert usd(catalog, "claude-haiku-5-5") == [0.08, 0.01, 0.125, 0.2, 0.5]
    assert usd(catalog, "claude-haiku-5-5", 150_000, tier="batch") == [
        0.2,
        0.025,
        0.3125,
        0.5,
        1.25,
    ]


def test_a_free_write_follows_an_own_input_price(configured):
    assert usd(configured('[models."gpt-4o"]\ninput = 2'), "gpt-4o") == [2, 1.25, 2, 2, 10]


def test_a_new_model_takes_the_rules_of_another_but_not_its_price(configured):
    text = '[models."acme"]\nlike = "claude-haiku-4-5"\n'
    assert configured(text).rules("acme", Route()).minimum == 4096
    assert usd(configured(text), "acme") is None
    assert usd(configured(text + "input = 2\noutput = 6"), "acme") == [2, 0.2, 2.5, 4, 6]


@pytest.mark.parametrize("logged", [ARN, ARN.replace("/", "%2F"), f"bedrock/converse/{ARN}"])
def test_an_aliased_arn_stays_on_bedrock(configured, logged):
    catalog = configured(f'[aliases]\n"{ARN}" = "us.anthropic.claude-opus-5-5"')
    assert catalog.rules(logged, Route()).provider == "bedrock"
    assert usd(catalog, logged) == [4.4, 0.22, 5.5, 8.8, 22]
    assert usd(catalog, ARN.replace("a1", "z9")) is None


def test_an_aliased_deployment_gets_the_models_own_price(configured):
    catalog = configured('[aliases]\nProd = "gpt-4o"\n[models."gpt-4o"]\ndiscount = 0.5')
    assert usd(catalog, "azure/prod") == [1.25, 0.625, 1.25, 1.25, 5]


@pytest.mark.parametrize(
    ("model", "route"),
    [
        ("claude-opus-9-20270101", {}),
        ('acme/Odd "näme" 😀\\', {}),
        (ARN, {"api": "converse"}),
        ("claude-opus-5-6", {"speed": "fast"}),
    ],
)
def test_the_hint_prices_the_model_once_filled_in(configured, model, route):
    assert usd(Catalog(), model, **route) is None
    hint = Catalog().unpriced_hint(model, [Call("log", 1, model, Route(**route))])
    with pytest.raises(InputError):
        configured(hint)
    assert usd(configured(hint.replace("...", "2")), model, **route) is not None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("discont = 0.1", "unknown field `discont`.*top-level keys"),
        ("discount = 15", "0.15 for 15%"),
        ("version = 2", "reads version 1"),
        ('[models."a"]\ninput = -1', '>= 0.*models."a".input'),
        ('[models."a"]\ninput = nan', 'models."a".input'),
        ('[models."a"]\ninput = "3"', 'got `str`.*models."a".input'),
        ('[models."a"]\ncache_read = 3', "unknown field `cache_read`.*takes input, read"),
        ('[models."a"]\nlike = "opus"', "'opus' is no model"),
        ("[models.gpt-5.6]\ninput = 3", "with the quotes"),
        ("[aliases]\nprod-4.1 = 'gpt-4.1'", "with the quotes"),
        ('[models."a"]\ninput = 3,5', "not valid TOML.*line 2"),
        ('[[exemptions]]\ncause = "tools_changed"', "missing required field `reason`"),
        ('[[exemptions]]\ncause = "tools_changed"\nreason = " "', "must say why"),
    ],
)
def test_a_mistake_is_named(configured, text, message):
    with pytest.raises(InputError, match=rf"coldspot\.toml: .*{message}"):
        configured(text)


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "c.toml").write_text("discount = 0.1", encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load_config(tmp_path / "c.toml")


def test_the_manuals_examples_open(configured):
    manual = (TESTS.parent / "docs" / "configuration.md").read_text(encoding="utf-8")
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in examples:
        assert configured(example).config != Config()
