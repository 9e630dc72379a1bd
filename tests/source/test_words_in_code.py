import pytest

from gradsense.source.text import Source


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('if __name__ == "__main__":\n    pass\n', True),
        ("x = 1  # run by __main__\n", False),
        ('"""Run by __main__."""\n', False),
        ("x = 1\n", False),
    ],
)
def test_a_word_in_a_comment_or_docstring_is_not_in_the_code(text, expected):
    assert Source("/project/train.py", text).has_in_code("__main__") is expected
