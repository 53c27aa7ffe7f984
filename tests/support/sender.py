"""A trigger box in a process of its own: real X key events, and real bytes into a pseudo-terminal.

    python sender.py [FILE DESCRIPTOR OF THE TERMINAL]

Prints a line when it is ready, then reads one line of JSON: [[seconds from now, way, symbol], ...]. The way
is "byte", "key" (down for 2 ms, as from a scanner) or "finger" (as from a person). Prints when it sent each
signal, on the monotonic clock that all processes share.
"""

import json
import os
import sys
import time

from Xlib import XK, X
from Xlib.display import Display
from Xlib.ext import xtest

HELD_S = {"key": 0.002, "finger": 0.3}


def send(display, terminal, signals):
    actions = [(at_s, X.KeyPress, i) for i, (at_s, _, _) in enumerate(signals)]
    actions += [
        (at_s + HELD_S[way], X.KeyRelease, i) for i, (at_s, way, _) in enumerate(signals) if way != "byte"
    ]
    codes = {symbol: display.keysym_to_keycode(XK.string_to_keysym(symbol)) for _, _, symbol in signals}
    actions.sort()
    sent_s, start_s = [None] * len(signals), time.perf_counter()
    for at_s, action, i in actions:
        _, way, symbol = signals[i]
        time.sleep(max(0.0, start_s + at_s - time.perf_counter()))
        if way != "byte":
            xtest.fake_input(display, action, codes[symbol])
        if action == X.KeyPress:
            sent_s[i] = time.perf_counter()
        if way != "byte":
            display.flush()
        else:
            os.write(terminal, symbol.encode())
    display.sync()
    return {"sent_s": sent_s}


if __name__ == "__main__":
    display = Display()
    print("ready", flush=True)
    signals = json.loads(input())
    print(json.dumps(send(display, int(sys.argv[1]) if sys.argv[1:] else None, signals)), flush=True)
