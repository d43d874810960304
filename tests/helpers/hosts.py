"""Separate hosts on one machine: namespaces, joined by a bridge that leads nowhere else."""

import shutil
import subprocess
import time

import psutil

_PRIVATE = ["--net", "--mount", "--uts", "--pid"]
_START = ["unshare", *_PRIVATE, "--fork", "--kill-child", "--mount-proc"]


def are_allowed():
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        return False
    trial = [*_START, "ip", "link", "add", "one", "type", "veth", "peer", "name", "other"]
    return not subprocess.run(trial, capture_output=True).returncode


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class Host:
    """It has its own address, name, processes and `private` folder. All other files are shared."""

    def __init__(self, name, folder):
        self.name, self.private = name, folder / "private"
        self._owner = psutil.Popen([*_START, "sleep", "3600"])
        wait_for(lambda: [one for one in self._owner.children() if one.name() == "sleep"])
        self.pid = self._owner.children()[0].pid
        self.run("hostname", name)
        self.run("mount", "-t", "tmpfs", "tmpfs", self.private)
        for file in ("hosts", "nsswitch.conf"):
            self.run("mount", "--bind", folder / file, f"/etc/{file}")
        self.run("ip", "link", "set", "lo", "up")

    def words(self, *words):
        return ["nsenter", "--target", str(self.pid), *_PRIVATE, *map(str, words)]

    def run(self, *words):
        subprocess.run(self.words(*words), check=True)

    def kill(self):
        """With all its processes."""
        self._owner.kill()
        self._owner.wait()


class Network:
    def __init__(self, folder, names):
        self._folder, self.hosts = folder, {}
        self._addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, 1)}
        lines = (f"{address} {name}\n" for name, address in self._addresses.items())
        (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        (folder / "private").mkdir()

    def start(self):
        switch = self.hosts["switch"] = Host("switch", self._folder)
        switch.run("ip", "link", "add", "bridge0", "up", "type", "bridge")
        for name, address in self._addresses.items():
            host = self.hosts[name] = Host(name, self._folder)
            ends = [name, "netns", switch.pid, "type", "veth", "peer", "eth0", "netns", host.pid]
            subprocess.run(["ip", "link", "add", *map(str, ends)], check=True)
            switch.run("ip", "link", "set", name, "master", "bridge0", "up")
            host.run("ip", "address", "add", f"{address}/24", "dev", "eth0")
            host.run("ip", "link", "set", "eth0", "up")

    def cut_off(self, name):
        """The host runs on, and its packets vanish."""
        self.hosts["switch"].run("ip", "link", "set", name, "nomaster")

    def stop(self):
        for host in self.hosts.values():
            if host._owner.poll() is None:
                host.kill()
