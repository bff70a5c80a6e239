"""Runs a command in a network that has only the given ports, each of which leads to a Unix socket.

Usage, inside a new network namespace: bridge.py FOLDER PORT,PORT COMMAND...
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys
import threading

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL = 47, 4


def copy(source, sink):
    try:
        while data := source.recv(65536):
            sink.sendall(data)
    except OSError:
        pass
    try:
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        pass


def serve(listener, path):
    while True:
        near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        far.connect(path)
        for ends in (near, far), (far, near):
            threading.Thread(target=copy, args=ends).start()
        del near, far, ends


folder, ports, *command = sys.argv[1:]
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
listeners = {port: socket.create_server(("127.0.0.1", int(port))) for port in ports.split(",")}
if os.fork():
    ctypes.CDLL(None).prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
    os.execv(command[0], command)
# Ctrl-C is for the command. The test's process namespace ends this process.
os.setsid()
for port, listener in listeners.items():
    threading.Thread(target=serve, args=(listener, f"{folder}/{port}.socket")).start()
threading.Event().wait()
