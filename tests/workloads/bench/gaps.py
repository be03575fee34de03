"""gaps.py LIBRARY DEPTH ARGUMENT...: runs gaps.c from a library, under DEPTH Python frames."""

import ctypes
import sys

# Each function is another, with the twenty lines of an ordinary one before its call.
BODY = "".join(f"    value = str(len([value, {line}])).strip()\n" for line in range(20))


def spin(_: object) -> None:
    words = [b"gaps", b"1", *(word.encode() for word in sys.argv[3:])]
    # As Python code would, it keeps the GIL.
    ctypes.PyDLL(sys.argv[1]).main(len(words), (ctypes.c_char_p * len(words))(*words))


def main() -> None:
    callee = spin
    for level in range(int(sys.argv[2]) - 3):
        scope = {"callee": callee}
        source = f"def handle_request_{level}(value):\n{BODY}    callee(value)\n"
        exec(compile(source, f"/srv/app/site-packages/package/module_{level}.py", "exec"), scope)
        callee = scope[f"handle_request_{level}"]
    callee("")


main()
