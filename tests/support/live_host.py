"""A daemon on a made-up host whose sensors and processes the test changes."""

import os

import hosts


class LiveHost:
    def __init__(self, gpufs, on_host, cards, *arguments, config=None):
        self.cards = cards
        self.tree = hosts.write(gpufs.folder, cards)
        on_host(self.tree)
        self.mount = gpufs.start(*arguments, config=config)

    def set_sensors(self, card, **readings):
        hosts.set_files(self.tree, self.cards[card].pci, hosts.amd_sensors(**readings))

    def start_process(self, memory, name="server", user=None, session=None):
        """Returns the pid of a real process that KFD lists with `memory`, bytes by GPU."""
        env = {"GPUFS_SESSION": session} if session else {}
        program = self.tree / name
        if not program.exists():
            program.symlink_to("/bin/sh")
        child = self.mount.spawn(program, "-c", "echo; read line", user=user, env=env)
        child.stdout.readline()
        hosts.add_kfd_process(self.tree, child.pid, memory)
        return child.pid

    def end_process(self, pid):
        hosts.remove_kfd_process(self.tree, pid)

    def pass_time(self, clock, seconds):
        """Skips that much, with a sample before and after. Reading waits for the GPUs' answers."""
        self.mount.read("status")
        clock.skip(seconds)
        self.mount.read("status")

    def sensor_file(self, card):
        return hosts.pci_folder(self.tree, self.cards[card].pci) / "gpu_busy_percent"

    def hang(self, path):
        """Makes reads of a file hang. Returns a function that ends the hang with a value."""
        fifo, draft = self.tree / "fifo", self.tree / "draft"
        os.mkfifo(fifo)
        writer = open(fifo, "r+b", buffering=0)
        fifo.replace(path)

        def answer(value):
            draft.write_text(f"{value}\n")
            draft.replace(path)
            with writer:
                writer.write(f"{value}\n".encode())

        return answer


def mi210s(count, **readings):
    return [hosts.instinct(1 + n, files=hosts.amd_sensors(**readings)) for n in range(count)]
