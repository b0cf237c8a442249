"""Credentials are checked, and never shown."""

import pytest
from remote_servers import (
    KEY,
    LAYOUT,
    SECRET,
    VOLUME,
    serve_folder,
)

import zshard
from zshard._native import run_command


def test_secrets_are_never_shown(s3, tmp_path):
    shown = [repr(s3.create(data=VOLUME, **LAYOUT))]
    with pytest.raises(ValueError, match='unknown storage option "secert"') as unknown:
        s3.open(secert=SECRET)
    s3.proxy.failure_rate, s3.proxy.faults = 1, [403]
    with pytest.raises(PermissionError) as refused:
        s3.open()
    zshard.create(tmp_path / "a", data=VOLUME)
    with serve_folder(tmp_path, ranges=True) as server:
        url = server.url.replace("://", f"://{KEY}:{SECRET}@") + "/{}?token=" + SECRET
        a = zshard.open(url.format("a"))
        with pytest.raises(FileNotFoundError) as missing:
            zshard.open(url.format("b"))
    shown += [repr(a), str(a.location), *(repr(error.value) for error in (unknown, refused, missing))]
    assert not [text for text in shown if SECRET in text or KEY in text]


@pytest.mark.parametrize("query", ["", f"?by=me@x&sig={SECRET}"])
@pytest.mark.parametrize("password", [f"{SECRET}/{SECRET}", f"{SECRET}?{SECRET}"])
def test_a_password_that_is_not_escaped_is_not_shown(password, query):
    with pytest.raises(ValueError, match="not a valid URL") as refused:
        zshard.open(f"http://user:{password}@127.0.0.1:1/a{query}")
    assert SECRET not in str(refused.value)


@pytest.mark.parametrize(
    "arguments",
    [["{url}"], ["info", "a", "{url}"], ["info", "a", "--storage-option", f"secret:{SECRET}"]],
)
def test_the_command_does_not_quote_a_secret_in_a_wrong_call(arguments, capfd):
    url = f"http://user:{SECRET}@127.0.0.1:1/a?sig={SECRET}"
    assert run_command(["zshard", *(argument.format(url=url) for argument in arguments)]) == 2
    message = capfd.readouterr().err
    assert "error" in message
    assert SECRET not in message


@pytest.mark.parametrize("name", ["key", "token"])
def test_a_no_break_space_in_a_credential_is_named(s3, name):
    with pytest.raises(ValueError, match="holds a character"):
        s3.open(**{name: "pasted\xa0"})
