# shellcheck shell=dash
# Dumps a Python that calls C that calls Python, for `cargo xtask capture`.
cat >/tmp/shop.py <<'PYTHON'
class Cart:
    def total(self, _):
        with open("/proc/thread-self/comm", "wb", buffering=0) as comm:
            comm.write(b"sorting")
        while True:
            pass
def checkout():
    return sorted([0], key=Cart().total)
checkout()
PYTHON
run dump sh /programs/dump.sh /out/dumps/sorting sorting 0.5 /programs/python3.11 -I -S /tmp/shop.py
mkdir files
cp /programs/python3.11 /lib/*-linux-gnu/libc.so.6 files
