"""NAME=VALUE arguments."""

import pytest
from statemark_cli.arguments import parse_values


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_value_from_a_file_keeps_its_line_ends_and_nuls(
    tmp_path, monkeypatch, encoding
):
    monkeypatch.chdir(tmp_path)
    text = "é\r\none\rtwo\0\n"
    (tmp_path / "note").write_bytes(text.encode(encoding))
    value = parse_values(["note=@note"], "docs")["note"]
    assert (value, value.folder) == (text, "docs")
