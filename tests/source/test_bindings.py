"""Which names a text may read before they are bound, against what Python does."""

import ast

import pytest

from gradsense.source.bindings import unbound_names


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("net = 1\ndef f():\n    net = net\nf()", "net"),
        ("def f():\n    total += 1\nf()", "total"),
        ("def f(flag):\n    if flag:\n        a = 1\n    return a\nf(False)", "a"),
        ("print(late)\nlate = 1", "late"),
        ("def f():\n    return scaler\ndef g():\n    scaler = 1\nf()", "scaler"),
        ("class A:\n    size = 1\n    def f(self):\n        return size\nA().f()", "size"),
        ("[p for p in (1, 2)]\nprint(p)", "p"),
        ("def f():\n    b = [a for _ in (1,)]\n    a = 1\nf()", "a"),
        ("def f():\n    return late\nlate = 1\nf()", ""),
        ("def f(flag):\n    if flag:\n        a = 1\n    else:\n        return\n    return a\nf(False)", ""),
        ("n = 0\ndef f():\n    global n\n    n += 1\nf()", ""),
        ("def f(a, *b, c=1, **d):\n    return (lambda e=a: (a, b, c, d, e))()\nf(1)", ""),
        ("import os.path as p, sys\nwith open(sys.executable, 'rb') as file:\n    print(p, file)", ""),
        ("try:\n    int('')\nexcept ValueError as error:\n    print(error)", ""),
        ("print([[y for y in x] for x in ((1,),) if (n := len(x))], {k: v for k, v in {}.items()})", ""),
        ("size = 1\nclass A:\n    size = size", ""),
        ("match [1, 2]:\n    case [a, *rest]:\n        print(a, rest)", ""),
    ],
)
def test_a_name_is_unbound_where_python_says_so(text, name):
    assert {found for _, found in unbound_names(ast.parse(text))} == {name} - {""}
    if name:
        with pytest.raises(NameError, match=name):
            exec(text, {})
    else:
        exec(text, {})
