"""NVIDIA's container toolkit: a CDI file laid out as `nvidia-ctk cdi generate` writes it, and
stand-ins for the programs."""

LIBRARY = "/usr/lib/x86_64-linux-gnu/libcuda.so.550.54.15"

CDI_FILE = """---
cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
    - name: "0"
      containerEdits:
        deviceNodes:
            - path: /dev/nvidia0
    - name: all
      containerEdits:
        deviceNodes:
            - path: /dev/nvidia0
            - path: /dev/nvidia1
containerEdits:
    env:
        - NVIDIA_CTK_LIBCUDA_DIR=/usr/lib/x86_64-linux-gnu
        - NVIDIA_VISIBLE_DEVICES=void
    deviceNodes:
        - path: /dev/nvidiactl
          major: 195
          minor: 255
    hooks:
        - hookName: createContainer
          path: {folder}/nvidia-cdi-hook
          args:
            - nvidia-cdi-hook
            - create-symlinks
            - --link
            - libcuda.so.550.54.15::/usr/lib/x86_64-linux-gnu/libcuda.so.1
          env:
            - NVIDIA_CTK_DEBUG=false
    mounts:
        - hostPath: {folder}/libcuda.so.550.54.15
          containerPath: {library}
          options:
            - ro
            - nosuid
            - nodev
            - rbind
            - rprivate
"""

# As the real one, it finds the container's root through the state on its input.
HOOK = """#!/bin/sh -e
cd "$(jq -r .bundle)"
ln -sf "${3%%::*}" "$(jq -r .root.path config.json)${3##*::}"
"""

# The real one changes the configuration at `create`, by its NVIDIA_VISIBLE_DEVICES.
RUNTIME = """#!/bin/sh -e
for word; do [ "$last" != --bundle ] || config=$word/config.json; last=$word; done
jq '.process.env += ["NVIDIA_RUNTIME_SAW=" + (.process.env[] | select(startswith("NVIDIA_VIS")))]' \\
    "$config" >"$config.new"
mv "$config.new" "$config"
exec runc "$@"
"""


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def install(folder):
    """Puts the library and the hook into the folder, and returns the text of the CDI file."""
    (folder / "libcuda.so.550.54.15").write_text("the driver")
    write_program(folder / "nvidia-cdi-hook", HOOK)
    return CDI_FILE.format(folder=folder, library=LIBRARY)
