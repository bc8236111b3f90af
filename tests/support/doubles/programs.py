"""The checks that real programs make on a job's variables before they start."""

CUDA, HIP, ROCR = (f"{name}_VISIBLE_DEVICES" for name in ("CUDA", "HIP", "ROCR"))


def _are_indices(value):
    return not value or all(entry.isdigit() for entry in value.split(","))


def _lists_differ(env):
    return CUDA in env and HIP in env and env[CUDA] != env[HIP]


def refusing(env, vendor):
    """The programs that do not start under this environment, if built for that vendor."""
    accepts = {
        "deepspeed": _are_indices(env.get(CUDA)),
        "vllm": not _lists_differ(env) if vendor == "amd" else _are_indices(env.get(CUDA)),
        "ray": not _lists_differ(env) and (HIP in env or ROCR not in env),
        "verl": not (env.get(ROCR) and (env.get(HIP) or env.get(CUDA))),
    }
    return {name for name, is_content in accepts.items() if not is_content}


def in_ray_worker(env, vendor):
    """Ray gives a worker the first GPU: by HIP's list on AMD, unless only CUDA's is set."""
    name = HIP if vendor == "amd" and (HIP in env or CUDA not in env) else CUDA
    return {**env, name: env.get(name, "0").split(",")[0]}
