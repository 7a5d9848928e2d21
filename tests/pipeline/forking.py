"""Forks again and again while another thread makes this process's first call. Each child makes the same call.

The arguments are a picture, a model, the seconds between forks, and those after which a child that hangs says where.
"""

import faulthandler
import os
import signal
import sys
import threading
import time
import zlib

import codec

source, model, pause, patience = sys.argv[1:]


def round_trip():
    os.write(1, b"%d\n" % zlib.crc32(codec.decode(codec.encode(source, k=9, model=model)).tobytes()))


def fork():
    if child := os.fork():
        return child
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(int(patience))
    try:
        round_trip()
        os._exit(0)
    finally:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


first = threading.Thread(target=round_trip)
first.start()
children = []
while first.is_alive() and len(children) < 5:
    time.sleep(float(pause))
    children.append(fork())
first.join()
round_trip()  # now the forking thread has used the pools too
children.append(fork())
sys.exit(any([os.waitpid(child, 0)[1] for child in children]))  # noqa: C419 (it waits for all)
